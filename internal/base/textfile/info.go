package textfile

import (
	"errors"
	"io/fs"
	"strconv"
	"syscall"
)

// IsAbsent reports whether err says that there is nothing at a path.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// WorldWritable reports whether any user may change the file.
func WorldWritable(info fs.FileInfo) bool {
	return info.Mode().Perm()&0o002 != 0
}

// Identity returns "DEVICE:INODE", which is the same for every name of one file.
func Identity(info fs.FileInfo) string {
	stat, _ := info.Sys().(*syscall.Stat_t)

	return strconv.FormatUint(stat.Dev, 10) + ":" + strconv.FormatUint(stat.Ino, 10)
}
