package results

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A Run is one config and what became of it. Its JSON is the output of `deployments --json`.
type Run struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Resource string `json:"resource"`
	// DeploymentGroup names the SoftwareDeploymentGroup that has it as the member Resource, or is "".
	DeploymentGroup string `json:"deployment_group"`
	Group           string `json:"group"`
	Action          string `json:"action"`
	State           string `json:"state"`
	// Current says that Heat lists it, and no newer config for its resource.
	Current bool `json:"current"`
	// Started and Duration, which is in seconds, are nil where they are not known.
	Started  *time.Time `json:"started"`
	Duration *float64   `json:"duration"`
	// StatusCode is the result's deploy_status_code, or "" if there is none.
	StatusCode string `json:"status_code"`
	// Failed and Behind are those of a Status.
	Failed bool   `json:"failed"`
	Behind string `json:"behind"`

	entry *entry
	stack string
}

// IsSettled reports whether Heat has taken a result of this config, so that it takes no other.
func (r Run) IsSettled() bool { return r.entry.isAnswered() && r.entry.State != Foreign }

// History returns the deployments in the list and all that have left files, oldest first.
func (v *View) History() ([]Run, error) {
	ids, markersErr := idsIn(v.Dir, markerSuffix)
	records, recordsErr := idsIn(v.StateDir(), recordSuffix)
	if err := cmp.Or(markersErr, recordsErr); err != nil {
		return nil, problem.New(problem.MarkersUnusable, "the deployments cannot be read: %w", err).
			WithFix("run it as root")
	}
	maps.Copy(ids, records)

	runs := []Run{}
	listed := map[string]bool{}
	for _, d := range v.list {
		if !listed[d.ID] {
			listed[d.ID] = true
			runs = append(runs, v.runOf(v.byID[d.ID]))
		}
	}

	for _, id := range slices.Sorted(maps.Keys(ids)) {
		if listed[id] {
			continue
		}

		e := v.newEntry(new(v.files(id).readMarker()))
		if v.read(e); e.State != Pending {
			runs = append(runs, v.runOf(e))
		}
	}

	slices.SortStableFunc(runs, byStart)
	markReplaced(runs, listed)

	return runs, nil
}

func (v *View) runOf(e *entry) Run {
	// The marker goes when the config does. The first release and heat-agents wrote no label.
	label := e.label
	if e.d.Value.IsSet() {
		label = labelOf(*e.d)
	}

	status := v.statusOf(e)
	run := Run{
		ID:              e.d.ID,
		Name:            cmp.Or(label.Name, e.d.ID),
		Resource:        label.Resource,
		DeploymentGroup: label.deploymentGroup(),
		Group:           label.Group,
		Action:          label.Action,
		State:           status.State,
		Current:         !e.isObsolete(),
		StatusCode:      status.StatusCode,
		Failed:          status.Failed,
		Behind:          status.Behind,
		entry:           e,
		stack:           label.Stack,
	}
	if e.State == Pending {
		return run
	}

	if result, err := readDocument(e.files.result()); run.StatusCode == "" && err == nil {
		run.StatusCode = deployment.StatusOf(result)
		run.Failed = deployment.HasFailed(*e.d, result)
	}
	v.addTimes(&run, e)

	return run
}

// addTimes goes by the times of the files where the record has none.
func (v *View) addTimes(run *Run, e *entry) {
	started := e.Started
	if started.IsZero() {
		started.Wall = modified(e.files.marker())
	}
	if started.IsZero() {
		return
	}
	run.Started = &started.Wall

	ended := e.Ended
	switch {
	case e.State == Running:
		ended = v.now.now
	case ended.IsZero() && e.Noticed.IsZero():
		ended.Wall = modified(e.files.result())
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
		of := resource{stack: run.stack, name: run.Resource}
		if of.stack == "" || of.name == "" || run.Action == "DELETE" {
			continue
		}

		if !run.Current && run.State != Running && (listed[run.ID] || hasSuccessor[of]) {
			runs[i].State = Replaced
		}
		hasSuccessor[of] = true
	}
}

// isCalled takes each name that a deployment group may have, since its stack's name does not show where that starts.
func (r Run) isCalled(name string) bool {
	isGroup := r.DeploymentGroup != "" && strings.HasSuffix(nestedPath(r.stack), "-"+name)

	return r.Name == name || r.Resource == name || isGroup
}

// Find returns the run that name stands for: by its id, or the name of its config, its resource or its deployment
// group. Of several, that is the current one, or else the latest.
func (v *View) Find(name string) (Run, error) {
	runs, err := v.History()
	if err != nil {
		return Run{}, err
	}

	var named, current []Run
	for _, run := range runs {
		if run.ID == name {
			return run, nil
		}
		if name == "" || !run.isCalled(name) {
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

// CheckRerun returns why run cannot be run again, or nil.
func CheckRerun(run Run) error {
	refuse := func(why, fix string) error {
		return &problem.Error{Err: fmt.Errorf("deployment %s is not run again: %s", run.Name, why), Fix: fix}
	}

	switch {
	case run.State == Replaced:
		return refuse("a newer config has replaced it",
			"name the resource, "+cmp.Or(run.DeploymentGroup, run.Resource)+", to run its current one")
	case !run.Current:
		return refuse("Heat no longer lists it", "put it back with a stack update")
	case run.State == Tied:
		return errorFor(deployment.Tied)
	case run.State == Running || run.State == Rebooting:
		return refuse("it is still "+run.State, "watch it with `os-collect-config deployments show --follow`")
	case run.entry.kind == data:
		return refuse("it is data for the phases", "run them with `os-collect-config collect --once --force`")
	case run.entry.kind == other:
		return refuse("its group is left to another program", "take it out of [deploy] ignore_groups")
	}

	return nil
}
