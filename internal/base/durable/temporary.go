package durable

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// A temporary file or folder is locked for as long as it is in use. One that is not locked was left by a
// process that was killed, and may be removed.
//
// A kill just after the last rename leaves a temporary folder beside finished work. Symlink and Stage therefore
// remove abandoned temporaries even when they have nothing to write.

// tempPrefix and a number name a temporary file. Each write takes the lowest number that is free, so it meets
// what a killed write has left without reading the directory.
const tempPrefix = ".os-collect-config."

// A temporary is a locked file or folder.
type temporary struct {
	path string
	// file is the one to write to.
	file *os.File
	// lock is open only for reading, since a program cannot be run while it is open for writing.
	lock *os.File
}

// A creator makes and opens path, unless that exists.
type creator func(path string) (*os.File, error)

func createFile(path string) (*os.File, error) {
	// O_NONBLOCK means nothing to a file, and spares os.OpenFile the four system calls that set and clear it.
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
}

func createDir(path string) (*os.File, error) {
	if err := os.Mkdir(path, 0o700); err != nil {
		return nil, err
	}

	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if textfile.IsAbsent(err) {
		return nil, fs.ErrExist // another process took it for abandoned
	}

	return dir, err
}

// newTemporary makes a temporary in dir, and removes those that were abandoned there.
func newTemporary(dir string, create creator) (temporary, error) {
	for number := 0; ; number++ {
		path := tempPath(dir, number)

		t, err := createLocked(path, create)
		if errors.Is(err, fs.ErrExist) && removeAbandoned(path) {
			t, err = createLocked(path, create)
		}
		if errors.Is(err, fs.ErrExist) {
			continue
		}

		removeAbandonedFrom(dir, number+1)

		return t, err
	}
}

func tempPath(dir string, number int) string {
	return filepath.Join(dir, fmt.Sprintf("%s%010d", tempPrefix, number))
}

// removeAbandonedFrom removes the abandoned temporaries in dir from number on. Writes that were killed together have
// left numbers in a row.
func removeAbandonedFrom(dir string, number int) {
	for removeAbandoned(tempPath(dir, number)) {
		number++
	}
}

// createLocked creates and locks path. Its error is fs.ErrExist if another process has that name.
func createLocked(path string, create creator) (temporary, error) {
	file, err := create(path)
	if err != nil {
		return temporary{}, err
	}

	lock, err := openToLock(path)
	if err != nil && isAt(path, file) {
		file.Close()

		return temporary{}, err
	}

	// Until it is locked, another process may take it for abandoned. Where nothing can be locked, none does.
	isTaken := err != nil || errors.Is(tryLock(lock), syscall.EWOULDBLOCK)
	if isTaken || !isAt(path, file) {
		file.Close()
		lock.Close()

		return temporary{}, fs.ErrExist
	}

	return temporary{path: path, file: file, lock: lock}, nil
}

// remove deletes t, unless it has been renamed, and releases it.
func (t temporary) remove() {
	t.file.Close()
	if isAt(t.path, t.lock) {
		_ = os.RemoveAll(t.path) // the next write in this directory tries again
	}
	release(t.lock)
}

// removeAbandoned removes path if it is a temporary that nobody holds. It reports whether there was one, held or not.
func removeAbandoned(path string) bool {
	lock, err := openToLock(path)
	if err != nil {
		return false
	}
	defer release(lock)

	if tryLock(lock) == nil && isAt(path, lock) {
		_ = os.RemoveAll(path) // the caller takes another name
	}

	return true
}

func openToLock(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
}

// isAt reports whether path still names file.
func isAt(path string, file *os.File) bool {
	named, err := os.Lstat(path)
	if err != nil {
		return false
	}
	opened, err := file.Stat()

	return err == nil && os.SameFile(named, opened)
}

// TempDir makes a private folder in parent, whose name starts with prefix, and returns what removes it. It first
// removes the folders with that prefix that killed processes have left.
func TempDir(parent, prefix string) (dir string, remove func(), err error) {
	entries, _ := os.ReadDir(parent) // creating the folder reports what is wrong with parent
	for _, entry := range entries {
		if rest, ok := strings.CutPrefix(entry.Name(), prefix); ok && len(rest) == len(rand.Text()) {
			removeAbandoned(filepath.Join(parent, entry.Name()))
		}
	}

	for {
		t, err := createLocked(filepath.Join(parent, prefix+rand.Text()), createDir)
		if !errors.Is(err, fs.ErrExist) {
			return t.path, t.remove, err
		}
	}
}

// Sweep removes the temporary files that killed writes have left in dir. The caller must hold the lock that covers
// writing there, since earlier releases did not lock theirs.
func Sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempPrefix) || isOlderTemporary(entry.Name()) {
			removeAbandoned(filepath.Join(dir, entry.Name()))
		}
	}
}
