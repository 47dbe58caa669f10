package trust

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// A fileSearch gathers the certificates in files and folders for one load.
type fileSearch struct {
	loader string
	// allowWorldWritable is for a path that somebody chose, unlike one that was discovered.
	allowWorldWritable bool
	found              Result
}

// search reads the file top, or every file at and below it.
func (s *fileSearch) search(top string) {
	s.found.Searched = append(s.found.Searched, Origin{Loader: s.loader, Path: top})
	s.walk(top)
}

// searchLooseFiles reads only what somebody dropped directly into dir.
func (s *fileSearch) searchLooseFiles(dir string) {
	s.found.Searched = append(s.found.Searched, Origin{Loader: s.loader, Path: dir})
	s.found.Inputs = append(s.found.Inputs, dir)

	for _, name := range looseFilesIn(dir) {
		s.walk(filepath.Join(dir, name))
	}
}

// looseFilesIn returns their names in order. os.ReadDir would sort the hundreds of links too.
func looseFilesIn(dir string) []string {
	folder, err := textfile.Open(dir)
	if err != nil {
		return nil // it need not exist
	}
	defer folder.Close()

	var names []string
	entries, _ := folder.ReadDir(-1)
	for _, entry := range entries {
		if isLoose(entry) {
			names = append(names, entry.Name())
		}
	}
	slices.Sort(names)

	return names
}

// isLoose reports whether entry is a regular file that is neither hidden nor a system bundle.
func isLoose(entry fs.DirEntry) bool {
	name := entry.Name()
	isBundle := name == "ca-certificates.crt" || strings.HasPrefix(name, "ca-bundle.")
	isHidden := strings.HasPrefix(name, ".")

	return entry.Type().IsRegular() && !isBundle && !isHidden
}

func (s *fileSearch) walk(top string) {
	// A hashed folder has two or more links to each file.
	seen := map[string]bool{}

	certfile.Walk("", top, func(entry certfile.Entry) bool {
		if entry.Err == nil && !entry.Info.IsDir() {
			identity := textfile.Identity(entry.Info)
			if seen[identity] {
				return false
			}
			seen[identity] = true
		}

		s.found.Inputs = append(s.found.Inputs, entry.Path)

		// The top need not exist, but a dangling link below it deserves a warning.
		if entry.Path == top && textfile.IsAbsent(entry.Err) {
			return false
		}

		return s.visit(entry)
	})
}

// visit reads entry if it is a file, and reports whether it is a folder to enter.
func (s *fileSearch) visit(entry certfile.Entry) bool {
	if entry.Err != nil {
		s.found.warn("a CA file is skipped: %w", entry.Err)

		return false
	}
	if textfile.WorldWritable(entry.Info) && !s.allowWorldWritable {
		s.found.warn("%s is skipped: it is world-writable, so any user could add a CA", entry.Path)

		return false
	}
	if entry.Info.IsDir() {
		return true
	}

	data, err := textfile.Read(entry.Path, certfile.MaxSize)
	if err != nil {
		s.found.warn("a CA file is skipped: %w", err)

		return false
	}
	s.found.addFile(Origin{Loader: s.loader, Path: entry.Path}, data)

	return false
}

func (s *fileSearch) finish() Result {
	s.found.dropRepeats()

	return s.found
}
