package results

import (
	"errors"
	"fmt"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

var (
	// errObsolete says that Heat does not want a deployment now. Its files stay, since a rollback may bring it back.
	errObsolete  = errors.New("Heat no longer waits for it")
	errRebooting = errors.New("it runs again after the reboot that it has asked for")
)

const abandonedFix = "have it call `os-collect-config notify` after the reboot, or give its config " +
	"`options: {on_interrupt: rerun}` or `fail`"

// errorFor says why a deployment in the given standing may neither run nor be signalled, or returns nil.
func errorFor(standing deployment.Standing) error {
	switch standing {
	case deployment.Replaced:
		return fmt.Errorf("%w: a newer config has replaced it", errObsolete)
	case deployment.Withdrawn:
		return fmt.Errorf("%w: it has left the metadata", errObsolete)
	case deployment.Tied:
		return problem.New(problem.DeploymentTied,
			"another config for the same resource has the same creation_time, so it is not known which Heat waits for").
			WithFix("cancel the stack's update or let it time out, and update the stack again")
	}

	return nil
}

// explain returns what next waits for, with its fix. It returns nil if next has no code.
func (s *situation) explain(e *entry, next step) error {
	switch next.code {
	case problem.MarkersUnusable:
		return e.unreadable
	case problem.DeploymentTied:
		return errorFor(deployment.Tied)
	case problem.DeploymentQueued:
		return queuedProblem(next.behind)
	case problem.DeploymentUngrouped, problem.DeploymentUnapplied:
		return s.unappliedProblem(e)
	case problem.DeploymentRunning:
		return s.runningProblem(e)
	case problem.DeploymentRebooting:
		return s.rebootingProblem(e)
	case problem.DeploymentInterrupted:
		return s.interruptedProblem(e)
	case problem.DeploymentAbandoned:
		return problem.New(next.code,
			"its run was found cut short %s ago, and the stack waits until it signals for itself",
			s.abandonedFor(e).Round(time.Second)).WithFix(abandonedFix)
	case problem.SignalHeld:
		return heldProblem(e, next.behind)
	}

	return nil
}

// unfinishedReason says why a deployment that has been started must be looked at again, or returns "".
func (s *situation) unfinishedReason(e *entry) string {
	run, signal := s.nextRun(e), s.nextSignal(e)

	switch {
	case s.isToStart(e) && e.held != "":
		return e.held
	case signal.code != "":
		return problem.Describe(s.explain(e, signal))
	case e.hasResult() && e.attempts.err != nil:
		return "its result could not be sent: " + problem.Describe(e.attempts.err)
	case e.hasResult():
		return "its result has yet to reach Heat"
	case run.code == problem.DeploymentRebooting:
		return errRebooting.Error()
	case run.code == problem.DeploymentRunning && e.isOrphan:
		return "it is still running, although the deploy that started it is gone"
	case run.code == problem.DeploymentInterrupted, run.code == problem.DeploymentTied, e.unreadable != nil:
		return problem.Describe(s.explain(e, run))
	}

	return ""
}

func queuedProblem(active *entry) error {
	if active.State == Rebooting {
		return problem.New(problem.DeploymentQueued,
			"it is queued behind deployment %s, which has yet to run again after a reboot", active.d.Name).
			WithFix("wait: deployments run one at a time")
	}

	return problem.New(problem.DeploymentQueued, "it is queued behind deployment %s, which is still running",
		active.d.Name).
		WithFix("wait, or watch that one with `os-collect-config deployments show --follow %s`", active.d.ID)
}

func heldProblem(e, behind *entry) error {
	switch {
	case behind == nil:
		return problem.New(problem.SignalHeld, "its result waits until Heat has acted on the last signal").
			WithFix("wait a few seconds")

	case e.isShadowed() && behind == e.successor:
		return problem.New(problem.SignalHeld,
			"its result waits for that of deployment %s, since Heat would take it for that one's", behind.d.Name).
			WithFix("wait; with TEMP_URL_SIGNAL or ZAQAR_SIGNAL, an old resource has a signal of its own")

	case behind.QueuedFor > 0 && behind.isRepeated():
		return problem.New(problem.SignalHeld,
			"its result waits until that of deployment %s is out of Zaqar, where it could settle the next action",
			behind.d.Name).WithFix("wait: it is sent after at most %s", longestHold)
	}

	return problem.New(problem.SignalHeld,
		"its result waits for that of the older deployment %s, which could otherwise settle an update", behind.d.Name).
		WithFix("wait: it is sent after at most %s", longestHold)
}

func (s *situation) runningProblem(e *entry) error {
	message := "it is still running"
	if !e.Started.IsZero() {
		message = fmt.Sprintf("it has been running for %s", s.now.Sub(e.Started).Round(time.Second))
	}

	message += fmt.Sprintf(", as process %d", e.Process.PID)
	if e.isObsolete() {
		message += ", although " + errorFor(e.standing).Error()
	}

	return problem.New(problem.DeploymentRunning, "%s", message).
		WithFix("follow its logs in %s; `options: {timeout: SECONDS}` ends a script that hangs", s.Dir)
}

func (s *situation) rebootingProblem(e *entry) error {
	return problem.New(problem.DeploymentRebooting, "it has asked for reboot %d of at most %d",
		e.Reboots, s.MaxReboots).
		WithFix("wait: it runs again after the reboot, before any other deployment")
}

func (s *situation) howCutShort(e *entry) string {
	switch {
	case s.wasPowerCut(e):
		return "was cut short by a power cut, a crash or a forced reboot"
	case s.hasRebootedSince(e.Process):
		return "was cut short by a reboot"
	}

	return "was cut short"
}

func (s *situation) interruptedProblem(e *entry) error {
	interrupted := problem.New(problem.DeploymentInterrupted, "it %s", s.howCutShort(e))
	if s.onInterrupt(e) == failAfterGrace {
		return interrupted.WithFix("wait: unless it signals for itself within %s of the boot, the agent fails it",
			s.InterruptGrace)
	}

	return interrupted.WithFix("wait: the agent or the next deploy deals with it")
}

func (s *situation) abandonedFor(e *entry) time.Duration {
	noticed := e.Noticed
	if noticed.IsZero() {
		noticed.Wall = modified(e.files.record()) // the first release wrote no time, but wrote the record then
	}

	return s.now.Sub(noticed)
}

func (s *situation) unappliedProblem(e *entry) error {
	const otherwise = "if another program signals it, list %s in [deploy] ignore_groups"

	if lacksGroup(*e.d) {
		return problem.New(problem.DeploymentUngrouped, "its config has no group, so nothing runs or signals it").
			WithFix("add `group: script` to the SoftwareConfig, and update the stack; "+otherwise, e.d.Group)
	}

	if s.phases.ReportScript != "" {
		return problem.New(problem.DeploymentUnapplied,
			"it is left to %s, and TripleO's script of that name cannot signal by its transport",
			s.phases.ReportScript).
			WithFix("remove that script, so that refresh signals it; "+otherwise, e.d.Group)
	}

	return problem.New(problem.DeploymentUnapplied,
		"it is for os-apply-config, which `os-collect-config deploy` does not run, so nothing applies or signals it").
		WithFix("set `command = os-collect-config refresh`, or use `group: script`; "+otherwise, e.d.Group)
}

// undeliveredProblem gives cause the code and the fix that go with e's last attempt.
func undeliveredProblem(e *entry, cause error) error {
	undelivered := &problem.Error{Code: problem.SignalUnsent, Err: cause, Fix: e.Fix}

	switch code := problem.Code(e.ErrorCode); {
	case code == problem.SignalExpired || code == problem.SignalUnconfirmed:
		undelivered.Code = code
	case e.attempts.isRefused:
		undelivered.Code = problem.SignalRefused
	}

	if undelivered.Fix == "" {
		undelivered.Fix = "see the logs of Heat, Keystone and any proxy. The agent keeps trying, " +
			"and `os-collect-config collect --once` tries at once"
	}

	return undelivered
}

// name tells the log and the console once of a wait that will not pass soon. aspect is 0 for the run.
func (m *Manager) name(now *situation, e *entry, aspect int, next step) {
	isUnwanted := e.isObsolete() && e.hasResult()
	if isUnwanted && !e.isNamedObsolete {
		m.logObsolete(e, "is not signalled")
	}
	e.isNamedObsolete = isUnwanted

	isLong := next.code == problem.DeploymentRunning && now.now.Sub(e.Started) > longIntervals*m.Interval
	if next.code == problem.DeploymentRunning && !isLong || e.named[aspect] == next.code {
		return
	}
	e.named[aspect] = next.code

	switch next.code {
	case problem.DeploymentRunning:
		m.tell(e, "run", "is still running", now.explain(e, next))
	case problem.DeploymentTied, problem.MarkersUnusable:
		m.Log.Warn(fmt.Sprintf("deployment %s is pending: %s", e.d.Name, problem.Describe(now.explain(e, next))))
		m.tell(e, "run", "is held", now.explain(e, next))
	case problem.SignalHeld:
		m.Log.Info(fmt.Sprintf("deployment %s is pending: %v", e.d.Name, now.explain(e, next)))
	}
}

// tell says on the console what has become of e's "run" or "signal", and why. With nil, the last fault is over.
func (m *Manager) tell(e *entry, aspect, what string, why error) {
	m.Tell(logging.Notice{
		Kind:     "deployment",
		Name:     e.d.ID + " " + aspect,
		Headline: "deployment " + e.d.Name + " " + what,
		Err:      why,
	})
}

// tellOfFailure names a result that fails the stack. cause holds none of the script's output.
func (m *Manager) tellOfFailure(e *entry, cause string) {
	m.Log.Error(fmt.Sprintf("deployment %s failed with status %s: %s; see `os-collect-config deployments show %s`",
		e.d.Name, deployment.StatusOf(e.result), cause, e.d.ID))
	m.tell(e, "run", "failed", problem.New(problem.DeploymentFailed, "%s", cause).
		WithFix("read its output with `openstack stack failures list STACK`, correct it, and update the stack"))
}

func (m *Manager) logObsolete(e *entry, consequence string) {
	m.Log.Info(fmt.Sprintf("deployment %s %s, since %v", e.d.Name, consequence, errorFor(e.standing)), "id", e.d.ID)
}
