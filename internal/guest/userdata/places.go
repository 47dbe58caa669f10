package userdata

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/configdrive"
)

// DefaultFiles returns where cloud-init and Heat's part handler keep a copy of user_data.
func DefaultFiles() []string {
	return []string{"/var/lib/cloud/instance/user-data.txt", "/var/lib/heat-cfntools/cfn-userdata"}
}

// Places says where a guest's user_data may be.
type Places struct {
	Files []string
	// Drives are tried in order; only the first config drive is read.
	Drives []string
}

// Paths returns every place.
func (p Places) Paths() []string {
	return slices.Concat(p.Files, p.Drives)
}

// watched returns the paths that change when user_data does. A drive may be a folder.
func (p Places) watched() []string {
	paths := p.Paths()
	for _, drive := range p.Drives {
		paths = append(paths, filepath.Join(drive, configdrive.UserData))
	}

	return paths
}

// A rawCopy is the bytes in one place, or the reason not to use them.
type rawCopy struct {
	place string
	data  []byte
	err   error
}

// read returns the copies that exist.
func (p Places) read() []rawCopy {
	var copies []rawCopy
	add := func(place string, data []byte, err error) {
		if textfile.IsAbsent(err) {
			return
		}
		if isWorldWritable(place) {
			err = errors.New("it is world-writable")
		}

		copies = append(copies, rawCopy{place: place, data: data, err: err})
	}

	for _, file := range p.Files {
		data, err := textfile.Read(file, MaxSize)
		add(file, data, err)
	}

	data, device, err := configdrive.Read(p.Drives, configdrive.UserData, MaxSize)
	add(device, data, err)

	return copies
}

func isWorldWritable(place string) bool {
	info, err := os.Stat(place)

	return err == nil && info.Mode().IsRegular() && textfile.WorldWritable(info)
}
