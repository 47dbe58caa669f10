package userdata

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// pieces are the parts, files and scripts of user_data, by how plainly each asks for trust.
type pieces struct {
	// declared are listed as CAs.
	declared [][]byte
	// installed are written into a CA folder.
	installed [][]byte
	// implied are bare PEM, and scripts that seem to install a CA.
	implied [][]byte
	// workload is all the rest.
	workload [][]byte
}

func (p pieces) all() [][]byte {
	return slices.Concat(p.declared, p.installed, p.implied, p.workload)
}

func sortPieces(content *Content, caDirs []string) pieces {
	sorted := pieces{
		declared: content.Trusted,
		implied:  slices.Clone(content.Bare),
		workload: slices.Clone(content.Other),
	}

	scripts := slices.Clone(content.Scripts)
	for _, file := range content.Files {
		switch {
		case isBelow(file.Path, caDirs):
			sorted.installed = append(sorted.installed, file.Data)
		case bytes.HasPrefix(file.Data, []byte("#!")):
			scripts = append(scripts, file.Data)
		default:
			sorted.workload = append(sorted.workload, file.Data)
		}
	}

	for _, script := range scripts {
		contents := append(encodedPEM(script), script)
		if installsTrust(script, caDirs) {
			sorted.implied = append(sorted.implied, contents...)
		} else {
			sorted.workload = append(sorted.workload, contents...)
		}
	}

	return sorted
}

func isBelow(file string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(file, path.Clean(dir)+"/") })
}

// installsTrust reports whether script names a CA folder, or a command that updates the system's trust.
func installsTrust(script []byte, caDirs []string) bool {
	signs := append([]string{"update-ca-certificates", "update-ca-trust", "trust anchor"}, caDirs...)

	return slices.ContainsFunc(signs, func(sign string) bool { return bytes.Contains(script, []byte(sign)) })
}

// encodedPEM returns the PEM files that a script holds in base64.
func encodedPEM(script []byte) [][]byte {
	const (
		begin = "LS0tLS1CRUdJTi" // "-----BEGIN", with which they all start
		rest  = `([A-Za-z0-9+/=]|\r?\n[ \t]*)*`
	)

	// Few scripts have one, so few pay for the expression.
	if !bytes.Contains(script, []byte(begin)) {
		return nil
	}

	var files [][]byte
	for _, run := range regexp.MustCompile(begin+rest).FindAll(script, -1) {
		if decoded, err := certfile.DecodeBase64(trimRun(run)); err == nil {
			files = append(files, decoded)
		}
	}

	return files
}

// trimRun returns as much of a run of base64 as will decode. The run may end with a here-document's
// closing word; whole groups before it still decode.
func trimRun(run []byte) []byte {
	run = bytes.Join(bytes.Fields(run), nil)
	if encoded, _, padded := bytes.Cut(run, []byte("=")); padded {
		return encoded
	}

	return run[:len(run)-len(run)%4]
}
