package cfninit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// An unpacker writes an archive's entries below a folder. os.Root keeps them there, whatever links the archive
// or the folder has.
type unpacker struct {
	*run
	ctx  context.Context
	root *os.Root
	// overwritten are the paths that the config's files section is about to write.
	overwritten map[string]bool
	isRoot      bool
	// owners remembers what the names in entries stand for.
	owners map[owner]attributes
	// parent is the folder of the last entry. Most entries share it with the one before.
	parent     parentFolder
	buffer     []byte
	changedAny bool
	// skipped is the error of an entry that cannot be unpacked. The other entries still are.
	skipped error
}

type owner struct {
	user  string
	group string
}

func (r *run) unpack(ctx context.Context, packed *archive, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	top, err := root.Open(".")
	if err != nil {
		return err
	}
	defer top.Close()

	// Two runs would use the same temporary names. A network file system may have no such lock.
	_ = unix.Flock(int(top.Fd()), unix.LOCK_EX)

	u := &unpacker{run: r, ctx: ctx, root: root, overwritten: map[string]bool{}, owners: map[owner]attributes{}}
	for path := range r.config.Get("files").Members() {
		u.overwritten[filepath.Clean(path)] = true
	}

	u.isRoot = os.Geteuid() == 0
	u.buffer = make([]byte, 128<<10)

	if err := cmp.Or(packed.walk(ctx, u.write), u.parent.close()); err != nil {
		return err
	}
	packed.spool.drop() // or the sync would write it to disk

	// One sync costs far less than one for each of thousands of files.
	if u.changedAny {
		err = unix.Syncfs(int(top.Fd()))
	}

	return cmp.Or(err, u.skipped)
}

// beforeChange must be called before anything in the folder changes.
func (u *unpacker) beforeChange() {
	if !u.changedAny {
		u.restarts.markFor(sourceItem(u.root.Name()))
	}
	u.changedAny = true
}

func (u *unpacker) write(e entry) error {
	e.attributes = u.resolveOwner(e)

	// Any other entry may need to find the folder by its name.
	if err := u.openParent(filepath.Dir(e.name), e.kind == regularFile); err != nil {
		return err
	}

	switch e.kind {
	case regularFile:
		return u.writeRegular(e)
	case folder:
		return u.writeFolder(e)
	case symbolicLink:
		return u.writeSymbolicLink(e)
	case hardLink:
		return u.writeHardLink(e)
	default:
		u.skipped = fmt.Errorf("the entry %.200q is a device or a pipe, and is skipped", e.name)

		return nil
	}
}

// resolveOwner returns an entry's attributes as tar reads them: only root keeps owners, and names beat numbers.
func (u *unpacker) resolveOwner(e entry) attributes {
	if !u.isRoot {
		return attributes{uid: unchanged, gid: unchanged, mode: e.mode}
	}

	names := owner{user: e.user, group: e.group}
	known, asked := u.owners[names]
	if !asked {
		known = attributes{uid: unchanged, gid: unchanged}
		if user, found := u.findUser(u.ctx, e.user); found {
			known.uid = int(user.Uid)
		}
		if gid, found := u.findGroup(u.ctx, e.group); found {
			known.gid = gid
		}
		u.owners[names] = known
	}

	if known.uid != unchanged {
		e.uid = known.uid
	}
	if known.gid != unchanged {
		e.gid = known.gid
	}

	return e.attributes
}

func (u *unpacker) writeRegular(e entry) error {
	name := filepath.Base(e.name)

	if u.parent.isHidden() {
		err := u.createOrRemove(name, e)
		if !errors.Is(err, fs.ErrExist) {
			return cannotWrite(e.name, err)
		}
	}

	var stat unix.Stat_t
	err := unix.Fstatat(u.parent.fd(), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		e.attributes = e.withDefaultsFrom(nil)

		return u.replace(e.name, func(next string) error { return u.create(next, e) })
	}

	// A file that the files section overwrites would otherwise change twice in each run.
	if u.overwritten[filepath.Join(u.root.Name(), e.name)] {
		return nil
	}

	old, err := u.parent.open(name, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return fmt.Errorf("cannot read %.200q: %w", e.name, err)
	}
	defer old.Close()

	present, err := old.Stat()
	if err != nil {
		return err
	}
	whole, same, err := compare(old, e.content, u.buffer)
	if err != nil || same && e.match(present) {
		return err
	}

	// With an ACL, the group's bits are only a mask. Alone, they could open the file to its whole group.
	if _, err := unix.Fgetxattr(int(old.Fd()), "system.posix_acl_access", nil); err == nil && e.mode == unchanged {
		e.mode = attributesIn(present).mode &^ 0o070
	}
	e.content = whole
	e.attributes = e.withDefaultsFrom(present)

	return u.replace(e.name, func(next string) error { return u.create(next, e) })
}

