package cfninit

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
)

const (
	// unchanged stands for an attribute that is not asked for, as it does for chown.
	unchanged = -1
	// usualMode is a new file's.
	usualMode = 0o644
)

// attributes are what a file has beside its contents.
type attributes struct {
	uid    int
	gid    int
	mode   int
	isLink bool
}

func attributesIn(info fs.FileInfo) attributes {
	stat, _ := info.Sys().(*syscall.Stat_t)

	return attributes{uid: int(stat.Uid), gid: int(stat.Gid), mode: int(stat.Mode & 0o7777)}
}

// withDefaultsFrom fills in the unset attributes from the existing file, which may be nil.
func (a attributes) withDefaultsFrom(present fs.FileInfo) attributes {
	kept := attributes{uid: unchanged, gid: unchanged, mode: usualMode}
	if present != nil {
		kept = attributesIn(present)
	}

	if a.uid == unchanged {
		a.uid = kept.uid
	}
	if a.gid == unchanged {
		a.gid = kept.gid
	}
	if a.mode == unchanged {
		a.mode = kept.mode
	}

	return a
}

// withCurrentOwner fills in the owner and the group that are not asked for.
func (a attributes) withCurrentOwner() attributes {
	if a.uid == unchanged {
		a.uid = os.Geteuid()
	}
	if a.gid == unchanged {
		a.gid = os.Getegid()
	}

	return a
}

// without takes bits from the mode, if one is asked for.
func (a attributes) without(bits int) attributes {
	if a.mode != unchanged {
		a.mode &^= bits
	}

	return a
}

// match reports whether there is a file, and it has all that a asks for.
func (a attributes) match(present fs.FileInfo) bool {
	a.isLink = false

	return present != nil && a.withDefaultsFrom(present) == attributesIn(present)
}

func (a attributes) fileMode() fs.FileMode {
	return (&tar.Header{Mode: int64(a.mode)}).FileInfo().Mode()
}

// applyTo sets the owner first, since that clears the setuid bit, and the mode must not hold for another owner.
func (a attributes) applyTo(file *os.File) error {
	if err := file.Chown(a.uid, a.gid); err != nil {
		return err
	}

	return unix.Fchmod(int(file.Fd()), uint32(a.mode))
}

// holds reports whether path is a regular file with just these contents.
func holds(path string, content io.Reader) bool {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer file.Close()

	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return false
	}

	_, same, err := compare(file, content, make([]byte, 64<<10))

	return same && err == nil
}

// compare reads fresh for as long as it repeats old. If they differ, it returns all of fresh, so that a stream
// need not be read twice. buffer is free again when compare returns.
func compare(old *os.File, fresh io.Reader, buffer []byte) (whole io.Reader, same bool, err error) {
	chunk := len(buffer) / 2

	for matched := int64(0); ; matched += int64(chunk) {
		freshPart, err := readChunk(fresh, buffer[:chunk])
		if err != nil {
			return nil, false, err
		}

		oldPart, err := readChunk(io.NewSectionReader(old, matched, int64(chunk)), buffer[chunk:2*chunk])
		if err != nil || !bytes.Equal(oldPart, freshPart) {
			rest := bytes.NewReader(bytes.Clone(freshPart))

			return io.MultiReader(io.NewSectionReader(old, 0, matched), rest, fresh), false, nil
		}
		if len(freshPart) < chunk {
			return io.NewSectionReader(old, 0, matched+int64(len(freshPart))), true, nil
		}
	}
}

// readChunk fills buffer as far as r goes. Unlike io.ReadFull, it tells r's end from r's own ErrUnexpectedEOF.
func readChunk(r io.Reader, buffer []byte) ([]byte, error) {
	for filled := 0; filled < len(buffer); {
		n, err := r.Read(buffer[filled:])
		filled += n
		if errors.Is(err, io.EOF) {
			return buffer[:filled], nil
		}
		if err != nil {
			return nil, err
		}
	}

	return buffer, nil
}

// replaceFile has path written in one step, by the next Commit. Only we can read it until it has its owner and mode.
func (r *run) replaceFile(path string, present fs.FileInfo, content io.ReadSeeker, wanted attributes) error {
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if present != nil && !canBeReplaced(path, present) {
		if err := r.staged.Commit(); err != nil {
			return err
		}

		return writeInPlace(path, present, content, wanted)
	}

	write := durable.Contents(func(file io.Writer) error {
		_, err := io.Copy(file, content)

		return err
	})

	return r.staged.Write(path, write, durable.Access{Mode: wanted.fileMode(), UID: wanted.uid, GID: wanted.gid})
}

// canBeReplaced is false for a device, a kernel setting, and a file that is mounted, as /etc/hosts is in
// a container.
func canBeReplaced(path string, present fs.FileInfo) bool {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, 0, &stat)
	isMounted := err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0

	var system unix.Statfs_t
	err = unix.Statfs(path, &system)
	isKernels := err == nil && (system.Type == unix.PROC_SUPER_MAGIC || system.Type == unix.SYSFS_MAGIC)

	return present.Mode().IsRegular() && !isMounted && !isKernels
}

func writeInPlace(path string, present fs.FileInfo, content io.Reader, wanted attributes) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()

	if !wanted.match(present) {
		if err := wanted.applyTo(file); err != nil {
			return err
		}
	}
	_, err = io.Copy(file, content)

	return err
}

func replaceLink(path, target string, wanted attributes) error {
	if err := durable.Symlink(target, path); err != nil {
		return err
	}

	return os.Lchown(path, wanted.uid, wanted.gid)
}
