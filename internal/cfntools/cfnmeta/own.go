package cfnmeta

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
)

// Heat does not tell a server the name of its resource. The store learns the name from a resource whose Init block
// is the one from the boot, or else from the first cfn-init.

// ownName is the file that holds the name. It is empty after a cfn-init that was given none.
const ownName = "own_resource"

func (s Store) ownFile() string { return filepath.Join(s.CacheDir, ownName) }

// Own returns the name of the server's own resource, or "" if that is not known.
func (s Store) Own() string {
	name, _ := os.ReadFile(s.ownFile()) // without the file, it is not known

	return string(name)
}

// SetOwn records the name of the server's own resource.
func (s Store) SetOwn(resource string) error {
	return durable.Update(s.ownFile(), []byte(resource), 0o600)
}

// IsAnother reports whether resource is known not to be the server's own.
func (s Store) IsAnother(resource string) bool {
	own := s.Own()

	return resource != "" && own != "" && resource != own
}

// NoteApplied records resource as the server's own, if this is the first cfn-init or the Init block is the one from
// the boot. Call it before Save.
func (s Store) NoteApplied(resource string, metadata jsondoc.Value) error {
	if resource == "" || resource == s.Own() || s.hasOwnFile() && !s.matchesBoot(metadata) {
		return nil
	}
	if err := os.MkdirAll(s.CacheDir, 0o700); err != nil {
		return err
	}

	return s.SetOwn(resource)
}

func (s Store) hasOwnFile() bool {
	_, err := os.Stat(s.ownFile())

	return err == nil
}

func (s Store) matchesBoot(metadata jsondoc.Value) bool {
	block := metadata.Get(cfninit.Key)
	if !block.IsSet() {
		return false
	}
	boot, _ := s.Read(s.BootFile()) // without it, nothing is the same

	return boot.Get(cfninit.Key).IsSet() && jsondoc.Equal(block, boot.Get(cfninit.Key))
}

// lastIsOwn is false for a cache in which heat-cfntools, or an earlier release, has saved several resources. Those
// programs make last_metadata a copy of whichever they fetched last.
func (s Store) lastIsOwn() bool { return s.hasOwnFile() || len(s.Resources()) <= 1 }

// Resources returns the names of the resources that have a copy.
func (s Store) Resources() []string {
	entries, _ := os.ReadDir(s.CacheDir) // there is none before the first run

	var names []string
	for _, entry := range entries {
		if name, isCopy := strings.CutPrefix(entry.Name(), lastName+"_"); isCopy {
			names = append(names, name)
		}
	}

	return names
}
