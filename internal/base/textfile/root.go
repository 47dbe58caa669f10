package textfile

import (
	"os"
	"path/filepath"
	"strings"
)

// A Root is the folder that holds an image's file system. The empty Root is the running system.
type Root string

// Resolve returns where the image's path is on this machine, following symbolic links as the
// image would once booted. The result never leaves the root, and need not exist.
func (r Root) Resolve(path string) string {
	if r == "" {
		return path
	}
	const maxLinks = 40
	done, todo := "/", strings.Split(path, "/")
	for links := 0; len(todo) > 0; {
		next := filepath.Join(done, todo[0])
		todo = todo[1:]
		target, err := os.Readlink(filepath.Join(string(r), next))
		if err != nil {
			done = next
			continue
		}
		if links++; links > maxLinks {
			// The link itself would be resolved by this machine; this name cannot exist.
			return filepath.Join(string(r), next+" (a loop of symbolic links)")
		}
		if filepath.IsAbs(target) {
			done = "/"
		}
		todo = append(strings.Split(target, "/"), todo...)
	}
	return filepath.Join(string(r), done)
}

// Stat is os.Stat inside the root.
func (r Root) Stat(path string) (os.FileInfo, error) { return os.Stat(r.Resolve(path)) }
