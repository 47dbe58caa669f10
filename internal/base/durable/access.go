package durable

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// NoID as a UID or GID leaves it as a new file gets it.
const NoID = -1

const (
	aclAttribute   = "system.posix_acl_access"
	labelAttribute = "security.selinux"
	// maxAttribute is the kernel's limit on an extended attribute, and on the list of their names.
	maxAttribute = 64 << 10
)

// An Access is a file's mode and owner.
type Access struct {
	Mode     fs.FileMode
	UID, GID int
}

// Private returns mode for its owner alone, if it lets every user read. A mode that admits only a group is
// somebody's choice, and stays.
func Private(mode fs.FileMode) fs.FileMode {
	if mode&0o004 == 0 {
		return mode
	}

	return mode &^ 0o077
}

// fillAs writes c to the file that is to replace path, and gives that file its attributes.
func (c Contents) fillAs(file *os.File, path string, access Access) error {
	if err := c(file); err != nil {
		return err
	}
	if err := copyAttributes(path, file); err != nil {
		return err
	}

	// A change of owner clears the set-user-ID bit, so the mode comes after it.
	if err := file.Chown(access.UID, access.GID); err != nil {
		return err
	}

	return file.Chmod(access.Mode)
}

// copyAttributes gives next the extended attributes of the file at path, if there is one. It leaves out those
// that vouch for the old contents, such as capabilities.
func copyAttributes(path string, next *os.File) error {
	size, err := unix.Listxattr(path, nil)
	if err != nil {
		return nil //nolint:nilerr // there is no old file, or its file system has no attributes
	}

	// An ACL from the folder's default would open the file to users whom the old file kept out.
	fd := int(next.Fd())
	_ = unix.Fremovexattr(fd, aclAttribute) // most have none

	if size == 0 {
		return nil
	}

	buffer := make([]byte, maxAttribute)
	size, err = unix.Listxattr(path, buffer)
	if err != nil {
		return fmt.Errorf("cannot list its attributes: %w", err)
	}

	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if name != aclAttribute && name != labelAttribute && !strings.HasPrefix(name, "user.") {
			continue
		}

		size, err := unix.Getxattr(path, name, buffer)
		if err == nil && name == aclAttribute {
			closeACL(buffer[:size])
		}
		if err == nil {
			err = unix.Fsetxattr(fd, name, buffer[:size], 0)
		}

		// Without its ACL, the file would be open to its whole group.
		if err != nil && name == aclAttribute && !errors.Is(err, unix.ENODATA) {
			return fmt.Errorf("cannot keep its ACL: %w", err)
		}
	}

	return nil
}

// closeACL clears the two entries of an ACL that chmod sets, and that let in anyone but the owner.
func closeACL(acl []byte) {
	const (
		headerSize = 4
		entrySize  = 8
		maskTag    = 0x10
		otherTag   = 0x20
	)

	for at := headerSize; at+entrySize <= len(acl); at += entrySize {
		if tag := binary.LittleEndian.Uint16(acl[at:]); tag == maskTag || tag == otherTag {
			binary.LittleEndian.PutUint16(acl[at+2:], 0)
		}
	}
}
