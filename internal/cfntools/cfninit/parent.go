package cfninit

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// hiddenName is that of a new folder while it is being filled. It is the same for every folder, so the next one in
// that place removes what a killed run has left.
const hiddenName = ".cfn-init-folder"

// A parentFolder is an open folder of an archive. Below it, single names are used and no link is followed.
//
// A new one gets its name only when it is closed. One rename then makes all its files appear whole, where each would
// otherwise need its own.
type parentFolder struct {
	file *os.File
	name string
	// above is the folder that holds it while it is hidden, and otherwise nil.
	above *os.File
}

func (p *parentFolder) fd() int        { return int(p.file.Fd()) }
func (p *parentFolder) isHidden() bool { return p.above != nil }

// open opens a file in the folder, and not a link to one.
func (p *parentFolder) open(name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(p.fd(), name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}

	return os.NewFile(uintptr(fd), name), nil
}

// reveal gives a hidden folder its name.
func (p *parentFolder) reveal() error {
	if !p.isHidden() {
		return nil
	}

	above := p.above
	p.above = nil
	defer above.Close()

	return cannotWrite(p.name, unix.Renameat(int(above.Fd()), hiddenName, int(above.Fd()), filepath.Base(p.name)))
}

func (p *parentFolder) close() error {
	err := p.reveal()
	if p.file != nil {
		p.file.Close()
	}
	*p = parentFolder{}

	return err
}

// openParent makes the named folder the parent, and makes it if it is missing. It may be hidden only if mayHide.
func (u *unpacker) openParent(name string, mayHide bool) error {
	const usualFolderMode = 0o775

	if u.parent.name == name && mayHide {
		return nil
	}
	if u.parent.name == name {
		return u.parent.reveal()
	}
	if err := u.parent.close(); err != nil {
		return err
	}

	file, err := u.root.OpenFile(name, unix.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) && mayHide {
		if isNew, err := u.makeParent(name, usualFolderMode); isNew || err != nil {
			return err
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		if err := cmp.Or(u.parent.close(), u.root.MkdirAll(name, usualFolderMode)); err != nil {
			return err
		}
		file, err = u.root.OpenFile(name, unix.O_DIRECTORY, 0)
	}
	if err == nil {
		u.parent = parentFolder{file: file, name: name}
	}

	return err
}

// makeParent makes the named folder, hidden, as the parent. It reports false if something has that name already.
func (u *unpacker) makeParent(name string, mode fs.FileMode) (isNew bool, err error) {
	if err := u.openParent(filepath.Dir(name), false); err != nil {
		return false, err
	}

	var stat unix.Stat_t
	if !errors.Is(unix.Fstatat(u.parent.fd(), filepath.Base(name), &stat, unix.AT_SYMLINK_NOFOLLOW), fs.ErrNotExist) {
		return false, nil
	}
	u.beforeChange()

	create := func() error { return unix.Mkdirat(u.parent.fd(), hiddenName, uint32(mode)) }
	err = create()
	if errors.Is(err, fs.ErrExist) {
		err = cmp.Or(u.root.RemoveAll(filepath.Join(u.parent.name, hiddenName)), create())
	}
	if err != nil {
		return false, cannotWrite(name, err)
	}

	file, err := u.parent.open(hiddenName, unix.O_DIRECTORY)
	if err != nil {
		return false, cannotWrite(name, err)
	}
	u.parent = parentFolder{file: file, name: name, above: u.parent.file}

	return true, nil
}
