package render

import (
	"cmp"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

const (
	// The umask applies to newFolderMode, but not to newFileMode.
	newFileMode   = 0o644
	newFolderMode = 0o775
)

// installAll puts files in their places, and stops at the first that fails.
func installAll(opts Options, files []file) (err error) {
	var stage durable.Stage
	defer func() { err = cmp.Or(stage.Commit(), err) }()

	for _, f := range files {
		if f.path == filepath.Join(opts.Output, config.MainFile) {
			if err := keepTrust(opts, slices.Concat(f.body.pieces...)); err != nil {
				return err
			}
		}

		if err := f.install(&stage, opts.Log); err != nil {
			return err
		}
	}

	return nil
}

// install hands f to stage. A link that is there is replaced, and what it leads to is left alone.
func (f file) install(stage *durable.Stage, log *slog.Logger) error {
	existing, _ := os.Stat(f.path) // what cannot be looked at is replaced, or the write says why not

	if f.body.isEmpty() && !f.control.allowEmpty {
		return f.remove(log, existing)
	}

	log.Info("writing " + f.path)
	if err := os.MkdirAll(filepath.Dir(f.path), newFolderMode); err != nil {
		return err
	}

	return stage.Update(f.path, f.body.writeTo, f.access(existing))
}

func (f file) remove(log *slog.Logger, existing fs.FileInfo) error {
	if existing == nil {
		log.Info("not creating empty " + f.path)

		return nil
	}
	if existing.IsDir() {
		return &fs.PathError{Op: "remove", Path: f.path, Err: syscall.EISDIR}
	}

	log.Info("deleting " + f.path)

	return durable.Remove(f.path)
}

// access takes what the control file does not say from the existing file, if there is one.
func (f file) access(existing fs.FileInfo) durable.Access {
	access := durable.Access{Mode: newFileMode, UID: durable.NoID, GID: durable.NoID}
	if existing != nil {
		stat, _ := existing.Sys().(*syscall.Stat_t)
		// As with os-apply-config, new contents do not become set-user-ID.
		mode := existing.Mode() &^ (fs.ModeSetuid | fs.ModeSetgid)
		access = durable.Access{Mode: mode, UID: int(stat.Uid), GID: int(stat.Gid)}
	}

	if f.control.hasMode {
		access.Mode = f.control.mode
	}
	if f.isPrivate {
		access.Mode = durable.Private(access.Mode)
	}
	if f.control.uid != durable.NoID {
		access.UID = f.control.uid
	}
	if f.control.gid != durable.NoID {
		access.GID = f.control.gid
	}

	return access
}
