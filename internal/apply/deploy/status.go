package deploy

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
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
	Error      string `json:"error"`

	// Awaited says that Heat, as far as the guest can tell, is waiting for its signal.
	Awaited bool `json:"-"`
	// Problem, if not nil, is what its owner should know. Stuck says that it will not pass by itself.
	Problem error `json:"-"`
	Stuck   bool  `json:"-"`
	// Warnings are about its options.
	Warnings []error `json:"-"`
	// LeftTo is the installed script that should signal it, and has left no mark of having done so.
	LeftTo string `json:"-"`
}

// Statuses returns the state of each deployment in list. It changes nothing.
func (r *Runner) Statuses(list []deployment.Deployment) []Status {
	s := newStore(r.Settings)
	_ = s.load() // each deployment's own files fail in the same way
	ranking, _ := s.rank(list)

	statuses := []Status{}
	for _, d := range list {
		kept, err := r.read(s, d)
		status := Status{ID: d.ID, Name: d.Name, Group: d.Group, StatusCode: kept.Status, Error: kept.Error}
		status.State = r.stateOf(d, kept, ranking.Standing(d))

		switch status.State {
		case Signalled, Foreign, Replaced:
		case Ignored:
			status.Awaited = r.isUnapplied(d, ranking, s)
			if r.isLeftToOthers(d, ranking, s) {
				status.LeftTo = r.Phases.ReportScript
			}
		default:
			status.Awaited = signal.TargetOf(d).Wanted() && ranking.Standing(d) != deployment.Replaced && !kept.Settled
			isUnfinished := status.State == Running || status.State == Rebooting
			status.Awaited = status.Awaited && (isUnfinished || !s.files(d.ID).wasNotified())
		}

		if status.State != Replaced && status.State != Foreign && d.Value.Get("options").IsSet() {
			status.Warnings = hook.UnknownOptions(r.FindHook(d))
		}

		if err != nil {
			status.Error = err.Error()
			status.Problem = err
			status.Stuck = status.Awaited
		} else {
			r.explain(&status, d, kept)
		}

		statuses = append(statuses, status)
	}

	return statuses
}

// HasUnfinished reports whether Heat waits for a result that is on disk, or a deployment is between two
// boots. Nothing else may call deploy again: the first release gave up on a refused result, and a deploy
// that someone starts by hand leaves no word for the agent.
func (r *Runner) HasUnfinished(list []deployment.Deployment) bool {
	return slices.ContainsFunc(r.Statuses(list), func(s Status) bool {
		return s.State == Rebooting || s.Awaited && (s.State == Refused || s.State == Unsent)
	})
}

func (r *Runner) stateOf(d deployment.Deployment, kept record, standing deployment.Standing) string {
	if kept.State == Signalled || kept.State == Foreign || kept.State == Running {
		return kept.State
	}

	followsPhases := r.followsPhases(d)
	if kept.State == Pending {
		d, _ = r.FindHook(d) // a component is in the group of its tool
	}

	switch {
	case standing == deployment.Replaced:
		return Replaced
	case kept.State == Pending && !followsPhases && (r.ignores(d.Group) || d.Value.Kind() != jsondoc.Object):
		return Ignored
	case standing == deployment.Tied:
		return Tied
	}

	return kept.State
}

// explain sets the Problem of status, if it has one.
func (r *Runner) explain(status *Status, d deployment.Deployment, kept record) {
	if status.State == Running {
		status.Problem = r.runningProblem(kept)
	}
	if status.State == Rebooting {
		status.Problem = r.rebootingProblem(kept)
	}
	if !status.Awaited {
		return
	}

	switch status.State {
	case Ignored:
		status.Problem = r.unappliedProblem(d)
		status.Stuck = r.Alone

	case Tied:
		status.Problem = tieProblem()
		status.Stuck = true

	case Unsent, Refused:
		// With no error, the first attempt is still under way.
		if kept.Error != "" {
			status.Problem = undeliveredProblem(kept, errors.New("its result has not reached Heat: "+kept.Error))
			status.Stuck = true
		}

	case Abandoned:
		age := r.abandonedFor(d, kept)
		status.Problem = abandonedProblem(age)
		status.Stuck = age < abandonedTerm

	case Interrupted:
		status.Problem = r.interruptedProblem(d, kept)
	}
}

func (r *Runner) runningProblem(kept record) error {
	message := "it is still running"
	if !kept.Started.IsZero() {
		message = fmt.Sprintf("it has been running for %s", r.Now().Sub(kept.Started).Round(time.Second))
	}

	return problem.New(problem.DeploymentRunning, "%s, as process %d", message, kept.Process.PID).
		WithFix("follow its logs in %s; `options: {timeout: SECONDS}` ends a script that hangs", r.Dir)
}

// undeliveredProblem gives cause the code and the fix that go with the record.
func undeliveredProblem(kept record, cause error) error {
	undelivered := &problem.Error{Code: problem.SignalUnsent, Err: cause, Fix: kept.Fix}

	switch {
	case kept.ErrorCode == string(problem.SignalExpired):
		undelivered.Code = problem.SignalExpired
	case kept.State == Refused:
		undelivered.Code = problem.SignalRefused
	}

	if undelivered.Fix == "" {
		undelivered.Fix = "see the logs of Heat, Keystone and any proxy. The agent keeps trying, " +
			"and `os-collect-config collect --once` tries at once"
	}

	return undelivered
}

func (r *Runner) abandonedFor(d deployment.Deployment, kept record) time.Duration {
	if !kept.Noticed.IsZero() {
		return r.Now().Sub(kept.Noticed)
	}

	// The first release wrote no time, but it wrote the record at that time.
	info, err := os.Stat(files{dir: r.Dir, id: d.ID}.record())
	if err != nil {
		return 0
	}

	return r.Now().Wall.Sub(info.ModTime())
}

const abandonedFix = "have it call `os-collect-config notify` after the reboot, or give its config " +
	"`options: {on_interrupt: rerun}` or `fail`"

func abandonedProblem(age time.Duration) error {
	return problem.New(problem.DeploymentAbandoned,
		"its run was found cut short %s ago, and the stack waits until it signals for itself", age.Round(time.Second)).
		WithFix(abandonedFix)
}

func (r *Runner) interruptedProblem(d deployment.Deployment, kept record) error {
	interrupted := problem.New(problem.DeploymentInterrupted, "it %s", howCutShort(kept))

	if choice, _ := r.onInterrupt(d, kept); choice == failAfterGrace {
		return interrupted.WithFix("wait: unless it signals for itself within %s of the boot, the agent fails it",
			r.InterruptGrace)
	}

	return interrupted.WithFix("wait: the next deploy deals with it")
}
