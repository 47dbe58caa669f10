package userdata

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/configdrive"
)

// keptName is the name of user_data in cloud-init's instance folder.
const keptName = "user-data.txt"

// DefaultFiles returns where cloud-init and Heat's part handler keep a copy of user_data.
func DefaultFiles() []string {
	return []string{"/var/lib/cloud/instance/" + keptName, "/var/lib/heat-cfntools/cfn-userdata"}
}

// Places says where a guest's user_data may be. Its vendor data is beside it.
type Places struct {
	Files []string
	// Drives are tried in order; only the first config drive is read.
	Drives []string
	// NoVendorData leaves the vendor data unread.
	NoVendorData bool
}

// Paths returns every place.
func (p Places) Paths() []string {
	paths := slices.Clone(p.Files)
	for _, file := range p.vendorFiles() {
		paths = append(paths, p.keptCopies(file)...)
	}

	return append(paths, p.Drives...)
}

// Watched returns the paths that change when user_data or vendor data does. A drive may be a folder.
func (p Places) Watched() []string {
	paths := p.Paths()
	for _, drive := range p.Drives {
		if info, err := os.Stat(drive); err != nil || !info.IsDir() {
			continue
		}

		paths = append(paths, filepath.Join(drive, configdrive.UserData))
		for _, file := range p.vendorFiles() {
			paths = append(paths, filepath.Join(drive, file.onDrive()))
		}
	}

	return paths
}

// withoutAbsentDrives saves looking for each of a drive's files where there is no drive.
func (p Places) withoutAbsentDrives() Places {
	p.Drives = slices.DeleteFunc(slices.Clone(p.Drives), func(drive string) bool {
		_, err := os.Stat(drive)

		return textfile.IsAbsent(err)
	})

	return p
}

func (p Places) vendorFiles() []vendorFile {
	if p.NoVendorData {
		return nil
	}

	return vendorFiles()
}

// keptCopies returns where cloud-init would keep file.
func (p Places) keptCopies(file vendorFile) []string {
	var paths []string
	for _, userData := range p.Files {
		if filepath.Base(userData) == keptName {
			paths = append(paths, filepath.Join(filepath.Dir(userData), file.kept))
		}
	}

	return paths
}

func (f vendorFile) onDrive() string { return path.Join(path.Dir(configdrive.UserData), f.served) }

// A rawCopy is the bytes in one place, or the reason not to use them.
type rawCopy struct {
	place string
	data  []byte
	err   error

	form form
	// excluded are the media types of the parts to leave out.
	excluded []string
}

// readUserData returns the copies of user_data that exist.
func (p Places) readUserData() []rawCopy {
	var copies []rawCopy
	for _, file := range p.Files {
		copies = append(copies, readFile(file, asUserData))
	}
	copies = append(copies, p.readDrive(configdrive.UserData, asUserData))

	return slices.DeleteFunc(copies, func(raw rawCopy) bool { return textfile.IsAbsent(raw.err) })
}

// readVendorData returns the copies of file that exist. cloud-init keeps an empty one where there was none.
func (p Places) readVendorData(file vendorFile) []rawCopy {
	var copies []rawCopy
	for _, kept := range p.keptCopies(file) {
		copies = append(copies, readFile(kept, asKept))
	}

	onDrive := p.readDrive(file.onDrive(), asServed)
	onDrive.place += " (" + file.served + ")"
	copies = append(copies, onDrive)

	return slices.DeleteFunc(copies, func(raw rawCopy) bool {
		return textfile.IsAbsent(raw.err) || raw.err == nil && len(raw.data) == 0
	})
}

func readFile(path string, f form) rawCopy {
	data, err := textfile.Read(path, MaxSize)
	raw := rawCopy{place: path, data: data, err: err, form: f}

	return raw.unlessWorldWritable(path)
}

func (p Places) readDrive(name string, f form) rawCopy {
	data, device, err := configdrive.Read(p.Drives, name, MaxSize)
	raw := rawCopy{place: device, data: data, err: err, form: f}

	// The second is for a drive that is a folder.
	return raw.unlessWorldWritable(device, filepath.Join(device, name))
}

// unlessWorldWritable returns raw, with an error if any user could have written one of paths.
func (raw rawCopy) unlessWorldWritable(paths ...string) rawCopy {
	if !textfile.IsAbsent(raw.err) && slices.ContainsFunc(paths, isWorldWritable) {
		raw.err = errors.New("it is world-writable")
	}

	return raw
}

func isWorldWritable(place string) bool {
	info, err := os.Stat(place)

	return err == nil && info.Mode().IsRegular() && textfile.WorldWritable(info)
}
