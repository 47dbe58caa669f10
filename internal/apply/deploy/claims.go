package deploy

import (
	"os"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// claim notes a file that the hook of a running deployment is about to write.
func (s *session) claim(id, path string) error {
	return s.store.update(id, func(r *record) {
		if !slices.Contains(r.Claimed, path) {
			r.Claimed = append(slices.Clip(r.Claimed), path)
		}
	})
}

// removeClaimed removes the files of a deployment that is gone, but not one that a later run has
// written again. Puppet's hiera data is named after the deployment, and so passes from config to config.
func (s *session) removeClaimed(id string, paths []string) error {
	if len(paths) == 0 {
		return nil
	}

	own, _, err := s.store.files(id).readRecord()
	if err != nil {
		return err
	}

	entries, err := os.ReadDir(stateDir(s.Dir))
	if err != nil {
		return err
	}

	paths = slices.Clone(paths)
	for _, entry := range entries {
		otherID, isRecord := strings.CutSuffix(entry.Name(), recordSuffix)
		if !isRecord || otherID == id || !deployment.IsFileName(otherID) {
			continue
		}

		other, _, err := s.store.files(otherID).readRecord()
		if err != nil {
			return err
		}
		if other.Started.Sub(own.Started) >= 0 {
			paths = slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(other.Claimed, path) })
		}
	}

	return removeAll(paths...)
}
