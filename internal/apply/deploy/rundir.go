package deploy

import (
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// Publish writes the list where heat-agents does, since some hooks' companions read it there.
func (s Settings) Publish(given listing.Listing) error {
	var items []jsondoc.Value
	for _, d := range given.Deployments {
		items = append(items, d.Value)
	}
	list := durable.Contents(jsondoc.OutlineValues(items...).WriteIndented)

	path := filepath.Join(s.RunDir, "heat-config")
	if err := os.MkdirAll(s.RunDir, dirMode); err != nil || list.AreIn(path) {
		return err
	}

	return list.WriteVolatile(path, fileMode)
}

func (s *session) openRunDir() {
	s.runDir = s.RunDir
	if s.report != nil {
		return // nothing will run
	}

	if err := s.Publish(s.given); err != nil {
		s.Log.Warn("hooks will not find the list of deployments: " + err.Error() + ". Fix: set [deploy] run_dir")
		s.runDir = stateDir(s.Dir)
	}
}

// workRoot holds a folder for each run's outputs. It is apart from the markers, which a script may delete.
func (s *session) workRoot() string { return filepath.Join(s.runDir, "heat-config-script") }

// workSuffix separates a deployment's id from the random end of its work folder's name.
const workSuffix = ".work"

func (s *session) makeWorkDir(id string) (string, error) {
	if err := os.MkdirAll(s.workRoot(), dirMode); err != nil {
		return "", err
	}

	return os.MkdirTemp(s.workRoot(), id+workSuffix+"*")
}
