package certfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// An Entry is a file or folder that Walk came upon.
type Entry struct {
	Path string
	// Info is nil if Err is set.
	Info fs.FileInfo
	Err  error
}

// Walk visits path and, if it is a folder, all below it but for hidden names. It follows links,
// and enters a folder only once, and only if visit returns true.
func Walk(root textfile.Root, path string, visit func(Entry) bool) {
	var seen []fs.FileInfo
	var walk func(path string)
	walk = func(path string) {
		info, err := root.Stat(path)
		if !visit(Entry{path, info, err}) || err != nil || !info.IsDir() {
			return
		}
		for _, dir := range seen {
			if os.SameFile(dir, info) {
				return
			}
		}
		seen = append(seen, info)
		children, err := os.ReadDir(root.Resolve(path))
		if err != nil {
			visit(Entry{Path: path, Err: err})
		}
		for _, child := range children {
			if !strings.HasPrefix(child.Name(), ".") {
				walk(filepath.Join(path, child.Name()))
			}
		}
	}
	walk(path)
}
