// Package cache keeps the documents on disk in the Python agent's layout, and our own state beside
// them.
//
// A change is applied in an order that survives a crash at any point: Save what was fetched,
// acknowledge it, Begin (pending marker, documents, file list, backup), run the command, Commit
// (.last files, then the marker goes).
package cache

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

const (
	fileMode = 0o600
	// Folders are left to the umask, as the Python agent leaves them.
	dirMode = 0o777
	// maxFile is above anything that the limits on metadata let us write.
	maxFile = 1 << 31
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

// Paths returns the files of docs.
func (c Cache) Paths(docs []source.Document) []string {
	paths := make([]string, len(docs))
	for i, doc := range docs {
		paths[i] = c.Path(doc.Name)
	}
	return paths
}

// Listed returns the files that the command was last given.
func (c Cache) Listed() (paths []string) {
	list, _ := ReadDocument(c.Path(source.ListName))
	for path := range list.Items() {
		paths = append(paths, path.Text())
	}
	return paths
}

// Applied returns what the named document was when the command last succeeded, or an absent value.
func (c Cache) Applied(name string) jsondoc.Value {
	value, _ := ReadDocument(c.Path(name) + ".last")
	return value
}

// ReadDocument reads a file of the cache.
func ReadDocument(path string) (jsondoc.Value, error) {
	data, err := textfile.Read(path, maxFile)
	if err != nil {
		return jsondoc.Value{}, err
	}
	value, err := jsondoc.Parse(data)
	if err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}

// Changes is how some documents differ from what was last applied.
type Changes struct {
	// Documents are the names of those that are new or different.
	Documents []string
	// Removed are the files that have left the list.
	Removed []string
	// List says that the list of files is different or missing.
	List bool
	// Unfinished says that a run began and did not succeed. The command may have applied half of
	// it, so it must run again even if the metadata has gone back to what it was.
	Unfinished bool

	// damaged are documents that have not changed, but whose file is not right.
	damaged []source.Document
}

// Any reports whether the command must run.
func (ch Changes) Any() bool { return len(ch.Documents) > 0 || ch.List || ch.Unfinished }

// String says why the command must run.
func (ch Changes) String() string {
	var reasons []string
	if len(ch.Documents) > 0 {
		reasons = append(reasons, "changed: "+summary(ch.Documents))
	}
	if len(ch.Removed) > 0 {
		reasons = append(reasons, "removed: "+summary(ch.Removed))
	} else if ch.List && len(ch.Documents) == 0 {
		reasons = append(reasons, "the list of files changed")
	}
	if ch.Unfinished {
		reasons = append(reasons, "the last run did not succeed")
	}
	return strings.Join(reasons, "; ")
}

func summary(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// Compare compares docs with what was last applied, by value. It writes nothing. A file that is
// missing or damaged counts as a change; one that cannot be read is an error.
func (c Cache) Compare(docs []source.Document) (ch Changes, err error) {
	if ch.Unfinished, err = durable.Exists(c.state(pendingFile)); err != nil {
		return ch, c.unusable(err)
	}
	seen := map[string]bool{}
	for _, doc := range docs {
		path := c.Path(doc.Name)
		if seen[path] {
			continue
		}
		seen[path] = true
		text := doc.Value.Indented()
		applied, err := holds(path+".last", doc.Value, text)
		if err == nil && applied {
			applied, err = durable.Exists(path + ".orig")
		}
		if err != nil {
			return ch, c.unusable(err)
		}
		if !applied {
			ch.Documents = append(ch.Documents, doc.Name)
		} else if current, _ := holds(path, doc.Value, text); !current {
			ch.damaged = append(ch.damaged, doc)
		}
	}
	// The same cache may be named by another path, so only the files' names count.
	base := func(path string) string { return strings.TrimSuffix(filepath.Base(path), ".json") }
	listed := c.Listed()
	ch.List = !slices.EqualFunc(listed, docs, func(path string, doc source.Document) bool { return base(path) == doc.Name })
	for _, path := range listed {
		if !seen[c.Path(base(path))] {
			ch.Removed = append(ch.Removed, base(path))
		}
	}
	return ch, nil
}

// holds reports whether the file at path has value, whose own form is text.
func holds(path string, value jsondoc.Value, text []byte) (bool, error) {
	data, err := textfile.Read(path, maxFile)
	if textfile.IsAbsent(err) {
		return false, nil
	}
	if err != nil || string(data) == string(text) {
		return err == nil, err
	}
	old, damaged := jsondoc.Parse(data)
	return damaged == nil && jsondoc.Equal(old, value), nil
}

// Repair rewrites the files that Compare found damaged. The caller holds the lock.
func (c Cache) Repair(ch Changes) error {
	for _, doc := range ch.damaged {
		if err := durable.Write(c.Path(doc.Name), doc.Value.Indented(), fileMode); err != nil {
			return c.unusable(err)
		}
	}
	return nil
}

// Begin readies the cache for the command. The caller holds the lock.
func (c Cache) Begin(docs []source.Document) error {
	if err := c.writeState(pendingFile); err != nil {
		return err
	}
	if err := c.Write(docs); err != nil {
		return err
	}
	// The backup is a courtesy, and is never restored from: it must not stop a deployment.
	if err := c.backUp(); err != nil {
		c.Log.Warn("cannot refresh the backup of the cache: " + err.Error())
	}
	return nil
}

// Write writes the documents and their list, without marking them as applied. The caller holds the lock.
func (c Cache) Write(docs []source.Document) error {
	var list []jsondoc.Value
	var batch durable.Batch
	for _, doc := range docs {
		path, text := c.Path(doc.Name), doc.Value.Indented()
		list = append(list, jsondoc.NewString(path))
		hasOriginal, err := durable.Exists(path + ".orig")
		if err == nil && !hasOriginal {
			err = batch.Write(path+".orig", text, fileMode)
		}
		if err == nil {
			err = batch.Update(path, text, fileMode)
		}
		if err != nil {
			return c.unusable(err)
		}
	}
	return c.unusable(cmp.Or(batch.Update(c.Path(source.ListName), []byte(jsondoc.NewArray(list...).Line()), fileMode), batch.Sync()))
}

// Commit records that the command succeeded with docs. The caller holds the lock.
func (c Cache) Commit(docs []source.Document, ch Changes) error {
	var batch durable.Batch
	changed := map[string]bool{}
	for _, name := range ch.Documents {
		changed[name] = true
	}
	for _, doc := range docs {
		if changed[doc.Name] {
			if err := batch.Write(c.Path(doc.Name)+".last", doc.Value.Indented(), fileMode); err != nil {
				return c.unusable(err)
			}
		}
	}
	return c.unusable(batch.Sync())
}

// Finish removes the pending marker. The caller holds the lock.
func (c Cache) Finish() error { return c.unusable(durable.Remove(c.state(pendingFile))) }

// Watched returns the files whose change could alter what Compare says about docs.
func (c Cache) Watched(docs []source.Document) []string {
	paths := []string{c.Dir, c.StateDir(), c.Path(source.ListName)}
	for _, path := range c.Paths(docs) {
		paths = append(paths, path, path+".last")
	}
	return paths
}

// backUp copies the cache's own files, and touches nothing else in the backup folder.
func (c Cache) backUp() error {
	if err := os.MkdirAll(c.BackupDir, dirMode); err != nil {
		return err
	}
	durable.Sweep(c.BackupDir)
	entries, err := os.ReadDir(c.Dir)
	if err != nil {
		return err
	}
	var batch durable.Batch
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !IsDocumentFile(entry.Name()) {
			continue
		}
		data, err := textfile.Read(filepath.Join(c.Dir, entry.Name()), maxFile)
		if err == nil {
			err = batch.Update(filepath.Join(c.BackupDir, entry.Name()), data, fileMode)
		}
		if err != nil {
			return err
		}
	}
	return batch.Sync()
}

// IsDocumentFile reports whether name is one that either agent would give a file in the cache.
func IsDocumentFile(name string) bool {
	return strings.HasSuffix(name, ".json") || strings.HasSuffix(name, ".json.orig") || strings.HasSuffix(name, ".json.last")
}

func (c Cache) unusable(err error) error {
	if err == nil {
		return nil
	}
	return problem.New(problem.CacheUnusable, "the cache cannot be used: %w", err).
		WithFix("make sure that %s is writable and its disk is not full, or set cachedir", c.Dir)
}
