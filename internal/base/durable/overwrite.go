package durable

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"slices"
	"syscall"
)

// Overwrite puts JSON text into the blocks that the file at path has, and syncs it. That costs far less than a new
// file, and works on a full disk. Spaces pad the text to the file's size, so that one write makes the change.
func Overwrite(path string, text []byte) error { return overwrite(path, text, (*os.File).Sync) }

// OverwriteVolatile is Overwrite without the sync, for what means nothing after a reboot.
func OverwriteVolatile(path string, text []byte) error {
	return overwrite(path, text, func(*os.File) error { return nil })
}

func overwrite(path string, text []byte, sync func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}

	info, err := file.Stat()
	if err == nil {
		padding := bytes.Repeat([]byte(" "), max(int(info.Size())-len(text), 0))
		_, err = file.Write(slices.Concat(text, padding))
	}

	return errors.Join(cmp.Or(err, sync(file)), file.Close())
}
