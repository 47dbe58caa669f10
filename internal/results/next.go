package results

import (
	"errors"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

const (
	// rebootTimeout is how long a machine may stay up, with no sign of stopping, once it was asked to reboot.
	rebootTimeout = 15 * time.Minute
	// rebootRetry is how often a reboot that is refused is asked for again.
	rebootRetry = 30 * time.Second
)

// The choices of on_interrupt, and what a power cut gets without one.
const (
	failAtOnce     = "fail"
	runAgain       = "rerun"
	waitForSignal  = "wait"
	failAfterGrace = "grace"
)

// An action is what the Manager does next for a deployment.
type action int

const (
	doNothing action = iota

	// These are about the run.
	doStart
	doTimeOut
	doAskList
	doStop
	doRerun
	doAbandon
	doStartGrace
	doFailInterrupted
	doReboot
	doFailReboot

	// These are about the signal.
	doSend
	doDiscard
	doWithdraw
)

// A step is what is next for a deployment's run, or for its signal.
type step struct {
	action action
	// code names what the deployment waits for, if anything, and behind is the deployment that it waits for.
	code   problem.Code
	behind *entry
	// after, if not 0, is how long it is until the step changes by itself.
	after time.Duration
}

// nextRun returns what is next for e's run.
func (s *situation) nextRun(e *entry) step {
	switch {
	case e.State == Running:
		return s.nextWhileRunning(e)
	case e.isObsolete():
		return step{}
	case e.unreadable != nil:
		return step{code: problem.MarkersUnusable}
	case s.isToStart(e):
		return s.nextBeforeStart(e)
	case e.State == Pending && e.kind == data:
		return s.nextIfUnreported(e)
	case e.standing == deployment.Tied:
		return step{}
	case e.State == Rebooting:
		return s.nextBeforeReboot(e)
	case e.wasNotified || e.notified.IsSet():
		return step{}
	case e.State == Interrupted:
		return s.nextAfterInterrupt(e)
	case e.State == Abandoned && e.isAwaited():
		return step{code: problem.DeploymentAbandoned}
	}

	return step{}
}

func (s *situation) nextBeforeStart(e *entry) step {
	switch {
	case e.standing == deployment.Tied:
		return step{code: problem.DeploymentTied}

	// The phases may run beside a script that has outlived its deploy.
	case s.active != nil && s.active != e && (e.kind == hooked || !s.active.isOrphan):
		return step{code: problem.DeploymentQueued, behind: s.active}
	}

	return step{action: doStart}
}

// nextIfUnreported names data that Heat waits for, and that nothing of ours will signal.
func (s *situation) nextIfUnreported(e *entry) step {
	// TripleO's script can signal only to a URL.
	isLeftToScript := s.phases.ReportScript != "" && e.target().URL != ""

	switch {
	case !e.isAwaited() || e.notified.IsSet():
		return step{}
	case lacksGroup(*e.d):
		return step{code: problem.DeploymentUngrouped}
	case isLeftToScript:
		return step{}
	}

	return step{code: problem.DeploymentUnapplied}
}

func (s *situation) nextWhileRunning(e *entry) step {
	running := step{code: problem.DeploymentRunning}
	if e.run.busy || e.run.stopReason != "" && !e.isOrphan {
		return running
	}

	switch {
	case e.isOrphan && e.Timeout > 0 && s.now.Sub(e.Started) >= e.Timeout:
		running.action = doTimeOut

	case !e.isObsolete() || !s.hasQueue || e.run.obsoletePolls < 2 || mayFinish(e):

	// A list that lags may lack a config that Heat has, but cannot have one that Heat has yet to make.
	case e.standing == deployment.Replaced || !s.listLags || e.run.isWithdrawn:
		running.action = doStop

	case s.clock.Sub(e.run.listAskedAt) >= longestPause*s.Interval:
		running.action = doAskList
	}

	return running
}

// mayFinish reports whether a run is left to finish although Heat no longer waits for it.
func mayFinish(e *entry) bool {
	if e.option("on_replace") == "wait" {
		return true
	}

	return e.successor != nil && (e.successor.option("on_replace") == "wait" || e.d.IsSameWork(*e.successor.d))
}

func (s *situation) nextAfterInterrupt(e *entry) step {
	next := step{code: problem.DeploymentInterrupted, action: doFailInterrupted}

	switch choice := s.onInterrupt(e); {
	case choice == runAgain:
		next.action = doRerun
	case choice == waitForSignal:
		next.action = doAbandon
	case choice == failAtOnce || !e.isAwaited():

	// Each boot gives the script the whole time, since it may reboot more than once.
	case !isSameBoot(e.Noticed, s.now):
		next.action = doStartGrace
	case s.now.Sub(e.Noticed) < s.InterruptGrace:
		next.action = doNothing
		next.after = s.InterruptGrace - s.now.Sub(e.Noticed)
	}

	return next
}

// onInterrupt returns what to do about a run that was cut short.
func (s *situation) onInterrupt(e *entry) string {
	switch option := e.option("on_interrupt"); {
	case isInterruptChoice(option):
		return option
	case s.OnInterrupt != "":
		return s.OnInterrupt
	case !s.hasRebootedSince(e.Process):
		return failAtOnce
	case s.wasPowerCut(e):
		return failAfterGrace
	}

	// Scripts reboot on purpose, and signal afterwards.
	return waitForSignal
}

func isInterruptChoice(option string) bool {
	return option == failAtOnce || option == runAgain || option == waitForSignal
}

func (s *situation) hasRebootedSince(id process.ID) bool {
	return id.Boot != "" && s.now.Boot != "" && id.Boot != s.now.Boot
}

// wasPowerCut reports whether the machine stopped with no warning. The first release did not record
// whether it had one.
func (s *situation) wasPowerCut(e *entry) bool {
	return s.hasRebootedSince(e.Process) && !e.Orderly && !e.Started.IsZero()
}

func (s *situation) nextBeforeReboot(e *entry) step {
	next := step{code: problem.DeploymentRebooting}
	isOrdered := isSameBoot(e.RebootOrdered, s.now)

	left := rebootTimeout
	if isOrdered {
		left -= s.now.Sub(e.RebootOrdered)
	} else if !e.run.firstRebootAsk.IsZero() {
		left -= s.clock.Sub(e.run.firstRebootAsk)
	}

	switch sinceAsk := s.clock.Sub(e.run.lastRebootAsk); {
	case e.run.busy:
	case left <= 0 || errors.Is(e.run.rebootErr, ErrNoRebootCommand):
		next.action = doFailReboot
	case isOrdered:
		next.after = left
	case sinceAsk < rebootRetry:
		next.after = min(left, rebootRetry-sinceAsk)
	default:
		next.action = doReboot
	}

	return next
}

func isSameBoot(then, now process.Moment) bool { return !then.IsZero() && then.Boot == now.Boot }
