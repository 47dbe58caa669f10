// Package durable changes files so that a crash leaves either the old contents or the new, and
// lets one process at a time do so. The next write in a directory removes what a killed one left there.
package durable

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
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
	fill := func(file *os.File) error {
		if err := contents.fill(file, mode); err != nil {
			return err
		}

		return file.Sync()
	}
	if err := replace(path, fill); err != nil {
		return err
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

// fill writes c to file, and sets its mode whatever the umask.
func (c Contents) fill(file *os.File, mode fs.FileMode) error {
	if err := c(file); err != nil {
		return err
	}

	return file.Chmod(mode)
}

// replace has fill write a temporary file, and renames that to path.
func replace(path string, fill func(*os.File) error) error {
	t, err := newTemporary(filepath.Dir(path), createFile)
	if err != nil {
		return writeError(path, err)
	}
	defer t.remove()

	if err := cmp.Or(fill(t.file), t.file.Close()); err != nil {
		return writeError(path, err)
	}

	return writeError(path, os.Rename(t.path, path))
}

// writeError names path in place of the temporary file. It returns nil for nil.
func writeError(path string, err error) error {
	if err == nil {
		return nil
	}

	return fmt.Errorf("write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
}

// Symlink makes path a link to target, in one step, unless it is that already. Its error does not quote target.
func Symlink(target, path string) error {
	if present, err := os.Readlink(path); err == nil && present == target {
		removeAbandonedFrom(filepath.Dir(path), 0)

		return nil
	}

	t, err := newTemporary(filepath.Dir(path), createDir)
	if err != nil {
		return writeError(path, err)
	}
	defer t.remove()

	next := filepath.Join(t.path, "link")
	if err := os.Symlink(target, next); err != nil {
		return writeError(path, err)
	}
	if err := os.Rename(next, path); err != nil {
		return writeError(path, err)
	}

	return SyncDir(filepath.Dir(path))
}

// WriteVolatile replaces path in one step but does not sync it, for what means nothing after a reboot.
func WriteVolatile(path string, data []byte, mode fs.FileMode) error {
	return Bytes(data).WriteVolatile(path, mode)
}

// WriteVolatile replaces path with c, as the function WriteVolatile does.
func (c Contents) WriteVolatile(path string, mode fs.FileMode) error {
	return replace(path, func(file *os.File) error { return c.fill(file, mode) })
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

// SyncDir makes the names in a folder last through a loss of power.
func SyncDir(path string) error {
	dir, err := textfile.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()

	return dir.Sync()
}
