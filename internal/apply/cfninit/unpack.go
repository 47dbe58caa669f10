package cfninit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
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
	// owners remembers what the names in entries stand for.
	owners     map[owner]attributes
	changedAny bool
	// skipped is about an entry that cannot be unpacked, and that does not keep out the others.
	skipped error
}

type owner struct {
	user  string
	group string
}

func (r *run) unpack(ctx context.Context, packed archive, dir string) error {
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

	if err := packed.walk(ctx, u.write); err != nil {
		return err
	}

	// One sync costs far less than one for each of thousands of files.
	if u.changedAny {
		err = unix.Syncfs(int(top.Fd()))
	}

	return cmp.Or(err, u.skipped)
}

// beforeChange must be called before anything in the folder changes.
func (u *unpacker) beforeChange() {
	if !u.changedAny {
		u.restarts.oweFor(sourceItem(u.root.Name()))
	}
	u.changedAny = true
}

func (u *unpacker) write(e entry) error {
	e.attributes = u.ownedAsAsked(e)
	if err := u.root.MkdirAll(filepath.Dir(e.name), 0o775); err != nil {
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

// ownedAsAsked returns an entry's attributes as tar reads them: only root keeps owners, and names beat numbers.
func (u *unpacker) ownedAsAsked(e entry) attributes {
	if os.Geteuid() != 0 {
		return attributes{uid: unchanged, gid: unchanged, mode: e.mode}
	}

	names := owner{user: e.user, group: e.group}
	known, asked := u.owners[names]
	if !asked {
		known = attributes{uid: unchanged, gid: unchanged}
		if account, found := u.FindUser(u.ctx, e.user); found {
			known.uid = account.UID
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
	present, err := u.root.Lstat(e.name)
	if err != nil || !present.Mode().IsRegular() {
		e.attributes = e.orThoseOf(nil)

		return u.replace(e.name, func(next string) error { return u.create(next, e) })
	}

	// Otherwise each run would change it twice.
	if u.overwritten[filepath.Join(u.root.Name(), e.name)] {
		return nil
	}

	old, err := u.root.Open(e.name)
	if err != nil {
		return err
	}
	defer old.Close()

	whole, same, err := compare(old, e.content)
	if err != nil || same && e.match(present) {
		return err
	}
	e.content = whole
	e.attributes = e.orThoseOf(present)

	return u.replace(e.name, func(next string) error { return u.create(next, e) })
}

func (u *unpacker) create(name string, e entry) error {
	file, err := u.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()

	if _, err := io.Copy(file, e.content); err != nil {
		return err
	}
	if err := e.giveTo(file); err != nil {
		return err
	}

	return u.root.Chtimes(name, e.modified, e.modified)
}

// replace has create make a file under another name, and then puts that in name's place.
func (u *unpacker) replace(name string, create func(next string) error) error {
	u.beforeChange()
	next := temporaryName(name)
	_ = u.root.Remove(next) // a run that was killed may have left it

	err := create(next)
	if err == nil {
		err = u.root.Rename(next, name)
	}
	if err != nil {
		_ = u.root.Remove(next) // it may never have been made

		return fmt.Errorf("cannot write %.200q: %w", name, err)
	}

	return nil
}

// temporaryName is the same in each run, and is short however long name is.
func temporaryName(name string) string {
	sum := sha256.Sum256([]byte(filepath.Base(name)))

	return filepath.Join(filepath.Dir(name), fmt.Sprintf(".cfn-init-%x", sum[:8]))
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
	if err := u.root.MkdirAll(e.name, mode); err != nil || e.mode == unchanged {
		return err
	}

	dir, err := u.root.Open(e.name)
	if err != nil {
		return err
	}
	defer dir.Close()

	return e.giveTo(dir)
}

func (u *unpacker) writeSymbolicLink(e entry) error {
	if now, err := u.root.Readlink(e.name); err == nil && now == e.target {
		return nil
	}

	return u.replace(e.name, func(next string) error {
		if err := u.root.Symlink(e.target, next); err != nil {
			return err
		}

		return u.root.Lchown(next, e.uid, e.gid)
	})
}

func (u *unpacker) writeHardLink(e entry) error {
	// To SameFile, a file that cannot be examined is a different one.
	link, _ := u.root.Lstat(e.name)
	target, _ := u.root.Lstat(e.target)
	if os.SameFile(link, target) {
		return nil
	}

	return u.replace(e.name, func(next string) error { return u.root.Link(e.target, next) })
}