func (u *unpacker) create(name string, e entry) error {
	file, err := u.parent.open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}

	// The two wrappers keep the copy from using a new buffer for each file.
	_, err = io.CopyBuffer(struct{ io.Writer }{Writer: file}, struct{ io.Reader }{Reader: e.content}, u.buffer)
	if err := cmp.Or(err, e.applyTo(file), file.Close()); err != nil || e.modified.IsZero() {
		return err
	}
	modified := unix.NsecToTimespec(e.modified.UnixNano())

	return unix.UtimesNanoAt(u.parent.fd(), name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW)
}

// createOrRemove makes a new file under its own name, and leaves none if that fails half way.
func (u *unpacker) createOrRemove(name string, e entry) error {
	e.attributes = e.withDefaultsFrom(nil)

	err := u.create(name, e)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		_ = unix.Unlinkat(u.parent.fd(), name, 0) // it may never have been made
	}

	return err
}

// cannotWrite returns nil for nil.
func cannotWrite(path string, err error) error {
	if err == nil {
		return nil
	}

	return fmt.Errorf("cannot write %.200q: %w", path, err)
}

// replace has create make a file in the parent under the name next, and then puts that at path.
func (u *unpacker) replace(path string, create func(next string) error) error {
	u.beforeChange()

	// The name is the same for every entry, so the next one in this folder removes what a killed run has left.
	const next = ".cfn-init-next"

	err := create(next)
	if errors.Is(err, fs.ErrExist) {
		_ = unix.Unlinkat(u.parent.fd(), next, 0) // a run that was killed has left it
		err = create(next)
	}
	if err == nil {
		err = unix.Renameat(u.parent.fd(), next, u.parent.fd(), filepath.Base(path))
	}
	if err != nil {
		_ = unix.Unlinkat(u.parent.fd(), next, 0) // it may never have been made
	}

	return cannotWrite(path, err)
}

func (u *unpacker) writeFolder(e entry) error {
	if present, err := u.root.Stat(e.name); err == nil && present.IsDir() && e.match(present) {
		return nil
	}
	u.beforeChange()

	// It is closed to others until it has its own mode.
	mode := os.FileMode(0o700)
	if e.mode == unchanged {
		mode = 0o775
	}

	isNew, err := u.makeParent(e.name, mode)
	if err == nil && !isNew {
		err = u.root.MkdirAll(e.name, mode) // it fails if something else has the name
	}
	if err != nil || e.mode == unchanged {
		return err
	}
	if isNew {
		return e.applyTo(u.parent.file)
	}

	dir, err := u.root.Open(e.name)
	if err != nil {
		return err
	}
	defer dir.Close()

	return e.applyTo(dir)
}

func (u *unpacker) writeSymbolicLink(e entry) error {
	if now, err := u.root.Readlink(e.name); err == nil && now == e.target {
		return nil
	}

	return u.replace(e.name, func(next string) error {
		if err := unix.Symlinkat(e.target, u.parent.fd(), next); err != nil {
			return err
		}

		return unix.Fchownat(u.parent.fd(), next, e.uid, e.gid, unix.AT_SYMLINK_NOFOLLOW)
	})
}

func (u *unpacker) writeHardLink(e entry) error {
	// To SameFile, a file that cannot be examined is a different one.
	link, _ := u.root.Lstat(e.name)
	target, _ := u.root.Lstat(e.target)
	if os.SameFile(link, target) {
		return nil
	}

	return u.replace(e.name, func(next string) error {
		return u.root.Link(e.target, filepath.Join(u.parent.name, next))
	})
}
