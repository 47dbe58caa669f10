package deploy

import (
	"fmt"
	"os"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// Unmarked returns a name for each run in list whose marker someone has removed, so that it runs again.
// If its result, its logs and every other marker are gone too, the folder has been lost, which asks for nothing.
func (r *Runner) Unmarked(list []deployment.Deployment) []string {
	s := newStore(r.Settings)
	isMarked := func(d deployment.Deployment) bool { return s.isMarked(d.ID) }
	isUnmarked := func(d deployment.Deployment) bool { return !isMarked(d) }
	if !slices.ContainsFunc(list, isUnmarked) {
		return nil
	}

	othersRemain := slices.ContainsFunc(list, isMarked)

	var runs []string
	for i, status := range r.Statuses(list) {
		if status.State != Pending {
			continue
		}

		f := s.files(list[i].ID)
		traces := []string{f.result(), f.log("stdout")}
		if othersRemain {
			traces = append(traces, f.record())
		}

		for _, path := range traces {
			if info, err := os.Stat(path); err == nil {
				runs = append(runs, fmt.Sprint(f.id, " ", info.ModTime().UnixNano()))

				break
			}
		}
	}

	return runs
}
