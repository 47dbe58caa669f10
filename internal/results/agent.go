package results

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// A commandRun is what the Manager knows of the agent's command.
type commandRun struct {
	isRunning bool
	// ending is the worst of those of the callers that it has started.
	ending Ending
	// ready says why the command must run although the metadata has not changed, or is "".
	ready string
	// owesPhases says that refresh was held before it ran the phases.
	owesPhases bool
	// isListNew says that the files of old deployments have yet to be looked for.
	isListNew bool
}

// waiting is what one update has found to be unfinished.
type waiting struct {
	// reason is about the first such deployment, and before is the reason of the update before.
	reason, before string
	// startable is the first deployment that the command has yet to be offered.
	startable *entry
	// hasFirstAttempts says that a result has yet to be tried, and is not held.
	hasFirstAttempts bool
	// isBusy says that something will be done within moments, which a one-shot run waits for.
	isBusy bool
}

func (w *waiting) note(e *entry, reason string) {
	if w.reason == "" {
		w.reason = "deployment " + e.d.Name + ": " + reason
	}
}

// noteWaiting adds a deployment's next step to what is unfinished.
func (m *Manager) noteWaiting(now *situation, e *entry, next step) {
	w := &m.waiting
	isSending := next.action == doSend || e.attempts.busy
	isBrief := e.QueuedFor > 0 && (e.QueuedFor < queueTime || now.precedes(e, now.newestHeld))

	switch {
	case isSending && e.hasResult():
		w.hasFirstAttempts = w.hasFirstAttempts || e.attempts.count == 0
		w.isBusy = w.isBusy || e.attempts.count == 0 || e.attempts.isUrgent
		w.note(e, "its result has yet to reach Heat")

	case isBrief && !e.hasResult():
		w.isBusy = w.isBusy || e.attempts.count == 0
		w.note(e, "its result may have to be withdrawn from its queue")

	case next.code == problem.SignalHeld:
		w.isBusy = w.isBusy || next.behind == nil && (e.attempts.count == 0 || e.attempts.isUrgent)
		w.note(e, now.explain(e, next).Error())

	case next.code == problem.DeploymentRebooting:
		w.isBusy = w.isBusy || e.RebootOrdered.IsZero() && m.machine.stopping.value == ""
		w.note(e, errRebooting.Error())

	case next.code == problem.DeploymentInterrupted, next.code == problem.DeploymentRunning && e.isOrphan:
		w.isBusy = w.isBusy || e.run.busy || next.action != doNothing && m.machine.stopping.value == ""
		w.note(e, now.explain(e, next).Error())

	case next.code == problem.DeploymentRunning:
		w.note(e, "it is running")

	case next.code == problem.DeploymentTied, next.code == problem.MarkersUnusable:
		w.note(e, now.explain(e, next).Error())
	}
}

// noteStartable notes a deployment that the command would start if it ran.
func (m *Manager) noteStartable(e *entry) {
	// Nobody may want the phases' result, and they have then nothing new to apply.
	isWanted := e.kind == hooked || e.target().Wanted()
	first := m.waiting.startable

	if m.isUsed && isWanted && !e.offered && (first == nil || first.lacksHook) {
		m.waiting.startable = e
	}
}

// tellAgent says what an update means for the agent's command and its polls.
func (m *Manager) tellAgent(now *situation) {
	m.command.ready = ""
	hasWork := m.waiting.startable != nil || m.command.owesPhases && now.active == nil
	if hasWork && m.Agent != nil && m.Agent.Command != "" {
		m.offerToCommand()
	}

	m.updateBackup()
	if !m.isService() {
		return
	}

	if m.hasSignalled && !m.waiting.hasFirstAttempts && !m.isInBurst(now) {
		m.hasSignalled = false
		m.Agent.Signalled()
	}
	if m.command.ready != "" && !m.command.isRunning {
		m.Agent.RequestRun()
	}
	if m.waiting.reason != m.waiting.before {
		m.Agent.Changed()
	}
}

// offerToCommand has the command run for a deployment that is ready, unless something holds it.
func (m *Manager) offerToCommand() {
	e := m.waiting.startable
	hold := m.holdForStop(nil)

	if e != nil && hold == "" && m.isService() {
		// A look that is under way keeps the last answer, but there is none before the first.
		cloudInit := &m.machine.cloudInit
		interval := min(watchInterval, m.Interval)
		if refresh(m, cloudInit, interval, m.Machine.CloudInit) && cloudInit.value.Running {
			m.wakeAt(cloudInit.at.Add(interval))
		}
		if cloudInit.at.IsZero() {
			m.waiting.note(e, "it is ready to start")

			return
		}

		hold = m.holdForCloudInit(e, true)
	}

	switch {
	case e == nil && hold == "":
		m.command.ready = "the phases have yet to run"
		m.waiting.reason = cmp.Or(m.waiting.reason, m.command.ready)
	case e == nil:
		m.waiting.reason = cmp.Or(m.waiting.reason, "the phases are held: "+hold)
	case hold == "":
		m.command.ready = "deployment " + e.d.Name + " is ready to start"
		m.waiting.note(e, "it is ready to start")
	default:
		m.waiting.note(e, hold)
	}
}

