package deploy

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// Publish writes the list where heat-agents does, since some hooks' companions read it there.
func (r *Runner) Publish() error {
	var items []jsondoc.Value
	for _, d := range r.List.Deployments {
		items = append(items, d.Value)
	}
	list := durable.Contents(jsondoc.OutlineValues(items...).WriteIndented)

	path := filepath.Join(r.RunDir, "heat-config")
	if err := os.MkdirAll(r.RunDir, 0o700); err != nil || list.AreIn(path) {
		return err
	}

	return list.WriteVolatile(path, 0o600)
}

func (r *Runner) openRunDir() {
	dir := r.RunDir
	if err := r.Publish(); err != nil {
		r.Log.Warn("hooks will not find the list of deployments: " + err.Error() + ". Fix: set [deploy] run_dir")
		dir = r.StateDir()
	}

	r.workRoot = filepath.Join(dir, "heat-config-script")
}

// workSuffix separates a deployment's id from the random end of its work folder's name.
const workSuffix = ".work"

func (r *Runner) makeWorkDir(id string) (string, error) {
	if err := os.MkdirAll(r.workRoot, 0o700); err != nil {
		return "", err
	}

	return os.MkdirTemp(r.workRoot, id+workSuffix+"*")
}

// sweep removes the work folders of runs that were cut short. What it cannot remove is left for the next.
func (r *Runner) sweep() {
	// The first release made its work folders in .state.
	for _, root := range []string{r.workRoot, r.StateDir()} {
		entries, _ := os.ReadDir(root)
		for _, entry := range entries {
			id, isWork := strings.CutSuffix(strings.TrimRight(entry.Name(), "0123456789"), workSuffix)

			// An agent with markers of its own may share the run folder.
			if isWork && (root == r.StateDir() && id != r.welcome.Running || r.HasEnded(id)) {
				hook.RemoveWorkDir(filepath.Join(root, entry.Name()))
			}
		}
	}
}
