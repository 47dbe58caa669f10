package trust

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// sharedDir is where distributions keep the system bundle and links to each of its certificates,
// and where people drop their own.
const sharedDir = "/etc/ssl/certs"

// ConventionalDirs returns the folders where administrators put their own CAs.
func ConventionalDirs() []string {
	return []string{
		"/etc/os-collect-config/certs",
		"/usr/local/share/ca-certificates",
		"/etc/pki/ca-trust/source/anchors",
		"/usr/share/pki/ca-trust-source/anchors",
		"/etc/pki/trust/anchors",
		"/usr/share/pki/trust/anchors",
		"/etc/ca-certificates/trust-source/anchors",
		sharedDir,
	}
}

// Path returns a loader of a configured file, or of a folder and its subfolders. It fails if the
// path cannot be read or holds no certificate.
func Path(path string) Loader {
	return LoaderFunc(func(context.Context) (Result, error) {
		r := Result{Searched: []Origin{{"configured", path}}}
		if _, err := os.Stat(path); err != nil {
			return Result{}, fmt.Errorf("cannot read the configured CA: %w", err)
		}
		r.walk("configured", path, func(certfile.Entry) bool { return true })
		if len(r.Anchors) == 0 {
			if len(r.Warnings) > 0 {
				return Result{}, fmt.Errorf("the configured CA %s holds no usable certificate: %w", path, r.Warnings[0])
			}
			return Result{}, fmt.Errorf("the configured CA %s holds no certificate", path)
		}
		r.dropRepeats()
		return r, nil
	})
}

// System returns a loader of the distribution's bundle. In its place it reads the first that exists
// of REQUESTS_CA_BUNDLE, CURL_CA_BUNDLE, and the pair SSL_CERT_FILE and SSL_CERT_DIR. Pass os.Getenv.
func System(getenv func(string) string) Loader {
	return LoaderFunc(func(context.Context) (Result, error) {
		found, absent := certfile.SystemPaths(getenv)
		r := Result{Inputs: absent}
		for _, path := range found {
			r.discover("system", path)
		}
		r.dropRepeats()
		return r, nil
	})
}

// Dirs returns a loader of every certificate in dirs and their subfolders; see [ConventionalDirs].
// A folder need not exist. What is unreadable or world-writable is skipped with a warning. In
// /etc/ssl/certs only loose files are read: the rest is the system bundle over again.
func Dirs(dirs ...string) Loader {
	return LoaderFunc(func(context.Context) (Result, error) {
		var r Result
		for _, dir := range dirs {
			r.discover("dirs", dir)
		}
		r.dropRepeats()
		return r, nil
	})
}

func (r *Result) discover(loader, top string) {
	r.Searched = append(r.Searched, Origin{loader, top})
	if loader == "dirs" && filepath.Clean(top) == sharedDir {
		r.Inputs = append(r.Inputs, top)
		for _, path := range looseFiles(top) {
			r.walk(loader, path, r.isSafe)
		}
		return
	}
	r.walk(loader, top, r.isSafe)
}

func (r *Result) isSafe(e certfile.Entry) bool {
	if textfile.WorldWritable(e.Info) {
		r.Warnings = append(r.Warnings, fmt.Errorf("%s is skipped: it is world-writable, so any user could add a CA", e.Path))
		return false
	}
	return true
}

// looseFiles lists the regular files in dir that are not a system bundle.
func looseFiles(dir string) []string {
	entries, _ := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		name := entry.Name()
		if entry.Type().IsRegular() && name != "ca-certificates.crt" && !strings.HasPrefix(name, "ca-bundle.") && name[0] != '.' {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// walk adds the certificates in the files at and below top that accept allows.
func (r *Result) walk(loader, top string, accept func(certfile.Entry) bool) {
	read := map[string]bool{} // a hashed folder has two or more links to each file
	certfile.Walk("", top, func(e certfile.Entry) bool {
		err := e.Err
		if err == nil && !e.Info.IsDir() {
			id := textfile.Identity(e.Info)
			if read[id] {
				return false
			}
			read[id] = true
		}
		r.Inputs = append(r.Inputs, e.Path)
		switch {
		case e.Path == top && textfile.IsAbsent(err), err == nil && !accept(e):
			return false
		case err == nil && !e.Info.IsDir():
			var data []byte
			if data, err = textfile.Read(e.Path, certfile.MaxSize); err == nil {
				r.add(Origin{loader, e.Path}, data)
			}
		}
		if err != nil {
			r.Warnings = append(r.Warnings, fmt.Errorf("a CA file is skipped: %w", err))
		}
		return true
	})
}
