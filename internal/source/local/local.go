// Package local reads metadata from files in the guest: the local and heat_local collectors.
package local

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A Source reads files again only when one of them has changed.
type Source struct {
	read   func(*reading) ([]source.Document, error)
	name   string
	log    *slog.Logger
	stamp  stamp.Stamp
	result source.Result
	warned []string
}

// A reading notes what one pass over the files looked at and skipped.
type reading struct {
	inputs   []string
	warnings []string
}

// Fetch implements source.Source.
func (s *Source) Fetch(context.Context) (source.Result, error) {
	if s.stamp.Current() {
		return s.result, nil
	}
	var r reading
	began := time.Now()
	docs, err := s.read(&r)
	for _, warning := range r.warnings {
		if !slices.Contains(s.warned, warning) {
			s.log.Warn(s.name + ": " + warning)
		}
	}
	if s.warned = r.warnings; err != nil {
		return source.Result{}, err
	}
	s.stamp, s.result = stamp.Take(began, r.inputs), source.Result{Documents: docs}
	return s.result, nil
}

// Folders returns the local collector: one document for each file in dirs. A folder that is missing
// is worth a warning only if expected.
func Folders(dirs []string, expected bool, maxSize int64, log *slog.Logger) *Source {
	return &Source{name: "local", log: log, read: func(r *reading) (docs []source.Document, err error) {
		for _, dir := range dirs {
			r.inputs = append(r.inputs, dir)
			if _, err := os.Stat(dir); textfile.IsAbsent(err) {
				if expected {
					r.warnings = append(r.warnings, dir+" does not exist")
				}
				continue
			}
			found, err := r.folder(dir, maxSize)
			if err != nil {
				return nil, err
			}
			docs = append(docs, found...)
		}
		slices.SortStableFunc(docs, func(a, b source.Document) int { return cmp.Compare(a.Name, b.Name) })
		return docs, nil
	}}
}

func (r *reading) folder(dir string, maxSize int64) (docs []source.Document, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, unreadable(err)
	}
	if err := checkSafe(dir); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		r.inputs = append(r.inputs, path)
		info, err := os.Stat(path)
		switch {
		case err == nil && info.IsDir():
			continue
		case textfile.IsAbsent(err) || err == nil && !info.Mode().IsRegular():
			r.warnings = append(r.warnings, path+" is skipped: it is a dangling link or not a regular file")
			continue
		}
		value, err := readJSON(path, maxSize)
		if err != nil {
			return nil, err
		}
		docs = append(docs, source.Document{Name: entry.Name(), Value: value})
	}
	return docs, nil
}

// checkSafe refuses what would let another user feed metadata to root.
func checkSafe(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return unreadable(err)
	}
	if textfile.WorldWritable(info) {
		return problem.New(problem.Unreadable, "%s is world-writable, so any user could supply metadata", path).WithFix("chmod o-w %s", path)
	}
	if st, ok := info.Sys().(*syscall.Stat_t); ok && info.IsDir() && st.Uid != 0 && int(st.Uid) != os.Geteuid() {
		return problem.New(problem.Unreadable, "%s belongs to another user, who could supply metadata", path).WithFix("chown root %s", path)
	}
	return nil
}

func readJSON(path string, maxSize int64) (jsondoc.Value, error) {
	if err := checkSafe(path); err != nil {
		return jsondoc.Value{}, err
	}
	data, err := textfile.Read(path, maxSize)
	if err != nil {
		return jsondoc.Value{}, unreadable(err)
	}
	value, err := jsondoc.Parse(textfile.Decode(data))
	if err != nil {
		return value, problem.New(problem.Malformed, "%s: %w", path, err)
	}
	return value, nil
}

func unreadable(err error) error {
	if problem.CodeOf(err) == problem.TooLarge {
		return problem.New(problem.TooLarge, "%w", err).WithFix("raise max_metadata_size if it is genuine")
	}
	return &problem.Error{Code: problem.Unreadable, Err: fmt.Errorf("cannot read: %w", err)}
}
