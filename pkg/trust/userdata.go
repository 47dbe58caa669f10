package trust

import (
	"context"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/guest/configdrive"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
)

// UserData loads the CAs that a server's user_data carries. It unwraps MIME, gzip and base64, and
// reads cloud-config, Ignition and scripts; it runs and fetches nothing.
//
// A certificate counts when it is declared as trust: in cloud-config's ca_certs, in Ignition's
// certificateAuthorities, or in a file written into a CA folder. A CA or self-signed certificate
// whose private key is not there too also counts in a bare PEM part, and in a script's here-document
// that goes to a CA folder, by its path or by a plain variable, or to a file that is then given to
// `trust anchor`. Any other is listed in [Result.Ignored].
//
// The cloud's vendor data is read by the same rules, unless user_data turns it off. It is on the config
// drive, and beside a file that has cloud-init's name for user_data, user-data.txt.
type UserData struct {
	// Files are copies of user_data. They need not exist.
	Files []string
	// ConfigDrives are devices, image files or mount points. The first that is a config drive is read.
	ConfigDrives []string
	// Dirs are CA folders besides [ConventionalDirs].
	Dirs []string
}

// GuestUserData returns the loader of the places where a guest's user_data usually is.
func GuestUserData() UserData {
	return UserData{Files: userdata.DefaultFiles(), ConfigDrives: configdrive.DefaultDevices()}
}

// Load implements [Loader]. It never fails: user_data that cannot be read becomes a warning.
func (u UserData) Load(context.Context) (Result, error) {
	reader := u.reader()
	copies, skipped := reader.Read()

	result := Result{Inputs: reader.Watched(), Warnings: skipped}
	for _, place := range reader.Paths() {
		result.Searched = append(result.Searched, Origin{Loader: userDataLoader, Path: place})
	}

	for _, found := range copies {
		result.addUserData(found.Place, found.CAs)
	}
	result.dropRepeats()

	return result, nil
}

// Parse applies the rules of Load to user_data that the caller obtained from place.
func (u UserData) Parse(place string, raw []byte) Result {
	result := Result{Searched: []Origin{{Loader: userDataLoader, Path: place}}}

	found, err := u.reader().Unwrap(place, raw)
	if err != nil {
		result.Warnings = []error{err}

		return result
	}

	result.addUserData(place, found.CAs)
	result.dropRepeats()

	return result
}

// reader returns one that shares no cache, since loaders keep no state.
func (u UserData) reader() userdata.Reader {
	return userdata.Reader{
		Places: userdata.Places{Files: u.Files, Drives: u.ConfigDrives},
		Needs:  userdata.Needs{CADirs: slices.Concat(u.Dirs, ConventionalDirs())},
	}
}

func (r *Result) addUserData(place string, cas userdata.CAs) {
	origin := Origin{Loader: userDataLoader, Path: place}

	for _, cert := range cas.Trusted {
		r.Anchors = append(r.Anchors, Anchor{Certificate: cert, Origin: origin})
	}
	for _, cert := range cas.Ignored {
		r.Ignored = append(r.Ignored, Anchor{Certificate: cert, Origin: origin})
	}
	for _, err := range cas.Warnings {
		r.warn("%s: %w", place, err)
	}
}
