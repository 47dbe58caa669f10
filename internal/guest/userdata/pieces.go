package userdata

import (
	"bytes"
	"path"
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
	// implied are bare PEM, and the here-documents that scripts install.
	implied [][]byte
	// workload is all the rest, and the whole of each script.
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
		sorted.addScript(script, caDirs)
	}

	return sorted
}

// addScript adds all of script to the workload, and what it installs to the implied.
func (p *pieces) addScript(script []byte, caDirs []string) {
	contents := append(encodedPEM(script), script)
	p.workload = append(p.workload, contents...)

	mayHoldCertificate := len(contents) > 1 || bytes.Contains(script, []byte("-----BEGIN "))
	if !mayHoldCertificate {
		return
	}

	for _, document := range installedBy(script, caDirs) {
		p.implied = append(p.implied, []byte(document))
	}
}

func isBelow(file string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(file, path.Clean(dir)+"/") })
}

// encodedBegin is "-----BEGIN" in base64, with which every encoded PEM file starts.
const encodedBegin = "LS0tLS1CRUdJTi"

// encodedPEM returns the PEM files that a script holds in base64.
func encodedPEM(script []byte) [][]byte {
	var files [][]byte
	for {
		start := bytes.Index(script, []byte(encodedBegin))
		if start < 0 {
			return files
		}

		end := start + lengthOfRun(script[start:])
		if decoded, err := certfile.DecodeBase64(trimRun(script[start:end])); err == nil {
			files = append(files, decoded)
		}
		script = script[end:]
	}
}

// lengthOfRun returns how much of text is base64, on lines that may be indented.
func lengthOfRun(text []byte) int {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="

	rest := bytes.TrimLeft(text, alphabet)
	for bytes.HasPrefix(rest, []byte("\n")) || bytes.HasPrefix(rest, []byte("\r\n")) {
		rest = bytes.TrimLeft(bytes.TrimLeft(rest, " \t\r\n"), alphabet)
	}

	return len(text) - len(rest)
}

// trimRun returns as much of a run of base64 as will decode. The run may end with a here-document's
// closing word; whole groups before it still decode.
func trimRun(run []byte) []byte {
	run = bytes.Join(bytes.Fields(run), nil)
	run, _, isPadded := bytes.Cut(run, []byte("="))

	// No group has a single character, so that sign is a following assignment's.
	if isPadded && len(run)%4 != 1 {
		return run
	}

	return run[:len(run)-len(run)%4]
}
