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
	w := walker{root: root, visit: visit, entered: map[string]bool{}}
	w.walk(path)
}

type walker struct {
	root    textfile.Root
	visit   func(Entry) bool
	entered map[string]bool // by textfile.Identity
}

func (w walker) walk(path string) {
	info, err := w.root.Stat(path)
	wanted := w.visit(Entry{Path: path, Info: info, Err: err})
	if !wanted || err != nil || !info.IsDir() {
		return
	}

	identity := textfile.Identity(info)
	if w.entered[identity] {
		return
	}
	w.entered[identity] = true

	children, err := os.ReadDir(w.root.Resolve(path))
	if err != nil {
		w.visit(Entry{Path: path, Err: err})
	}

	for _, child := range children {
		if !strings.HasPrefix(child.Name(), ".") {
			w.walk(filepath.Join(path, child.Name()))
		}
	}
}
