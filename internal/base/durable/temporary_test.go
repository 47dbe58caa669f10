package durable_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func namesIn(t *testing.T, dir string) string {
	entries, err := os.ReadDir(dir)
	testkit.Check(t, err)

	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}

	return strings.Join(names, " ")
}

func TestWhatAKilledProcessLeftIsRemovedByTheNext(t *testing.T) {
	const variable = "DURABLE_TEST_DIE_IN"

	if dir := os.Getenv(variable); dir != "" {
		die := durable.Contents(func(io.Writer) error { return syscall.Kill(os.Getpid(), syscall.SIGKILL) })
		dieInSecondWrite := durable.Contents(func(io.Writer) error { return die.Write(dir+"/second", 0o600) })

		work, _, err := durable.TempDir(dir, "work-")
		testkit.Check(t, err)
		testkit.Write(t, work+"/download", "")
		t.Fatal(dieInSecondWrite.Write(dir+"/first", 0o600))
	}

	dir := t.TempDir()
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"="+dir)
	testkit.Contains(t, fmt.Sprint(cmd.Run()), "killed")
	testkit.Equal(t, "things left", len(strings.Fields(namesIn(t, dir))), 3)

	testkit.Write(t, dir+"/work-of-a-user", "")
	testkit.Check(t, durable.Symlink("anywhere", dir+"/other"))
	_, remove, err := durable.TempDir(dir, "work-")
	testkit.Check(t, err)
	remove()

	testkit.Equal(t, "names", namesIn(t, dir), "other work-of-a-user")
}

func TestAFolderLeftAfterTheLastRenameIsRemovedWithNothingToWrite(t *testing.T) {
	for name, update := range map[string]func(path string) error{
		"a link": func(path string) error { return durable.Symlink("anywhere", path) },
		"a staged file": func(path string) error {
			var stage durable.Stage

			return errors.Join(stage.Update(path, durable.Bytes([]byte("text")), ownAccess(0o600)), stage.Commit())
		},
	} {
		dir := t.TempDir()
		testkit.Check(t, update(dir+"/done"))
		testkit.Check(t, os.Mkdir(dir+"/.os-collect-config.0000000000", 0o700))

		testkit.Check(t, update(dir+"/done"))
		testkit.Equal(t, "names beside "+name, namesIn(t, dir), "done")
	}
}

func TestWritersInOneDirectoryDoNotDisturbEachOther(t *testing.T) {
	dir := t.TempDir()

	var group sync.WaitGroup
	for _, name := range []string{"a", "b", "c", "d"} {
		group.Go(func() {
			for round := range 300 {
				text := []byte(fmt.Sprint(name, round))
				err := durable.WriteVolatile(dir+"/"+name, text, 0o600)
				if err != nil || !durable.Holds(dir+"/"+name, text) {
					t.Errorf("%s was not written: %v", text, err)
				}
				durable.Sweep(dir)
			}
		})
	}
	group.Wait()

	durable.Sweep(dir)
	testkit.Equal(t, "names", namesIn(t, dir), "a b c d")
}

func TestAFolderInUseIsKept(t *testing.T) {
	parent := t.TempDir()
	for range 2 {
		_, remove, err := durable.TempDir(parent, "work-")
		testkit.Check(t, err)
		t.Cleanup(remove)
	}

	testkit.Equal(t, "folders", len(strings.Fields(namesIn(t, parent))), 2)
}
