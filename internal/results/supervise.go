package results

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

const (
	// StopGrace is how long a run that Heat no longer waits for has between SIGTERM and SIGKILL. It may be in the
	// middle of a package manager's work.
	StopGrace = 10 * time.Minute
	// timeoutGrace is the same for a run that has passed its timeout.
	timeoutGrace = 5 * time.Second
	// rebootHeadStart is how long a reboot waits for the results of earlier deployments to go out.
	rebootHeadStart = 5 * time.Second
)

// ErrNoRebootCommand is in the chain of an error from Machine.Reboot that asking again will not mend.
var ErrNoRebootCommand = errors.New("it cannot be run")

// supervise takes a step for a run that no deploy is attending to, or that must end.
func (m *Manager) supervise(now *situation, e *entry, next action) {
	if m.isStopping {
		return
	}

	switch next {
	case doTimeOut:
		m.terminate(e, timeoutGrace, deployment.TimedOut(e.Timeout, "", ""))
	case doAskList:
		m.askIfWithdrawn(now, e)
	case doStop:
		m.stopRun(e)
	default:
		// A shutdown ends scripts too, and a reboot must not take the place of a power-off.
		if m.staysUp() {
			m.resume(now, e, next)
		}
	}
}

func (m *Manager) resume(now *situation, e *entry, next action) {
	if option := e.option("on_interrupt"); e.State == Interrupted && option != "" && !isInterruptChoice(option) {
		m.Log.Warn(fmt.Sprintf("deployment %s: on_interrupt is not fail, rerun or wait, and is ignored", e.d.Name))
	}
	how := now.howCutShort(e)

	switch next {
	case doRerun:
		m.Log.Warn(fmt.Sprintf("deployment %s %s, and is run again", e.d.Name, how))
		if m.unmark(e) != nil {
			m.wakeAfter(m.Interval)
		}

	case doAbandon:
		m.Log.Warn(fmt.Sprintf("deployment %s %s; nothing is sent, ", e.d.Name, how) +
			"so the stack waits until the deployment signals for itself")
		m.tell(e, "run", "is abandoned", problem.New(problem.DeploymentAbandoned,
			"it %s, and the stack waits until it signals for itself", how).WithFix(abandonedFix))
		e.State = Abandoned
		m.noteNoticed(e)

	case doStartGrace:
		m.Log.Warn(fmt.Sprintf("deployment %s %s; it has %s to signal for itself", e.d.Name, how, m.InterruptGrace))
		m.tell(e, "run", "is interrupted", now.interruptedProblem(e))
		m.noteNoticed(e)

	case doFailInterrupted:
		if now.onInterrupt(e) == failAfterGrace {
			how += fmt.Sprintf(", and did not signal for itself within %s", m.InterruptGrace)
		}
		m.fail(e, deployment.Fail(deployment.StatusFailed,
			"it %s: interrupted before it gave a result; its output so far is in %s", how, e.files.log("*")))

	case doReboot:
		m.reboot(now, e)
	case doFailReboot:
		m.failReboot(e, e.rebootFailure())
	}
}

func (m *Manager) noteNoticed(e *entry) {
	e.Noticed = m.Machine.Now()
	m.again = true
	_ = m.save(e, unsavedRecord)
}

// unmark removes e's marker, so that it runs again even after a crash.
func (m *Manager) unmark(e *entry) error {
	if err := durable.Remove(e.files.marker()); err != nil {
		return m.unusable(err)
	}
	m.reset(e)

	return nil
}

// reset makes e pending. A result that Heat has yet to get gives way to that of the new run.
func (m *Manager) reset(e *entry) {
	e.record = e.forRerun()
	e.dropResult()
	e.unsaved &= unsavedNotified
	e.run = supervision{}
	e.offered = false

	m.isBackupStale = true
	m.again = true
}

// askIfWithdrawn asks Heat's API whether a running config has gone. Its own login goes with it, so that of a
// deployment which waits behind it is used.
func (m *Manager) askIfWithdrawn(now *situation, e *entry) {
	if m.isListing {
		return
	}

	asker := e
	hasLogin := func(other *entry) bool { return !other.isObsolete() && other.target().Login.AuthURL != "" }
	if i := slices.IndexFunc(m.entries, hasLogin); i >= 0 {
		asker = m.entries[i]
	}

	e.run.listAskedAt = now.clock
	m.requestTrueList(asker, func() {
		e.run.isWithdrawn = m.trueList.covers(e) && !deployment.Rank(m.trueList.deployments, nil).Lists(e.d.ID)
	})
}

// stopRun ends a run that Heat no longer waits for, and that holds up another.
func (m *Manager) stopRun(e *entry) {
	e.run.stopReason = fmt.Sprintf("it was ended, since it held up another deployment and %v", errorFor(e.standing))
	m.Log.Warn(fmt.Sprintf("deployment %s gets SIGTERM, and SIGKILL in %s: %s", e.d.Name, StopGrace,
		errorFor(e.standing)))

	if e.isOrphan {
		m.terminate(e, StopGrace, deployment.Fail(deployment.StatusStopped, "%s", e.run.stopReason))
	}
}

