package userdata

import (
	"bytes"
	"fmt"
	"log/slog"
)

// A Reader gives what the agent needs of a guest's user_data.
type Reader struct {
	Places
	Needs Needs
	// Cache is shared by the Readers of a process. If it is nil, each call reads afresh.
	Cache *Cache
}

// Needs says what to keep of user_data. Most of it is the workload's, and may be large.
type Needs struct {
	// CADirs are the folders in which a file counts as a CA.
	CADirs []string
	// Files are the paths whose contents are wanted.
	Files []string
}

// A Copy is what is needed of the user_data in one place. It is shared, and must not be changed.
type Copy struct {
	Place string
	// InitData is Heat's boot metadata, or nil.
	InitData []byte
	CAs      CAs
	// Files holds what would be written at each of Needs.Files.
	Files map[string][]byte
}

// Read returns the copies that exist. One that cannot be read, or that any user could have
// written, is reported in skipped.
func (r Reader) Read() (copies []Copy, skipped []error) {
	return r.cache().read(r.Places, r.Needs)
}

// Unwrap is Read for user_data that the caller obtained from place.
func (r Reader) Unwrap(place string, raw []byte) (Copy, error) {
	return r.cache().unwrapGiven(place, raw, r.Needs)
}

func (r Reader) cache() *Cache {
	if r.Cache == nil {
		return NewCache(slog.New(slog.DiscardHandler))
	}

	return r.Cache
}

// extract unwraps raw, and returns a Copy, without its place, that holds on to nothing else of it.
func (n Needs) extract(raw []byte) (Copy, error) {
	content, err := Parse(raw)
	if err != nil {
		return Copy{}, err
	}

	files := map[string][]byte{}
	for _, path := range n.Files {
		files[path] = content.File(path)
	}

	return Copy{InitData: bytes.Clone(content.InitData), CAs: judge(content, n.CADirs), Files: files}, nil
}

func skip(place string, cause error) error {
	return fmt.Errorf("user_data in %s is skipped: %w", place, cause)
}
