package textfile_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestReadRefusesWhatCouldHangOrFillMemory(t *testing.T) {
	pipe := t.TempDir() + "/pipe"
	testkit.Check(t, syscall.Mkfifo(pipe, 0o600))
	large := testkit.Write(t, t.TempDir()+"/large", "eleven long")

	for path, want := range map[string]string{
		pipe:        "not a regular file",
		"/dev/zero": "not a regular file",
		large:       "limit of 10 bytes",
	} {
		_, err := textfile.Read(path, 10)
		testkit.Contains(t, fmt.Sprint(err), path, want)
	}

	data, err := textfile.Read(large, 11)
	testkit.Check(t, err)
	testkit.Equal(t, "a file at the limit", string(data), "eleven long")
}

func TestReadSizedStopsExactlyAtTheLimit(t *testing.T) {
	for _, size := range []int64{0, 1, 511, 512, 513, 1024, 3<<20 + 1} {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		want := string(data)

		for _, expected := range []int64{0, size / 2, size} {
			got, err := textfile.ReadSized(iotest.HalfReader(strings.NewReader(want)), size, expected)
			if err != nil || string(got) != want {
				t.Errorf("%d bytes, %d expected: read %d, %v", size, expected, len(got), err)
			}

			_, err = textfile.ReadSized(strings.NewReader(want+"x"), size, expected)
			testkit.Problem(t, err, problem.TooLarge)
		}
	}
}

func TestACutStreamIsAnError(t *testing.T) {
	cut := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))

	_, err := textfile.ReadAll(cut, 100)
	testkit.Equal(t, "error", err, io.ErrUnexpectedEOF)
}

func TestARefusalCostsLittleMoreThanTheLimit(t *testing.T) {
	const limit = 16 << 20
	endless := rand.NewChaCha8([32]byte{})

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := textfile.ReadAll(endless, limit)
	runtime.ReadMemStats(&after)

	testkit.Problem(t, err, problem.TooLarge, "limit of 16 MiB")
	if cost := after.TotalAlloc - before.TotalAlloc; cost > limit+2<<20 {
		t.Errorf("the refusal allocated %d bytes", cost)
	}
}

func TestFileInfo(t *testing.T) {
	stat := func(path string) os.FileInfo {
		info, err := os.Stat(path)
		testkit.Check(t, err)

		return info
	}

	file := testkit.Write(t, t.TempDir()+"/file", "")
	other := testkit.Write(t, file+".other", "")
	testkit.Check(t, os.Link(file, file+".link"))
	testkit.Equal(t, "a second name", textfile.Identity(stat(file+".link")), textfile.Identity(stat(file)))
	testkit.Equal(t, "another file", textfile.Identity(stat(other)) == textfile.Identity(stat(file)), false)

	for mode, want := range map[os.FileMode]bool{0o775: false, 0o602: true} {
		testkit.Check(t, os.Chmod(file, mode))
		testkit.Equal(t, "WorldWritable "+mode.String(), textfile.WorldWritable(stat(file)), want)
	}

	for err, want := range map[error]bool{syscall.ENOENT: true, syscall.ENOTDIR: true, syscall.EACCES: false} {
		testkit.Equal(t, "IsAbsent "+err.Error(), textfile.IsAbsent(err), want)
	}
}
