package durable

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxStaged is how many files a Stage keeps open.
const maxStaged = 128

// A Stage replaces many files of the user's as WriteAs does, at a lower cost. The files of one directory wait in a
// temporary folder there and are synced together, so they share one commit of the file system's journal.
//
// The zero Stage is ready for use. The caller must call Commit, even after an error.
type Stage struct {
	dir    string
	folder temporary
	files  []*os.File
}

// Update has path replaced by the next Commit or sooner. It leaves a regular file that has contents and access alone.
func (s *Stage) Update(path string, contents Contents, access Access) error {
	if dir := filepath.Dir(path); dir != s.dir || len(s.files) == maxStaged {
		if err := s.Commit(); err != nil {
			return err
		}
		s.dir = dir
	}

	if access.isOf(path) && contents.AreIn(path) {
		return nil
	}

	return writeError(path, s.add(path, contents, access))
}

func (s *Stage) add(path string, contents Contents, access Access) error {
	if s.folder.path == "" {
		folder, err := newTemporary(s.dir, createDir)
		if err != nil {
			return err
		}
		s.folder = folder
	}

	file, err := createFile(filepath.Join(s.folder.path, filepath.Base(path)))
	if err != nil {
		return err
	}
	if err := contents.fillAs(file, path, access); err != nil {
		file.Close()

		return err
	}

	// This only starts the write. Sync waits for the write, and reports its error.
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
	s.files = append(s.files, file)

	return nil
}

// Commit puts the waiting files in their places, in order, and stops at the first that fails.
func (s *Stage) Commit() error {
	if s.dir == "" {
		return nil
	}
	defer s.reset()

	// A rename between two syncs would give the second sync a journal to commit.
	for _, file := range s.files {
		if err := cmp.Or(file.Sync(), file.Close()); err != nil {
			return writeError(s.placeOf(file), err)
		}
	}

	for _, file := range s.files {
		if err := os.Rename(file.Name(), s.placeOf(file)); err != nil {
			return writeError(s.placeOf(file), err)
		}
	}

	// Even with nothing to write, a run that was killed may have left a name that is not yet on disk.
	return SyncDir(s.dir)
}

func (s *Stage) placeOf(file *os.File) string {
	return filepath.Join(s.dir, filepath.Base(file.Name()))
}

func (s *Stage) reset() {
	for _, file := range s.files {
		file.Close()
	}
	if s.folder.path != "" {
		s.folder.remove()
	}

	*s = Stage{}
}

// isOf reports whether path is a regular file, and no link to one, with this mode and owner.
func (a Access) isOf(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&fs.ModeType != 0 {
		return false
	}
	stat, _ := info.Sys().(*syscall.Stat_t)

	return a == Access{Mode: info.Mode(), UID: int(stat.Uid), GID: int(stat.Gid)}
}
