// Package durable changes files so that a crash leaves either the old contents or the new, and
// lets one process at a time do so.
package durable

import (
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
func Write(path string, data []byte, mode fs.FileMode) error { return Bytes(data).Write(path, mode) }

// Update is Write, unless path already holds data.
func Update(path string, data []byte, mode fs.FileMode) error { return Bytes(data).Update(path, mode) }

// Write replaces path with c, as the function Write does.
func (c Contents) Write(path string, mode fs.FileMode) error {
	var batch Batch
	if err := batch.Write(path, c, mode); err != nil {
		return err
	}

	return batch.Sync()
}

// Update is Write, unless path already holds c.
func (c Contents) Update(path string, mode fs.FileMode) error {
	if c.AreIn(path) {
		return nil
	}

	return c.Write(path, mode)
}

// A Batch writes files in one directory whose order does not matter, and syncs the directory once.
type Batch struct {
	dir string
}

// Write replaces path with contents. It is whole at once, and lasts once Sync has returned.
func (b *Batch) Write(path string, contents Contents, mode fs.FileMode) error {
	if err := replace(path, contents, mode); err != nil {
		// The temporary file's random name would make every repeat of one fault look new.
		cause := cmp.Or(errors.Unwrap(err), err)

		return fmt.Errorf("write %s: %w", path, cause)
	}

	b.dir = filepath.Dir(path)

	return nil
}

// Update is Write, unless path already holds contents.
func (b *Batch) Update(path string, contents Contents, mode fs.FileMode) error {
	if contents.AreIn(path) {
		return nil
	}

	return b.Write(path, contents, mode)
}

// Sync syncs the directory, if anything was written.
func (b *Batch) Sync() error {
	if b.dir == "" {
		return nil
	}

	return SyncDir(b.dir)
}

func replace(path string, contents Contents, mode fs.FileMode) error {
	dir := filepath.Dir(path)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // Sweep removes what this cannot

	if err := contents(file.File); err != nil {
		return err
	}

	return file.CloseAtomicallyReplace()
}

// WriteVolatile replaces path in one step but does not sync it, for what means nothing after a reboot.
func WriteVolatile(path string, data []byte, mode fs.FileMode) error {
	return Bytes(data).WriteVolatile(path, mode)
}

// WriteVolatile replaces path with c, as the function WriteVolatile does.
func (c Contents) WriteVolatile(path string, mode fs.FileMode) error {
	// This is a name that Sweep knows.
	next := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+strings.Repeat("0", minDigits))

	file, err := os.OpenFile(next, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}

	// The mode is set again, whatever the umask.
	if err := cmp.Or(file.Chmod(mode), c(file), file.Close()); err != nil {
		os.Remove(next)

		return err
	}

	return os.Rename(next, path)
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

	return SyncDir(filepath.Dir(path))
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

// SyncDir makes the names in a folder last through a loss of power.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()

	return dir.Sync()
}
