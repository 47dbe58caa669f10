// Package cfnmeta keeps a resource's metadata where heat-cfntools does, and reads the keys that fetch it.
package cfnmeta

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// ErrNone is in the chain of the error that says that there is no copy of the metadata.
var ErrNone = errors.New("this server has no copy of its metadata")

// lastName starts the name of each copy in the cache.
const lastName = "last_metadata"

// A Store is the copies of the metadata on this machine.
type Store struct {
	// DataDir holds the copy that came with user_data, and CacheDir the copies that were used last.
	DataDir  string
	CacheDir string
	MaxSize  int64
}

// BootFile returns the file in which cloud-init saves the metadata that came with user_data.
func (s Store) BootFile() string { return filepath.Join(s.DataDir, "cfn-init-data") }

// lastFile returns the file of the copy of this server's own metadata that was used last.
func (s Store) lastFile() string { return filepath.Join(s.CacheDir, lastName) }

// fileOf returns the file of the named resource's copy.
func (s Store) fileOf(resource string) string {
	if strings.ContainsAny(resource, "/\x00") {
		resource = url.PathEscape(resource)
	}

	return s.lastFile() + "_" + resource
}

// cacheFiles returns the files in the cache that may hold resource's metadata. "" is the server's own resource.
func (s Store) cacheFiles(resource string) []string {
	var paths []string
	if resource != "" {
		paths = append(paths, s.fileOf(resource))
	}
	if !s.IsAnother(resource) && s.lastIsOwn() {
		paths = append(paths, s.lastFile())
	}

	return paths
}

// Last returns the copy that was used last, and its file.
func (s Store) Last(resource string) (jsondoc.Value, string, error) {
	return s.first(s.cacheFiles(resource))
}

// Newest returns the copy that was used last, or else the boot metadata, and its file. It never returns another
// resource's metadata.
func (s Store) Newest(resource string) (jsondoc.Value, string, error) {
	if s.IsAnother(resource) {
		return s.Last(resource)
	}

	return s.first(append(s.cacheFiles(resource), s.BootFile()))
}

// first reads the first of paths that exists. A damaged copy is an error, since the next copy may be out of date.
func (s Store) first(paths []string) (jsondoc.Value, string, error) {
	for _, path := range paths {
		metadata, err := s.Read(path)
		if !textfile.IsAbsent(err) {
			return metadata, path, err
		}
	}

	return jsondoc.Value{}, "", fmt.Errorf("%w in %s", ErrNone, strings.Join(paths, " or "))
}

// Read returns the metadata in a file.
func (s Store) Read(path string) (jsondoc.Value, error) {
	data, err := textfile.Read(path, s.MaxSize)
	if err != nil {
		return jsondoc.Value{}, err
	}

	return source.TakeObject(path, textfile.Decode(data))
}

// Save writes resource's copy. For the server's own resource, it writes last_metadata too.
func (s Store) Save(resource string, metadata jsondoc.Value) error {
	if err := os.MkdirAll(s.CacheDir, 0o700); err != nil {
		return err
	}

	own := s.Own()
	if own == "" && (resource == "" || s.matchesBoot(metadata)) {
		own = resource
		if err := s.SetOwn(own); err != nil {
			return err
		}
	}

	text := durable.Contents(metadata.WriteLine)
	if resource != "" {
		if err := text.Update(s.fileOf(resource), 0o600); err != nil {
			return err
		}
	}
	if resource != "" && resource != own {
		return nil
	}

	return text.Update(s.lastFile(), 0o600)
}

// Clear removes the copies that were used last, of every resource.
func (s Store) Clear() error {
	entries, err := os.ReadDir(s.CacheDir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), lastName) || entry.Name() == ownName {
			err = errors.Join(err, os.Remove(filepath.Join(s.CacheDir, entry.Name())))
		}
	}

	return err
}

// Query follows keys with dots between them. A key that holds a dot is written in single quotes.
func Query(metadata jsondoc.Value, query string) jsondoc.Value {
	for query != "" {
		key, rest, _ := strings.Cut(query, ".")
		if quoted, isQuoted := strings.CutPrefix(query, "'"); isQuoted {
			inside, after, isClosed := strings.Cut(quoted, "'")
			if isClosed && (after == "" || after[0] == '.') {
				key = inside
				rest = strings.TrimPrefix(after, ".")
			}
		}

		metadata = metadata.Get(key)
		query = rest
	}

	return metadata
}
