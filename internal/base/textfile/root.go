package textfile

import (
	"io/fs"
	"os"
	"path/filepath"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// A Root is the folder that holds an image's file system. The empty Root is the running system.
type Root string

// Resolve returns where the image's path is on this machine, following symbolic links as the
// image would once booted. The result never leaves the root, and need not exist.
func (r Root) Resolve(path string) string {
	if r == "" {
		return path
	}

	// os.Root would not do: it refuses absolute links, and images are full of them.
	inside, err := securejoin.SecureJoinVFS("/", path, image{dir: string(r)})
	if err != nil {
		// The link itself would be resolved by this machine; this name cannot exist.
		name := filepath.Base(path) + " (a loop of symbolic links)"

		return filepath.Join(r.Resolve(filepath.Dir(path)), name)
	}

	return filepath.Join(string(r), inside)
}

// Stat is os.Stat inside the root.
func (r Root) Stat(path string) (os.FileInfo, error) {
	return os.Stat(r.Resolve(path))
}

// An image shows securejoin the folder dir as if it were "/".
type image struct {
	dir string
}

func (i image) Lstat(path string) (fs.FileInfo, error) {
	info, err := os.Lstat(filepath.Join(i.dir, path))
	if err != nil {
		// Whoever opens the resolved path meets the real error, and reports it with the whole path.
		return nil, fs.ErrNotExist
	}

	return info, nil
}

func (i image) Readlink(path string) (string, error) {
	return os.Readlink(filepath.Join(i.dir, path))
}
