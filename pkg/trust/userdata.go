package trust

import (
	"bytes"
	"context"
	"crypto"
	"crypto/x509"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/configdrive"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
)

// UserData loads the CAs that a server's user_data carries. It unwraps MIME, gzip and base64, and
// reads cloud-config, Ignition and scripts; it runs and fetches nothing.
//
// A certificate counts when it is declared as trust: in cloud-config's ca_certs, in Ignition's
// certificateAuthorities, or in a file written into a CA folder. A CA or self-signed certificate
// whose private key is not there too also counts in a bare PEM part, and in a script that names a
// CA folder or a command that updates the system's trust. Any other belongs to the workload, and is
// listed in [Result.Ignored].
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
	places := userdata.Places{Files: u.Files, Drives: u.ConfigDrives}
	copies, skipped := places.Read()

	result := Result{Inputs: places.Paths(), Warnings: skipped}
	for _, place := range places.Paths() {
		result.Searched = append(result.Searched, Origin{Loader: userDataLoader, Path: place})
	}

	for _, found := range copies {
		result.merge(u.judge(found.Place, found.Content))
	}
	result.dropRepeats()

	return result, nil
}

// Parse applies the rules of Load to user_data that the caller obtained from place.
func (u UserData) Parse(place string, raw []byte) Result {
	result := Result{Searched: []Origin{{Loader: userDataLoader, Path: place}}}

	content, err := userdata.Parse(raw)
	if err != nil {
		result.warn("user_data in %s is skipped: %w", place, err)

		return result
	}

	result.merge(u.judge(place, content))
	result.dropRepeats()

	return result
}

// judge divides the certificates of content into the trusted and the ignored.
func (u UserData) judge(place string, content *userdata.Content) Result {
	origin := Origin{Loader: userDataLoader, Path: place}
	pieces := sortPieces(content, slices.Concat(u.Dirs, ConventionalDirs()))

	var result Result
	for _, err := range content.Warnings {
		result.warn("%s: %w", place, err)
	}

	for _, data := range pieces.declared {
		found := Parse(origin, data)
		result.Anchors = append(result.Anchors, found.Anchors...)
		result.Warnings = append(result.Warnings, found.Warnings...)

		if len(found.Anchors) == 0 && isOtherText(data) {
			result.warn("%s: an entry that is declared as a CA holds no certificate", place)
		}
	}

	for _, data := range pieces.installed {
		result.addFile(origin, data)
	}

	// Parsing keys is slow, and most user_data gives no reason to.
	if implied := certificatesIn(pieces.implied); len(implied) > 0 {
		keys := keysIn(pieces.all())
		for _, cert := range implied {
			anchor := Anchor{Certificate: cert, Origin: origin}
			if isAuthority(cert) && !hasKey(cert, keys) {
				result.Anchors = append(result.Anchors, anchor)
			} else {
				result.Ignored = append(result.Ignored, anchor)
			}
		}
	}

	for _, cert := range certificatesIn(pieces.workload) {
		result.Ignored = append(result.Ignored, Anchor{Certificate: cert, Origin: origin})
	}

	return result
}

// isOtherText reports whether data is neither blank nor PEM, whose damage has a warning of its own.
func isOtherText(data []byte) bool {
	return len(bytes.TrimSpace(data)) > 0 && len(certfile.Blocks(data)) == 0
}

func isAuthority(cert *x509.Certificate) bool {
	return cert.IsCA || certfile.SelfSigned(cert)
}

// hasKey reports whether cert's own key is one of keys. Anyone who can read user_data could then sign with it.
func hasKey(cert *x509.Certificate, keys []crypto.Signer) bool {
	return slices.ContainsFunc(keys, func(key crypto.Signer) bool { return certfile.Matches(key, cert) })
}

func certificatesIn(pieces [][]byte) []*x509.Certificate {
	var all []*x509.Certificate
	for _, data := range pieces {
		certs, _ := certfile.Parse(data) // these were not declared as CAs, so damage is no cause for a warning
		all = append(all, certs...)
	}

	return all
}

func keysIn(pieces [][]byte) []crypto.Signer {
	var all []crypto.Signer
	for _, data := range pieces {
		keys, _ := certfile.Keys(data) // a key that cannot be read cannot be matched
		all = append(all, keys...)
	}

	return all
}