// terminate ends a script that has outlived its deploy, and then fails it.
func (m *Manager) terminate(e *entry, grace time.Duration, failure *deployment.Failure) {
	machine, script := m.Machine, e.Process
	e.run.busy = true

	m.inBackground(func() func() {
		err := machine.Terminate(m.ctx, script, grace)

		return func() {
			e.run.busy = false
			if err == nil {
				m.failWithLogs(e, failure)
			}
		}
	})
}

// askReboot answers a run that has ended with its reboot_code.
func (m *Manager) askReboot(e *entry, result jsondoc.Value) {
	before := e.record
	now := m.Machine.Now()
	e.setVerdict(*e.d, result)

	switch {
	case e.Reboots >= m.MaxReboots:
		m.failReboot(e, fmt.Sprintf("it has had %d reboots, which is the limit ([deploy] max_reboots)", e.Reboots))

		return

	case now.Boot == "":
		m.failReboot(e, "without /proc the agent could not tell that the machine has rebooted")

		return
	}

	// The script itself may have begun a shutdown, which must not become a reboot.
	m.machine.stopping.at = time.Time{}

	e.State = Rebooting
	e.Ended = now
	e.Reboots++
	e.keepOutput(result)

	if err := m.save(e, unsavedRecord); err != nil {
		e.Reboots = before.Reboots
		m.failReboot(e, fmt.Sprintf("that cannot be recorded, so it would not run again: %v", err))
	} else if e.isObsolete() {
		m.logObsolete(e, "has asked for a reboot and gets none")
	}
}

func (m *Manager) reboot(now *situation, e *entry) {
	if left := rebootHeadStart - now.now.Sub(e.Ended); left > 0 && m.waiting.hasFirstAttempts {
		m.wakeAfter(left)

		return
	}

	if e.run.firstRebootAsk.IsZero() {
		e.run.firstRebootAsk = now.clock
		m.Log.Warn(fmt.Sprintf("deployment %s has exited with its reboot_code, so the machine is rebooted", e.d.Name),
			"reboot", e.Reboots, "limit", m.MaxReboots)
		m.tell(e, "run", "reboots the machine", now.rebootingProblem(e))
	}

	machine := m.Machine
	e.run.lastRebootAsk = now.clock
	e.run.busy = true

	m.inBackground(func() func() {
		err := machine.Reboot(m.ctx)

		return func() {
			if err != nil && e.run.rebootErr == nil {
				m.Log.Warn(fmt.Sprintf("deployment %s: [deploy] reboot_command failed: %v", e.d.Name, err))
			}
			e.run.busy = false
			e.run.rebootErr = err

			// The very shutdown may have ended the command, so the system is asked afresh.
			m.machine.stopping.at = time.Time{}
			if err == nil {
				e.RebootOrdered = m.Machine.Now()
				_ = m.save(e, unsavedRecord) // if the shutdown ends us before this is written, it is not needed
			}
		}
	})
}

func (e *entry) rebootFailure() string {
	if e.run.rebootErr != nil {
		return fmt.Sprintf("[deploy] reboot_command failed: %v", e.run.rebootErr)
	}

	return fmt.Sprintf("the machine is still up %s after [deploy] reboot_command", rebootTimeout)
}

// failReboot fails e with the status and the output of the run that asked for a reboot.
func (m *Manager) failReboot(e *entry, why string) {
	status, _ := strconv.Atoi(e.Status) // it is the reboot_code

	m.failWithLogs(e, deployment.Fail(max(status, deployment.StatusFailed), "it asked for a reboot, but %s", why))
}

// failWithLogs fails e with its output so far.
func (m *Manager) failWithLogs(e *entry, failure *deployment.Failure) {
	failure.Stdout = m.Hooks.ReadLog(e.files.log("stdout"))
	failure.Stderr = m.Hooks.ReadLog(e.files.log("stderr"))

	m.fail(e, failure)
}

func (m *Manager) fail(e *entry, failure *deployment.Failure) {
	m.accept(e, deployment.ForHeat(failure.Result(), *e.d), failure.Reason)
}

// noteShutdown records that the system is stopping under a run. The SIGTERM that its deploy gets at the end of the
// shutdown may come too late for anything to be written.
func (m *Manager) noteShutdown() {
	m.mu.Lock()
	machine := m.Machine
	isRunning := func(e *entry) bool { return e.State == Running }
	at := slices.IndexFunc(m.entries, isRunning)
	m.mu.Unlock()

	if at < 0 || machine.Stopping(context.Background()) == "" {
		return
	}

	m.change(func() {
		if at := slices.IndexFunc(m.entries, isRunning); at >= 0 {
			m.entries[at].Orderly = true
			_ = m.save(m.entries[at], unsavedRecord)
		}
	})
}
