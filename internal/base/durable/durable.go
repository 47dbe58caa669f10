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
	var b Batch
	return cmp.Or(b.Write(path, data, mode), b.Sync())
}

// A Batch writes files in one directory whose order does not matter, and syncs the directory once.
type Batch struct{ dir string }

// Write replaces path with data. It is whole at once, and lasts once Sync has returned.
func (b *Batch) Write(path string, data []byte, mode fs.FileMode) error {
	if err := replace(path, data, mode); err != nil {
		// The temporary file's random name would make every repeat of one fault look new.
		return fmt.Errorf("write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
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
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer f.Cleanup() //nolint:errcheck // Sweep removes what this cannot
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}

// WriteVolatile replaces path in one step but does not sync it, for what means nothing after a reboot.
func WriteVolatile(path string, data []byte, mode fs.FileMode) error {
	next := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+"0000000000") // a name that Sweep knows
	if err := cmp.Or(os.WriteFile(next, data, mode), os.Chmod(next, mode)); err != nil {
		os.Remove(next)
		return err
	}
	return os.Rename(next, path)
}

// Update is Write, unless path already holds data.
func Update(path string, data []byte, mode fs.FileMode) error {
	var b Batch
	return cmp.Or(b.Update(path, data, mode), b.Sync())
}

// Holds reports whether path is a regular file whose contents are data.
func Holds(path string, data []byte) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(data)) {
		return false
	}
	old, err := os.ReadFile(path)
	return err == nil && bytes.Equal(old, data)
}

// Remove deletes path, if it exists, and syncs its directory.
func Remove(path string) error {
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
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
		// renameio names them "." + the final name + a random 63-bit number.
		name := entry.Name()
		base := strings.TrimRight(name, "0123456789")
		if base == "" || base[0] != '.' || len(name)-len(base) < 10 {
			continue
		}
		switch filepath.Ext(base) {
		case ".json", ".orig", ".last", ".pem":
			_ = os.Remove(filepath.Join(dir, name))
		}
	}
}

func syncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.Sync()
}
