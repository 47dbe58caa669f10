package trust

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// The names of the built-in loaders, as an Origin gives them.
const (
	configuredLoader = "configured"
	systemLoader     = "system"
	dirsLoader       = "dirs"
	userDataLoader   = "user_data"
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
		if _, err := os.Stat(path); err != nil {
			return Result{}, fmt.Errorf("cannot read the configured CA: %w", err)
		}

		files := fileSearch{loader: configuredLoader, allowWorldWritable: true}
		files.search(path)
		found := files.finish()

		if len(found.Anchors) > 0 {
			return found, nil
		}
		if len(found.Warnings) > 0 {
			cause := found.Warnings[0]

			return Result{}, fmt.Errorf("the configured CA %s holds no usable certificate: %w", path, cause)
		}

		return Result{}, fmt.Errorf("the configured CA %s holds no certificate", path)
	})
}

// System returns a loader of the distribution's bundle. In its place it reads the first that exists
// of REQUESTS_CA_BUNDLE, CURL_CA_BUNDLE, and the pair SSL_CERT_FILE and SSL_CERT_DIR. Pass os.Getenv.
func System(getenv func(string) string) Loader {
	return LoaderFunc(func(context.Context) (Result, error) {
		paths, absent := certfile.SystemPaths(getenv)

		files := fileSearch{loader: systemLoader, found: Result{Inputs: absent}}
		for _, path := range paths {
			files.search(path)
		}

		return files.finish(), nil
	})
}

// Dirs returns a loader of every certificate in dirs and their subfolders; see [ConventionalDirs].
// A folder need not exist. What is unreadable or world-writable is skipped with a warning. In
// /etc/ssl/certs only loose files are read: the rest is the system bundle over again.
func Dirs(dirs ...string) Loader {
	return LoaderFunc(func(context.Context) (Result, error) {
		files := fileSearch{loader: dirsLoader}
		for _, dir := range dirs {
			if filepath.Clean(dir) == sharedDir {
				files.searchLooseFiles(dir)
			} else {
				files.search(dir)
			}
		}

		return files.finish(), nil
	})
}
