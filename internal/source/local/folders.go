package local

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// Folders returns the local collector: one document for each file in dirs. A folder that is missing
// is worth a warning only if expected.
func Folders(dirs []string, expected bool, maxSize int64, log *slog.Logger) *Source {
	return &Source{name: Name, reader: folders{dirs: dirs, expected: expected, maxSize: maxSize}, log: log}
}

type folders struct {
	dirs     []string
	expected bool
	maxSize  int64
}

func (f folders) read(_ context.Context, r *reading) ([]source.Document, error) {
	var docs []source.Document
	for _, dir := range f.dirs {
		r.dependOn(dir)
		if _, err := os.Stat(dir); textfile.IsAbsent(err) {
			if f.expected {
				r.warn(dir + " does not exist")
			}
			continue
		}

		found, err := f.readFolder(r, dir)
		if err != nil {
			return nil, err
		}
		docs = append(docs, found...)
	}

	slices.SortStableFunc(docs, func(a, b source.Document) int { return cmp.Compare(a.Name, b.Name) })

	return docs, nil
}

func (f folders) readFolder(r *reading, dir string) ([]source.Document, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, unreadable(err)
	}
	if err := checkSafe(dir); err != nil {
		return nil, err
	}

	var docs []source.Document
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}

		path := filepath.Join(dir, entry.Name())
		r.dependOn(path)

		// Any other failure to look at it is left for readJSON to report.
		info, err := os.Stat(path)
		if err == nil && info.IsDir() {
			continue
		}
		if textfile.IsAbsent(err) || (err == nil && !info.Mode().IsRegular()) {
			r.warn(path + " is skipped: it is a dangling link or not a regular file")
			continue
		}

		value, err := readJSON(path, f.maxSize)
		if err != nil {
			return nil, err
		}
		docs = append(docs, source.Document{Name: entry.Name(), Value: value})
	}

	return docs, nil
}