func (m *Manager) isService() bool { return m.Agent != nil && m.Poll == nil }

// hasWorker reports whether a caller may still start deployments.
func (m *Manager) hasWorker() bool {
	for _, s := range m.sessions {
		if !s.isClosing {
			return true
		}
	}

	return false
}

// isAttended reports whether a deployment that has been offered to the command may still be started.
func (m *Manager) isAttended() bool {
	return m.hasWorker() || m.command.isRunning && len(m.sessions) == 0
}

// isInBurst reports whether more results are about to come.
func (m *Manager) isInBurst(now *situation) bool {
	return m.hasWorker() && (now.hasQueue || now.active != nil)
}

// Ready says why the agent's command must run although the metadata has not changed, or returns "".
func (m *Manager) Ready() string {
	if reason, isAsked, _ := askHost[string](m.ctx, m, "/ready"); isAsked {
		return reason
	}

	m.mu.Lock()
	defer m.mu.Unlock()

	return m.command.ready
}

// askHost makes a call of the service, if this is a one-shot run beside one.
func askHost[Value any](ctx context.Context, m *Manager, path string) (value Value, isAsked bool, err error) {
	m.mu.Lock()
	isBeside := !m.isOpen && !m.isService() && !m.isStopping
	connection := m.newConnection()
	m.mu.Unlock()

	if !isBeside {
		return value, false, nil
	}
	defer connection.close()

	value, err = post[Value](ctx, connection, path, struct{}{})

	return value, !errors.Is(err, errHostGone), err
}

// readyForOneShot is Ready for a one-shot run beside us, which cloud-init does not hold.
func (m *Manager) readyForOneShot(context.Context, struct{}) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()

	if e := m.waiting.startable; e != nil {
		return "deployment " + e.d.Name + " is ready to start", nil
	}

	return "", nil
}

// Waiting says what is unfinished, in one line with no secret, or returns "".
func (m *Manager) Waiting() string {
	m.mu.Lock()
	defer m.mu.Unlock()

	return m.waiting.reason
}

// CommandStarting says that the agent is about to run its command. A command that starts no deployment is run once
// for each that is ready, and not for ever.
func (m *Manager) CommandStarting() {
	m.change(func() {
		m.command = commandRun{isRunning: true, isListNew: m.command.isListNew}
		if !m.isOpen {
			return
		}

		m.rescan()
		now := m.situation(true)
		for _, e := range m.entries {
			e.held = ""
			e.offered = e.offered || now.nextRun(e).action == doStart
		}
	})
}

// CommandEnded returns how the command's calls of deploy and refresh ended. That counts whatever the command exits
// with, since one such as `deploy; other` hides their exit codes.
func (m *Manager) CommandEnded() (ending Ending) {
	m.change(func() {
		if m.isOpen {
			m.watchProcesses()
			m.rescan()
			m.pruneIfNeeded()
		}

		ending = m.command.ending
		m.command.isRunning = false
	})

	return ending
}

// RetryNow ends the pause before the next attempt at each result.
func (m *Manager) RetryNow() {
	m.change(func() {
		for _, e := range m.entries {
			e.attempts.retryAt = e.attempts.readySince
		}
	})
}

// Flush waits until each result has had its attempts, and returns an error if one is undelivered. A one-shot run calls
// it before it ends.
func (m *Manager) Flush(ctx context.Context) error {
	undelivered, isAsked, err := askHost[string](ctx, m, "/flush")
	if !isAsked {
		undelivered, err = m.flush(ctx, struct{}{})
	}
	if err != nil || undelivered == "" {
		return err
	}

	return fmt.Errorf("%w: %s", ErrUndelivered, undelivered)
}

func (m *Manager) flush(ctx context.Context, _ struct{}) (undelivered string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()

	if !m.isOpen {
		return "", nil
	}

	// A one-shot run has just made the attempts of its own.
	for _, e := range m.entries {
		if e.hasResult() && !e.attempts.isUrgent && (e.attempts.count == 0 || m.isService()) {
			e.hurry(quickRetryTime)
		}
	}
	m.update()

	err = m.await(ctx, func() bool { return !m.waiting.isBusy })

	isUndelivered := func(e *entry) bool { return e.hasResult() && e.isAwaited() }
	if i := slices.IndexFunc(m.entries, isUndelivered); i >= 0 {
		undelivered = "the result of deployment " + m.entries[i].d.Name + " has yet to reach Heat"
	}

	return undelivered, err
}

// ErrUndelivered is in the chain of the error of a signal that was well formed.
var ErrUndelivered = errors.New("the signal was not delivered")
