// Package configdrive reads files from an OpenStack config drive without mounting it.
//
// It has its own small readers for ISO 9660 and FAT because a damaged drive must give an error:
// go-diskfs follows a looped FAT chain until memory runs out, which no caller can recover from.
package configdrive

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// The files of a config drive that the agent reads.
const (
	UserData    = "openstack/latest/user_data"
	EC2Metadata = "ec2/latest/meta-data.json"
)

// DefaultDevices returns where a guest's config drive usually is. The last is for images
// without udev.
func DefaultDevices() []string {
	return []string{"/dev/disk/by-label/config-2", "/dev/disk/by-label/CONFIG-2", "/dev/sr0"}
}

// IsPresent reports whether one of devices is a config drive, even a damaged one.
func IsPresent(devices []string) bool {
	_, _, err := Read(devices, "openstack/latest/meta_data.json", 0)

	return !textfile.IsAbsent(err)
}

// Read returns the named file from the first of devices that has it, and that device. A device
// may be a block device, an image file, or a folder where the drive is mounted. The error is
// fs.ErrNotExist if there is no config drive or it lacks the file.
func Read(devices []string, name string, limit int64) (data []byte, device string, err error) {
	for _, device := range devices {
		data, err := readDevice(device, name, limit)
		if textfile.IsAbsent(err) {
			continue
		}
		if err != nil {
			return nil, device, fmt.Errorf("config drive %s: %w", device, err)
		}

		return data, device, nil
	}

	return nil, "", fs.ErrNotExist
}

func readDevice(device, name string, limit int64) ([]byte, error) {
	file, err := textfile.Open(device)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return textfile.Read(filepath.Join(device, name), limit)
	}

	data, err := readImage(file, name, limit)

	// A real drive may well be empty or hold some other disc; a named image file should not.
	isSomethingElse := errors.Is(err, errNotConfigDrive) || errors.Is(err, unix.ENOMEDIUM)
	if isSomethingElse && !info.Mode().IsRegular() {
		return nil, fs.ErrNotExist
	}

	return data, err
}
