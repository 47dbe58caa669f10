package deploy

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A Run is one config and what became of it. Its JSON is the output of `deployments --json`.
type Run struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Resource string `json:"resource"`
	Group    string `json:"group"`
	Action   string `json:"action"`
	State    string `json:"state"`
	// Current says that Heat lists it, and no newer config for its resource.
	Current bool `json:"current"`
	// Started and Duration, which is in seconds, are nil where they are not known.
	Started  *time.Time `json:"started"`
	Duration *float64   `json:"duration"`
	// StatusCode is the result's deploy_status_code, or "" if there is none.
	StatusCode string `json:"status_code"`

	record record
}

// IsSettled reports whether Heat has taken a result of this config, so that it takes no other.
func (r Run) IsSettled() bool { return r.record.State == Signalled || r.record.Settled }

// History returns the deployments in list and all that have left files, oldest first. It changes nothing.
func (r *Runner) History(list []deployment.Deployment) ([]Run, error) {
	ids, err := idsIn(r.Dir)
	if err != nil {
		return nil, problem.New(problem.MarkersUnusable, "the deployments cannot be read: %w", err).
			WithFix("run it as root")
	}

	s := newStore(r.Settings)
	_ = s.load() // without the ledger, a tie is only left open
	ranking, _ := s.rank(list)

	runs := []Run{}
	listed := map[string]bool{}
	for i, status := range r.Statuses(list) {
		d := list[i]
		if listed[d.ID] {
			continue
		}
		listed[d.ID] = true

		run := r.readRun(s.files(d.ID), d)
		run.State = status.State
		run.Current = ranking.Standing(d) != deployment.Replaced
		runs = append(runs, run)
	}

	for _, id := range ids {
		if listed[id] {
			continue
		}
		if run := r.readRun(s.files(id), deployment.Deployment{}); run.State != Pending {
			runs = append(runs, run)
		}
	}

	slices.SortStableFunc(runs, byStart)
	markReplaced(runs, listed)

	return runs, nil
}

// idsIn returns, in order, the ids that have a marker or a record in dir.
func idsIn(dir string) ([]string, error) {
	var ids []string
	for _, folder := range []string{dir, stateDir(dir)} {
		entries, err := os.ReadDir(folder)
		if err != nil && !textfile.IsAbsent(err) {
			return nil, err
		}

		for _, entry := range entries {
			id, ok := strings.CutSuffix(entry.Name(), recordSuffix)
			if ok && deployment.IsFileName(id) && !strings.HasSuffix(id, ".notify") {
				ids = append(ids, id)
			}
		}
	}
	slices.Sort(ids)

	return slices.Compact(ids), nil
}

// readRun returns what the files f say. d is their deployment, or zero if it is not listed.
func (r *Runner) readRun(f files, d deployment.Deployment) Run {
	kept, _ := f.readState() // one that cannot be read passes for pending, and doctor names it

	// The first release and heat-agents wrote no label.
	if kept.Name == "" && d.ID == "" {
		marker, _ := cache.ReadDocument(f.marker()) // it may be empty
		if marker.IsSet() {
			d = deployment.New(marker)
		}
	}
	if d.ID != "" {
		kept.label = labelOf(d)
	}

	run := Run{
		ID:         f.id,
		Name:       cmp.Or(kept.Name, f.id),
		Resource:   kept.Resource,
		Group:      kept.Group,
		Action:     kept.Action,
		State:      kept.State,
		StatusCode: kept.Status,
		record:     kept,
	}
	if kept.State == Pending {
		return run
	}

	if run.StatusCode == "" {
		if result, err := cache.ReadDocument(f.result()); err == nil {
			run.StatusCode = deployment.StatusOf(result)
		}
	}
	r.addTimes(&run, f)

	return run
}

// addTimes goes by the times of the files where the record has none.
func (r *Runner) addTimes(run *Run, f files) {
	started := run.record.Started
	if started.IsZero() {
		started.Wall = modified(f.marker())
	}
	if started.IsZero() {
		return
	}
	run.Started = &started.Wall

	ended := run.record.Ended
	switch {
	case run.record.State == Running:
		ended = r.Now()
	case ended.IsZero() && run.record.Noticed.IsZero():
		ended.Wall = modified(f.result())
	}

	if !ended.IsZero() {
		run.Duration = new(float64(max(ended.Sub(started).Milliseconds(), 0)) / 1000)
	}
}

// modified returns the zero time for a file that is not there.
func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}

	return info.ModTime().UTC()
}

// byStart puts what never will start first, and what has yet to start last.
func byStart(a, b Run) int {
	if a.Started != nil && b.Started != nil {
		return a.Started.Compare(*b.Started)
	}

	place := func(run Run) int {
		switch {
		case run.Started != nil:
			return 1
		case run.Current:
			return 2
		}

		return 0
	}

	return cmp.Compare(place(a), place(b))
}

// markReplaced gives that state to each of the sorted runs whose resource has had another config since.
func markReplaced(runs []Run, listed map[string]bool) {
	type resource struct{ stack, name string }

	hasSuccessor := map[resource]bool{}
	for i, run := range slices.Backward(runs) {
		of := resource{stack: run.record.Stack, name: run.Resource}
		if of.stack == "" || of.name == "" || run.Action == "DELETE" {
			continue
		}

		if !run.Current && run.State != Running && (listed[run.ID] || hasSuccessor[of]) {
			runs[i].State = Replaced
		}
		hasSuccessor[of] = true
	}
}

// Choose returns the run that name stands for: by its id, its config's name or its resource's. Of several, that
// is the current one, or else the latest.
func Choose(runs []Run, name string) (Run, error) {
	var named, current []Run
	for _, run := range runs {
		if run.ID == name {
			return run, nil
		}
		if name == "" || run.Name != name && run.Resource != name {
			continue
		}

		named = append(named, run)
		if run.Current {
			current = append(current, run)
		}
	}

	switch {
	case len(named) == 0:
		return Run{}, &problem.Error{
			Err: fmt.Errorf("no deployment has the name, resource or id %.200q", name),
			Fix: "`os-collect-config deployments` lists them",
		}
	case len(current) > 1:
		return Run{}, &problem.Error{
			Err: fmt.Errorf("%d deployments are called %.200q", len(current), name),
			Fix: "give the id of one, such as " + current[0].ID + " or " + current[1].ID,
		}
	case len(current) == 1:
		return current[0], nil
	}

	return named[len(named)-1], nil
}
