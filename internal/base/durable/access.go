package durable

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// NoID as a UID or GID leaves it as a new file gets it.
const NoID = -1

// An Access is a file's mode and owner.
type Access struct {
	Mode     fs.FileMode
	UID, GID int
}

// WriteAs is Write for a file that has an owner of its own. As after any change of owner, the file
// is not set-user-ID, whatever the mode says.
func WriteAs(path string, data []byte, access Access) error {
	if err := replaceAs(path, data, access); err != nil {
		return fmt.Errorf("write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}

	return SyncDir(filepath.Dir(path))
}

func replaceAs(path string, data []byte, access Access) error {
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // the write's own error says more

	// The file is private until it has the right owner.
	if err := file.Chown(access.UID, access.GID); err != nil {
		return err
	}
	if err := file.Chmod(access.Mode &^ (fs.ModeSetuid | fs.ModeSetgid)); err != nil {
		return err
	}
	if _, err := file.Write(data); err != nil {
		return err
	}

	return file.CloseAtomicallyReplace()
}
