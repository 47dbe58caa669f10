package userdata

import (
	"errors"
	"fmt"
	"os"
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

// A Copy is the user_data found in one place.
type Copy struct {
	Place string
	*Content
}

// Paths returns every place.
func (p Places) Paths() []string {
	return slices.Concat(p.Files, p.Drives)
}

// Read returns the copies that exist. One that cannot be read, or that any user could have
// written, is reported in skipped.
func (p Places) Read() (copies []Copy, skipped []error) {
	add := func(place string, raw []byte, readErr error) {
		if textfile.IsAbsent(readErr) {
			return
		}

		content, err := parseCopy(place, raw, readErr)
		if err != nil {
			skipped = append(skipped, fmt.Errorf("user_data in %s is skipped: %w", place, err))

			return
		}

		copies = append(copies, Copy{Place: place, Content: content})
	}

	for _, file := range p.Files {
		raw, err := textfile.Read(file, MaxSize)
		add(file, raw, err)
	}

	raw, device, err := configdrive.Read(p.Drives, configdrive.UserData, MaxSize)
	add(device, raw, err)

	return copies, skipped
}

// parseCopy unwraps what reading place gave, unless there is a reason not to use it.
func parseCopy(place string, raw []byte, readErr error) (*Content, error) {
	info, err := os.Stat(place)
	if err == nil && info.Mode().IsRegular() && textfile.WorldWritable(info) {
		return nil, errors.New("it is world-writable")
	}
	if readErr != nil {
		return nil, readErr
	}

	return Parse(raw)
}
