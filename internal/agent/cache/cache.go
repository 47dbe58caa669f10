// Package cache keeps the documents on disk in the Python agent's layout, and our own state beside
// them.
//
// A change is applied in an order that survives a crash at any point: save what was fetched,
// acknowledge it, Claim the files that are about to be made, Begin (pending marker, documents, file
// list, backup), run the command, Commit (.last files), Forget what is gone, and Finish (the marker
// goes).
package cache

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

const (
	fileMode = 0o600
	// Others may list the folders, as they may the Python agent's, but never write there, whatever the umask.
	dirMode = 0o755
	// maxFile is above anything that the limits on metadata let us write.
	maxFile = 1 << 31
)

// Beside a document's own file are the first version seen, and the one last applied.
const (
	origSuffix = ".orig"
	lastSuffix = ".last"
)

// A Cache is a cache folder.
type Cache struct {
	Dir string
	// BackupDir may be "" for a caller that never calls Begin.
	BackupDir string
	Log       *slog.Logger
}

// Path returns the file of the named document. Like Python's, it keeps Dir as it was typed, so
// that both agents write the same list.
func (c Cache) Path(name string) string {
	return strings.TrimSuffix(c.Dir, "/") + "/" + name + ".json"
}

// nameOf is the reverse of Path. The same cache may be named by another path, so the folder does
// not count.
func nameOf(path string) string { return strings.TrimSuffix(filepath.Base(path), ".json") }

// Paths returns the files of docs.
func (c Cache) Paths(docs []source.Document) []string {
	paths := make([]string, len(docs))
	for i, doc := range docs {
		paths[i] = c.Path(doc.Name)
	}

	return paths
}

// Listed returns the files that the command was last given.
func (c Cache) Listed() []string {
	list, _ := ReadDocument(c.Path(source.ListName)) // one that is missing or damaged lists nothing

	var paths []string
	for path := range list.Items() {
		paths = append(paths, path.Text())
	}

	return paths
}

// Applied returns what the named document was when the command last succeeded, or an absent value.
func (c Cache) Applied(name string) jsondoc.Value {
	value, _ := ReadDocument(c.Path(name) + lastSuffix)

	return value
}

// ReadDocument reads a file of the cache.
func ReadDocument(path string) (jsondoc.Value, error) {
	data, err := textfile.Read(path, maxFile)
	if err != nil {
		return jsondoc.Value{}, err
	}

	value, err := jsondoc.TakeStored(data)
	if err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}

	return value, nil
}

// IsDocumentFile reports whether name is one that either agent would give a file in the cache.
func IsDocumentFile(name string) bool {
	return strings.HasSuffix(name, ".json") ||
		strings.HasSuffix(name, ".json"+origSuffix) ||
		strings.HasSuffix(name, ".json"+lastSuffix)
}

// unusable adds the code and the fix to an error of the file system. It returns nil for nil.
func (c Cache) unusable(err error) error {
	if err == nil {
		return nil
	}

	return problem.New(problem.CacheUnusable, "the cache cannot be used: %w", err).
		WithFix("make sure that %s is writable and its disk is not full, or set cachedir", c.Dir)
}
