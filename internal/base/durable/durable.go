// Package durable changes files so that a crash leaves either the old contents or the new, and
// lets one process at a time do so.
package durable

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// Write replaces path with data: temporary file, sync, rename, sync the directory.
func Write(path string, data []byte, mode fs.FileMode) error {
	var batch Batch
	if err := batch.Write(path, data, mode); err != nil {
		return err
	}

	return batch.Sync()
}

// Update is Write, unless path already holds data.
func Update(path string, data []byte, mode fs.FileMode) error {
	if Holds(path, data) {
		return nil
	}

	return Write(path, data, mode)
}

// A Batch writes files in one directory whose order does not matter, and syncs the directory once.
type Batch struct {
	dir string
}

// Write replaces path with data. It is whole at once, and lasts once Sync has returned.
func (b *Batch) Write(path string, data []byte, mode fs.FileMode) error {
	if err := replace(path, data, mode); err != nil {
		// The temporary file's random name would make every repeat of one fault look new.
		cause := cmp.Or(errors.Unwrap(err), err)

		return fmt.Errorf("write %s: %w", path, cause)
	}

	b.dir = filepath.Dir(path)

	return nil
}

// Update is Write, unless path already holds data.
func (b *Batch) Update(path string, data []byte, mode fs.FileMode) error {
	if Holds(path, data) {
		return nil
	}

	return b.Write(path, data, mode)
}

// Sync syncs the directory, if anything was written.
func (b *Batch) Sync() error {
	if b.dir == "" {
		return nil
	}

	return syncDir(b.dir)
}

func replace(path string, data []byte, mode fs.FileMode) error {
	dir := filepath.Dir(path)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // Sweep removes what this cannot

	if _, err := file.Write(data); err != nil {
		return err
	}

	return file.CloseAtomicallyReplace()
}

// WriteVolatile replaces path in one step but does not sync it, for what means nothing after a reboot.
func WriteVolatile(path string, data []byte, mode fs.FileMode) error {
	// This is a name that Sweep knows.
	next := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+strings.Repeat("0", minDigits))

	err := os.WriteFile(next, data, mode)
	if err == nil {
		err = os.Chmod(next, mode) // whatever the umask
	}
	if err != nil {
		os.Remove(next)

		return err
	}

	return os.Rename(next, path)
}

// Holds reports whether path is a regular file whose contents are data.
func Holds(path string, data []byte) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(data)) {
		return false
	}

	contents, err := os.ReadFile(path)

	return err == nil && bytes.Equal(contents, data)
}

// Remove deletes path, if it exists, and syncs its directory.
func Remove(path string) error {
	err := os.Remove(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}

	return syncDir(filepath.Dir(path))
}

// Exists reports whether path exists. An error means that this is not known.
func Exists(path string) (bool, error) {
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}

	return err == nil, err
}

// Sweep removes the temporary files that a killed Write left in dir. The caller must hold the
// lock that covers writing there. A file that cannot be removed is left for the next sweep.
func Sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if isTemporary(entry.Name()) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}

// minDigits tells renameio's random 63-bit number from a number that somebody chose.
const minDigits = 10

// isTemporary reports whether name is "." + the name of one of our files + a random number.
func isTemporary(name string) bool {
	final := strings.TrimRight(name, "0123456789")
	if !strings.HasPrefix(final, ".") || len(name)-len(final) < minDigits {
		return false
	}

	switch filepath.Ext(final) {
	case ".json", ".orig", ".last", ".pem":
		return true
	}

	return false
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()

	return dir.Sync()
}
