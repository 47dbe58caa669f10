package trust

import (
	"bytes"
	"context"
	"crypto"
	"crypto/x509"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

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
	r := Result{Inputs: places.Paths(), Warnings: skipped}
	for _, place := range places.Paths() {
		r.Searched = append(r.Searched, Origin{"user_data", place})
	}
	for _, found := range copies {
		r.merge(u.sort(found.Place, found.Content))
	}
	r.dropRepeats()
	return r, nil
}

// Parse applies the rules of Load to user_data that the caller obtained from place.
func (u UserData) Parse(place string, raw []byte) Result {
	var r Result
	if content, err := userdata.Parse(raw); err != nil {
		r.Warnings = append(r.Warnings, fmt.Errorf("user_data in %s is skipped: %w", place, err))
	} else {
		r = u.sort(place, content)
	}
	r.Searched = []Origin{{"user_data", place}}
	r.dropRepeats()
	return r
}

// sort divides the certificates of content into the trusted and the ignored.
func (u UserData) sort(place string, content *userdata.Content) Result {
	var r Result
	origin, dirs := Origin{"user_data", place}, slices.Concat(u.Dirs, ConventionalDirs())
	for _, err := range content.Warnings {
		r.Warnings = append(r.Warnings, fmt.Errorf("%s: %w", place, err))
	}
	for _, data := range content.Trusted {
		r.add(origin, data)
		if len(bytes.TrimSpace(data)) > 0 && len(certfile.Blocks(data)) == 0 && len(Parse(origin, data).Anchors) == 0 {
			r.Warnings = append(r.Warnings, fmt.Errorf("%s: an entry that is declared as a CA holds no certificate", place))
		}
	}
	implied, workload, scripts := slices.Clone(content.Bare), slices.Clone(content.Other), slices.Clone(content.Scripts)
	everything := slices.Concat(content.Trusted, content.Bare, content.Other)
	for _, file := range content.Files {
		everything = append(everything, file.Data)
		switch {
		case slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(file.Path, path.Clean(dir)+"/") }):
			r.add(origin, file.Data)
		case bytes.HasPrefix(file.Data, []byte("#!")):
			scripts = append(scripts, file.Data)
		default:
			workload = append(workload, file.Data)
		}
	}
	for _, script := range scripts {
		pieces := append(encodedPEM(script), script)
		if everything = append(everything, pieces...); installsTrust(script, dirs) {
			implied = append(implied, pieces...)
		} else {
			workload = append(workload, pieces...)
		}
	}

	var keys []crypto.Signer
	for i, cert := range certificates(implied) {
		if i == 0 { // parsing keys is slow, and most user_data gives no reason to
			keys = privateKeys(everything)
		}
		hasKey := slices.ContainsFunc(keys, func(key crypto.Signer) bool { return certfile.Matches(key, cert) })
		if (cert.IsCA || certfile.SelfSigned(cert)) && !hasKey {
			r.Anchors = append(r.Anchors, Anchor{cert, origin})
		} else {
			r.Ignored = append(r.Ignored, Anchor{cert, origin})
		}
	}
	for _, cert := range certificates(workload) {
		r.Ignored = append(r.Ignored, Anchor{cert, origin})
	}
	return r
}

func installsTrust(script []byte, dirs []string) bool {
	signs := append([]string{"update-ca-certificates", "update-ca-trust", "trust anchor"}, dirs...)
	return slices.ContainsFunc(signs, func(sign string) bool { return bytes.Contains(script, []byte(sign)) })
}

// encodedPEM returns the PEM files that a script holds in base64, which all start the same way.
func encodedPEM(script []byte) (files [][]byte) {
	const start = "LS0tLS1CRUdJTi"
	if !bytes.Contains(script, []byte(start)) {
		return nil
	}
	for _, run := range regexp.MustCompile(start+`([A-Za-z0-9+/=]|\r?\n[ \t]*)*`).FindAll(script, -1) {
		// The run may end with a here-document's closing word; whole groups before it still decode.
		run = bytes.Join(bytes.Fields(run), nil)
		if padding := bytes.IndexByte(run, '='); padding >= 0 {
			run = run[:padding]
		} else {
			run = run[:len(run)/4*4]
		}
		if decoded, err := certfile.DecodeBase64(run); err == nil {
			files = append(files, decoded)
		}
	}
	return files
}

func certificates(files [][]byte) (all []*x509.Certificate) {
	for _, data := range files {
		certs, _ := certfile.Parse(data)
		all = append(all, certs...)
	}
	return all
}

func privateKeys(files [][]byte) (all []crypto.Signer) {
	for _, data := range files {
		keys, _ := certfile.Keys(data)
		all = append(all, keys...)
	}
	return all
}
