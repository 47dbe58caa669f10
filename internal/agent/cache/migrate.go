package cache

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// removeObsoleteFiles removes what released versions kept for their command. The first holds the sources' secrets.
func (c Cache) removeObsoleteFiles() {
	for _, name := range []string{"handover.json", "recall.json", "phases-done", "signalled"} {
		_ = os.Remove(c.state(name)) // the next run tries again
	}
}

// importPythonCache takes over the document that the Python agent left, unless it says that it is another
// server's. For Zaqar it is the only copy: that agent consumed the message.
func (c Cache) importPythonCache(spec source.Spec) source.Snapshot {
	path := c.Path(spec.Name)
	isOurs := func(listed string) bool { return filepath.Base(listed) == filepath.Base(path) }
	if !slices.ContainsFunc(c.Listed(), isOurs) {
		return source.Snapshot{}
	}

	value, err := ReadDocument(path)
	if err != nil {
		return source.Snapshot{}
	}

	for key, ours := range spec.ResourceSettings {
		theirs := value.Get("os-collect-config", spec.Name, key).Text()
		if theirs != "" && theirs != ours {
			return source.Snapshot{}
		}
	}

	return source.Snapshot{Documents: source.One(spec.Name, value).Documents, SavedAt: modified(path)}
}
