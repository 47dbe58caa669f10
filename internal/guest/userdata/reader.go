package userdata

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
)

// A Reader gives what the agent needs of a guest's user_data and vendor data.
type Reader struct {
	Places
	// Remote is what Fetch reads.
	Remote Remote
	Needs  Needs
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

// A Copy is what is needed of the user_data or vendor data in one place. It is shared, and must not
// be changed.
type Copy struct {
	Place string
	// InitData is Heat's boot metadata, or nil. Vendor data has none.
	InitData []byte
	CAs      CAs
	// Files holds what would be written at each of Needs.Files.
	Files map[string][]byte

	vendorRules map[string]vendorRule
}

// Read returns the copies that exist, those of user_data first. One that cannot be read, or that any
// user could have written, is reported in skipped.
func (r Reader) Read() (copies []Copy, skipped []error) {
	return r.cache().read(r.Places, r.Needs)
}

// Unwrap is Read for user_data that the caller obtained from place.
func (r Reader) Unwrap(place string, raw []byte) (Copy, error) {
	return r.cache().unwrapGiven(rawCopy{place: place, data: raw}, r.Needs).at(place)
}

func (r Reader) cache() *Cache {
	if r.Cache == nil {
		return NewCache(slog.New(slog.DiscardHandler))
	}

	return r.Cache
}

// extract unwraps raw, and returns a Copy, without its place, that holds on to nothing else of it.
func (n Needs) extract(raw rawCopy) (Copy, error) {
	content, err := parse(raw)
	if err != nil {
		return Copy{}, err
	}

	files := map[string][]byte{}
	for _, path := range n.Files {
		files[path] = content.File(path)
	}

	found := Copy{CAs: classify(content, n.CADirs), Files: files}
	if raw.form == asUserData {
		found.InitData = bytes.Clone(content.InitData)
		found.vendorRules = content.vendorRules
	}

	return found, nil
}

// A skippedError says why a copy is not used.
type skippedError struct {
	place string
	form  form
	cause error
}

func skip(place string, f form, cause error) error {
	return &skippedError{place: place, form: f, cause: cause}
}

func (e *skippedError) Error() string {
	return fmt.Sprintf("%s in %s is skipped: %v", e.form, e.place, e.cause)
}

func (e *skippedError) Unwrap() error { return e.cause }

// IsAboutVendorData reports whether an error of Read leaves the user_data itself untouched.
func IsAboutVendorData(err error) bool {
	skipped, ok := errors.AsType[*skippedError](err)

	return ok && skipped.form != asUserData
}
