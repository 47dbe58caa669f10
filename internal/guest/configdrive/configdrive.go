// Package configdrive reads files from an OpenStack config drive without mounting it.
//
// It has its own small readers for ISO 9660 and FAT because a damaged drive must give an error:
// go-diskfs follows a looped FAT chain until memory runs out, which no caller can recover from.
package configdrive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// The files of a config drive that the agent reads.
const (
	UserData    = "openstack/latest/user_data"
	EC2Metadata = "ec2/latest/meta-data.json"
)

// maxDirectory bounds the size of one directory; a config drive's are a few hundred bytes.
const maxDirectory = 1 << 20

// DefaultDevices returns where a guest's config drive usually is. The last is for images
// without udev.
func DefaultDevices() []string {
	return []string{"/dev/disk/by-label/config-2", "/dev/disk/by-label/CONFIG-2", "/dev/sr0"}
}

// An entry is a file or directory.
type entry struct {
	name  string
	start int64 // a block or cluster number
	size  int64
	isDir bool
}

type volume interface {
	label() string
	root() entry
	list(dir entry) ([]entry, error)
	read(file entry) ([]byte, error)
}

// Read returns the named file from the first of devices that has it, and that device. A device
// may be a block device, an image file, or a folder where the drive is mounted. The error is
// fs.ErrNotExist if there is no config drive or it lacks the file.
func Read(devices []string, name string, limit int64) (data []byte, device string, err error) {
	for _, device := range devices {
		data, err := readDevice(device, name, limit)
		if err == nil {
			return data, device, nil
		}
		if !textfile.IsAbsent(err) {
			return nil, device, fmt.Errorf("config drive %s: %w", device, err)
		}
	}
	return nil, "", fs.ErrNotExist
}

func readDevice(device, name string, limit int64) ([]byte, error) {
	f, err := textfile.Open(device)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return textfile.Read(filepath.Join(device, name), limit)
	}
	data, err := readImage(f, name, limit)
	// A real drive may well be empty or hold some other disc; a named image file should not.
	if !info.Mode().IsRegular() && (errors.Is(err, errNotConfigDrive) || errors.Is(err, unix.ENOMEDIUM)) {
		return nil, fs.ErrNotExist
	}
	return data, err
}

var errNotConfigDrive = errors.New("not an ISO 9660 or FAT file system labelled config-2")

func readImage(image io.ReaderAt, name string, limit int64) ([]byte, error) {
	v, err := openISO(disk{image})
	if errors.Is(err, errNotConfigDrive) {
		v, err = openFAT(disk{image})
	}
	if err != nil {
		return nil, err
	}
	if !strings.EqualFold(v.label(), "config-2") {
		return nil, errNotConfigDrive
	}
	at := v.root()
	for part := range strings.SplitSeq(name, "/") {
		if at, err = find(v, at, part); err != nil {
			return nil, err
		}
	}
	if at.isDir {
		return nil, damaged("%s is a directory", name)
	}
	if at.size > limit {
		return nil, fmt.Errorf("%s: %w", name, textfile.TooLarge(limit))
	}
	return v.read(at)
}

func find(v volume, dir entry, name string) (entry, error) {
	if !dir.isDir || dir.size > maxDirectory {
		return entry{}, damaged("the parent of %s is not a sound directory", name)
	}
	entries, err := v.list(dir)
	if err != nil {
		return entry{}, err
	}
	for _, e := range entries {
		if strings.EqualFold(e.name, name) {
			return e, nil
		}
	}
	return entry{}, fs.ErrNotExist
}

func damaged(format string, args ...any) error { return fmt.Errorf("damaged: "+format, args...) }

type disk struct{ io.ReaderAt }

func (d disk) bytes(offset, size int64) ([]byte, error) {
	data := make([]byte, size)
	if n, err := d.ReadAt(data, offset); n < len(data) {
		if errors.Is(err, io.EOF) {
			return nil, damaged("it ends before byte %d", offset+size)
		}
		return nil, err
	}
	return data, nil
}
