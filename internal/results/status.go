package results

import (
	"errors"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// abandonedTerm is how long an abandoned run counts as holding up its stack. By then Heat's default
// timeout has passed, or the script has signalled in a way that we cannot see.
const abandonedTerm = time.Hour

// A Status is one deployment's state. Its JSON is part of the output of `status --json`.
type Status struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Group string `json:"group"`
	State string `json:"state"`
	// StatusCode is the result's deploy_status_code, or "" if it is not known.
	StatusCode string `json:"status_code"`
	// Failed says that Heat takes the result for a failure, which an error output makes it whatever the status.
	Failed bool   `json:"failed"`
	Error  string `json:"error"`
	// Behind names the deployment that it or its result waits for, or is "".
	Behind string `json:"behind"`

	// Awaited says that Heat, as far as the guest can tell, is waiting for its signal.
	Awaited bool `json:"-"`
	// Problem, if not nil, is what its owner should know. Stuck says that it will not pass by itself.
	Problem error `json:"-"`
	Stuck   bool  `json:"-"`
	// LeftTo is the installed script that should signal it, and has left no mark of having done so.
	LeftTo string `json:"-"`
	// IsData says that the phases apply it, and HasScripts that one of the image's own may signal it unseen.
	IsData, HasScripts bool `json:"-"`
}

// A View is the state of the deployments as the disk has it. It changes nothing, and needs no host.
type View struct {
	store
	list []deployment.Deployment
	now  *situation
	// err says why the folder of markers cannot be read.
	err error
}

// NewView reads the state of the deployments in list.
func NewView(opts Options, list List) *View {
	v := &View{store: store{Options: opts}, list: list.Deployments}
	v.err = v.open()            // each deployment's own files fail in the same way
	v.relist(v.list, v.list...) // as a caller's, each has an entry
	v.findRuns()
	v.now = v.situation(true)

	return v
}

// Statuses returns the state of each deployment in the list.
func (v *View) Statuses() []Status {
	statuses := []Status{}
	for _, d := range v.list {
		statuses = append(statuses, v.statusOf(v.byID[d.ID]))
	}

	return statuses
}

func (v *View) statusOf(e *entry) Status {
	status := Status{
		ID:         e.d.ID,
		Name:       e.d.Name,
		Group:      e.d.Group,
		State:      v.stateOf(e),
		StatusCode: e.Status,
		Failed:     e.hasFailed() && e.State != Rebooting,
		Error:      e.Error,
		IsData:     e.kind == data,
		HasScripts: v.phases.HasScripts,
		Awaited:    e.isAwaited() && (e.kind != other || e.hasResult()),
	}

	next := v.now.nextSignal(e)
	if next.code == "" {
		next = v.now.nextRun(e)
	}
	if e.kind == data && e.State == Pending && lacksGroup(*e.d) && status.Awaited && !e.hasResult() {
		next = step{code: problem.DeploymentUngrouped}
	}

	status.Problem = v.now.explain(e, next)
	if next.behind != nil {
		status.Behind = next.behind.d.Name
	}

	switch next.code {
	case problem.MarkersUnusable:
		status.Error = e.unreadable.Error()
		status.Stuck = status.Awaited
	case problem.DeploymentTied, problem.DeploymentUnapplied:
		status.Stuck = status.Awaited
	case problem.DeploymentUngrouped:
		status.Stuck = !v.phases.HasScripts
	case problem.DeploymentAbandoned:
		status.Stuck = v.now.abandonedFor(e) < abandonedTerm
	}

	// With no error, the first attempt is still under way.
	if e.hasResult() && status.Awaited && e.Error != "" {
		status.Problem = undeliveredProblem(e, errors.New("its result has not reached Heat: "+e.Error))
		status.Stuck = true
	}

	if status.State == Ignored && status.Awaited && status.Problem == nil {
		status.Awaited = false
		status.LeftTo = v.phases.ReportScript
	}

	return status
}

func (v *View) stateOf(e *entry) string {
	switch {
	case e.State == Running || e.State == Signalled || e.State == Foreign && !e.notified.IsSet():
		return e.State
	case e.standing == deployment.Replaced:
		return Replaced
	case e.State == Rebooting && e.standing != deployment.Tied:
		return Rebooting
	case e.notified.IsSet():
		return Unsent
	case e.wasNotified && (e.State != Pending || v.now.isReported(e)):
		return Signalled
	case e.State == Pending && e.kind != hooked && !v.now.isReported(e):
		return Ignored
	case e.standing == deployment.Tied:
		return Tied
	}

	return e.State
}
