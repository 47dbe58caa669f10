package cache

import (
	"fmt"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// maxNamed is how many documents a reason names.
const maxNamed = 20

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
	}
	if ch.List && len(reasons) == 0 {
		reasons = append(reasons, "the list of files changed")
	}
	if ch.Unfinished {
		reasons = append(reasons, "the last run did not succeed")
	}

	return strings.Join(reasons, "; ")
}

func summary(names []string) string {
	if len(names) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
	}

	return strings.Join(names, ", ")
}

// Compare compares docs with what was last applied, by value. It writes nothing. A file that is
// missing or damaged counts as a change; one that cannot be read is an error.
func (c Cache) Compare(docs []source.Document) (Changes, error) {
	unfinished, err := durable.Exists(c.state(pendingFile))
	if err != nil {
		return Changes{}, c.unusable(err)
	}

	ch := Changes{Unfinished: unfinished}
	seen := map[string]bool{}
	for _, doc := range docs {
		if seen[doc.Name] {
			continue
		}
		seen[doc.Name] = true

		if err := c.compareDocument(doc, &ch); err != nil {
			return Changes{}, c.unusable(err)
		}
	}

	listed := c.Listed()
	isFileOf := func(path string, doc source.Document) bool { return nameOf(path) == doc.Name }
	ch.List = !slices.EqualFunc(listed, docs, isFileOf)

	for _, path := range listed {
		if name := nameOf(path); !seen[name] {
			ch.Removed = append(ch.Removed, name)
		}
	}

	return ch, nil
}

// compareDocument adds doc to ch if it has changed, or if its file is damaged.
func (c Cache) compareDocument(doc source.Document, ch *Changes) error {
	path := c.Path(doc.Name)

	applied, err := holds(path+lastSuffix, doc.Value)
	if err != nil {
		return err
	}

	// To the Python agent a missing .orig is a change too.
	hasOrig, err := durable.Exists(path + origSuffix)
	if err != nil {
		return err
	}

	if !applied || !hasOrig {
		ch.Documents = append(ch.Documents, doc.Name)
		return nil
	}

	// One that cannot be read is rewritten as well.
	if current, _ := holds(path, doc.Value); !current {
		ch.damaged = append(ch.damaged, doc)
	}

	return nil
}

// holds reports whether the file at path has value.
func holds(path string, value jsondoc.Value) (bool, error) {
	if indented(value).AreIn(path) {
		return true, nil
	}

	data, err := textfile.Read(path, maxFile)
	if textfile.IsAbsent(err) {
		return false, nil
	}
	if err != nil {
		return false, err
	}

	old, damage := jsondoc.TakeStored(data)

	return damage == nil && jsondoc.Equal(old, value), nil
}

// Watched returns the files whose change could alter what Compare says about docs.
func (c Cache) Watched(docs []source.Document) []string {
	paths := []string{c.Dir, c.StateDir(), c.Path(source.ListName)}
	for _, path := range c.Paths(docs) {
		paths = append(paths, path, path+lastSuffix)
	}

	return paths
}
