package configdrive

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// maxDirectory bounds the size of one directory; a config drive's are a few hundred bytes.
const maxDirectory = 1 << 20

var errNotConfigDrive = errors.New("not an ISO 9660 or FAT file system labelled config-2")

// A volume is a file system.
type volume interface {
	label() string
	root() entry
	list(dir entry) ([]entry, error)
	read(file entry) ([]byte, error)
}

// An entry is a file or directory.
type entry struct {
	name  string
	start int64 // a block or cluster number
	size  int64
	isDir bool
}

func readImage(image io.ReaderAt, name string, limit int64) ([]byte, error) {
	v, err := openVolume(disk{image: image})
	if err != nil {
		return nil, err
	}

	file := v.root()
	for part := range strings.SplitSeq(name, "/") {
		file, err = findChild(v, file, part)
		if err != nil {
			return nil, err
		}
	}

	if file.isDir {
		return nil, damaged("%s is a directory", name)
	}
	if file.size > limit {
		return nil, fmt.Errorf("%s: %w", name, textfile.TooLarge(limit))
	}

	return v.read(file)
}

func openVolume(d disk) (volume, error) {
	v, err := openISO(d)
	if errors.Is(err, errNotConfigDrive) {
		v, err = openFAT(d)
	}
	if err != nil {
		return nil, err
	}

	if !strings.EqualFold(v.label(), "config-2") {
		return nil, errNotConfigDrive
	}

	return v, nil
}

func findChild(v volume, dir entry, name string) (entry, error) {
	if !dir.isDir || dir.size > maxDirectory {
		return entry{}, damaged("the parent of %s is not a sound directory", name)
	}

	children, err := v.list(dir)
	if err != nil {
		return entry{}, err
	}

	for _, child := range children {
		if strings.EqualFold(child.name, name) {
			return child, nil
		}
	}

	return entry{}, fs.ErrNotExist
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("damaged: "+format, args...)
}

// A disk gives exactly the bytes asked for, or an error.
type disk struct {
	image io.ReaderAt
}

func (d disk) readAt(offset, size int64) ([]byte, error) {
	data := make([]byte, size)

	n, err := d.image.ReadAt(data, offset)
	if n == len(data) {
		return data, nil
	}
	if errors.Is(err, io.EOF) {
		return nil, damaged("it ends before byte %d", offset+size)
	}

	return nil, err
}

func u16(b []byte) int64 { return int64(binary.LittleEndian.Uint16(b)) }
func u32(b []byte) int64 { return int64(binary.LittleEndian.Uint32(b)) }

// trimLabel drops the padding of a volume's label.
func trimLabel(field []byte) string {
	return strings.TrimRight(string(field), " \x00")
}
