package durable_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

type writer func(path string, data []byte, mode fs.FileMode) error

func stat(t *testing.T, path string) fs.FileInfo {
	t.Helper()

	info, err := os.Stat(path)
	testkit.Check(t, err)

	return info
}

func TestAWriteReplacesTheFileInOneStep(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))

	for name, write := range map[string]writer{
		"Write":         durable.Write,
		"Update":        durable.Update,
		"WriteVolatile": durable.WriteVolatile,
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := testkit.Write(t, dir+"/a.json", "old")
			testkit.Check(t, os.Link(path, dir+"/reader"))

			testkit.Check(t, write(path, []byte("new"), 0o644))

			testkit.Equal(t, "contents", testkit.Read(t, path), "new")
			testkit.Equal(t, "what an earlier reader sees", testkit.Read(t, dir+"/reader"), "old")
			testkit.Equal(t, "mode", stat(t, path).Mode(), 0o644)

			entries, _ := os.ReadDir(dir)
			testkit.Equal(t, "files", len(entries), 2)

			if err := write(dir+"/absent/a.json", nil, 0o644); err == nil {
				t.Error("a write into a missing folder succeeded")
			}
		})
	}
}

func TestUpdateLeavesTheSameContentsAlone(t *testing.T) {
	var batch durable.Batch
	inBatch := func(path string, data []byte, mode os.FileMode) error {
		return batch.Update(path, durable.Bytes(data), mode)
	}

	for name, update := range map[string]writer{"Update": durable.Update, "Batch.Update": inBatch} {
		path := t.TempDir() + "/a.json"
		testkit.Check(t, update(path, []byte("same"), 0o600))
		before := stat(t, path)

		testkit.Check(t, update(path, []byte("same"), 0o600))
		testkit.Equal(t, name+" keeps the file", os.SameFile(before, stat(t, path)), true)
	}

	testkit.Check(t, batch.Sync())
}

func TestAFaultReadsTheSameEachTime(t *testing.T) {
	path := t.TempDir() + "/absent/a.json"

	err := durable.Write(path, nil, 0o600)
	testkit.Equal(t, "error", fmt.Sprint(err), "write "+path+": no such file or directory")
}

func TestOnlyTheWholeContentsAreInAFile(t *testing.T) {
	text := strings.Repeat("0123456789", 10_000)
	path := testkit.Write(t, t.TempDir()+"/file", text)

	for _, other := range []string{text, "", text[1:], text[:len(text)-1], text + "x", text[:len(text)-1] + "x"} {
		source := testkit.Write(t, t.TempDir()+"/source", other)
		found := durable.CopyOf(source).AreIn(path)

		testkit.Equal(t, fmt.Sprint("a copy of ", len(other), " bytes"), found, other == text)
	}
}

func TestHoldsDoesNotWaitForAPipe(t *testing.T) {
	pipe := t.TempDir() + "/pipe"
	testkit.Check(t, syscall.Mkfifo(pipe, 0o600))

	testkit.Equal(t, "holds", durable.Holds(pipe, nil), false)
}

func TestRemoveAndExists(t *testing.T) {
	path := testkit.Write(t, t.TempDir()+"/a.json", "")

	if _, err := durable.Exists(path + "/below"); err == nil {
		t.Error("Exists hides an error")
	}
	if err := durable.Remove(path + "/below"); err == nil {
		t.Error("Remove hides an error")
	}

	for _, want := range []bool{true, false} {
		exists, err := durable.Exists(path)
		testkit.Check(t, err)
		testkit.Equal(t, "exists", exists, want)

		testkit.Check(t, durable.Remove(path))
	}
}

func TestSweepRemovesOnlyTemporaryFiles(t *testing.T) {
	dir := t.TempDir()
	kept := map[string]bool{
		".cfn.json1234567890":      false,
		".cfn.json.last1234567890": false,
		".cfn.json.orig1234567890": false,
		".ca.pem12345678901234567": false,
		".cfn.json123456789":       true,
		"cfn.json1234567890":       true,
		".notes.txt1234567890":     true,
		"1234567890":               true,
	}
	for name := range kept {
		testkit.Write(t, dir+"/"+name, "")
	}

	durable.Sweep(dir)

	for name, want := range kept {
		exists, _ := durable.Exists(dir + "/" + name)
		testkit.Equal(t, name+" is kept", exists, want)
	}
}

func TestALockWaitsForItsHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := t.TempDir() + "/lock"
		notices := 0
		waiting := func() { notices++ }

		unlock, err := durable.Lock(t.Context(), path, waiting)
		testkit.Check(t, err)
		testkit.Equal(t, "notices for a free lock", notices, 0)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = durable.Lock(ctx, path, waiting)
		testkit.Equal(t, "error", err, context.DeadlineExceeded)
		testkit.Equal(t, "notices for a taken lock", notices, 1)

		// Here the holder lets go as soon as somebody waits.
		unlock, err = durable.Lock(t.Context(), path, unlock)
		testkit.Check(t, err)
		unlock()
	})
}
