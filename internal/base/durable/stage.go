package durable

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxStaged is how many files a Stage keeps open.
const maxStaged = 128

// A Stage replaces files of the user's. The files of one directory wait in a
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
	if access.isOf(path) && contents.AreIn(path) {
		return s.enter(filepath.Dir(path))
	}

	return s.Write(path, contents, access)
}

// Write has path replaced by the next Commit or sooner. The file gets access, and keeps the ACL, the SELinux label and
// the user attributes of the one that it replaces. Nobody else can read it until it has all of them.
func (s *Stage) Write(path string, contents Contents, access Access) error {
	if err := s.enter(filepath.Dir(path)); err != nil {
		return err
	}

	return writeError(path, s.add(path, contents, access))
}

// enter makes dir the directory of the waiting files, with room for one more.
func (s *Stage) enter(dir string) error {
	if dir == s.dir && len(s.files) < maxStaged {
		return nil
	}

	err := s.Commit()
	if err == nil {
		s.dir = dir
	}

	return err
}

// CommitIfBefore commits the waiting files, unless what is at path cannot depend on them.
func (s *Stage) CommitIfBefore(path string) error {
	isIt := func(file *os.File) bool { return filepath.Base(file.Name()) == filepath.Base(path) }
	if filepath.Dir(path) == s.dir && !slices.ContainsFunc(s.files, isIt) {
		return nil
	}

	return s.Commit()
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

	// Even with nothing to write, a run that was killed may have left its folder, or a name that is not yet on disk.
	removeAbandonedFrom(s.dir, 0)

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
