package results

import (
	"context"
	"time"
)

const (
	// watchInterval is how often a run's processes, and a hold that may end at any time, are looked at.
	watchInterval = time.Second
	// delayPerEntry is how long updateSoon may put an update off, for each entry that the update has to visit. It keeps
	// the updates of a burst below a hundredth of the time, however long the list is.
	delayPerEntry = 50 * time.Microsecond
)

// A schedule says when the Manager updates next.
type schedule struct {
	// again says that a step has changed the situation. alarm calls update at wake.
	again bool
	wake  time.Time
	alarm *time.Timer

	lastUpdate time.Time
	// isUpdateDue says that updateSoon has left a change for the alarm.
	isUpdateDue bool
	// updated is closed by the next update.
	updated chan struct{}
}

// change makes a change under the mutex, and then does what is next.
func (m *Manager) change(apply func()) {
	m.mu.Lock()
	defer m.mu.Unlock()

	apply()
	m.update()
}

// inBackground runs work without the mutex, and then makes the change that it returns.
func (m *Manager) inBackground(work func() (apply func())) {
	m.tasks.Go(func() {
		apply := work()

		m.mu.Lock()
		defer m.mu.Unlock()

		apply()

		// The signals of a batch come back together, and the last of them updates for all.
		if m.sending > 0 {
			m.updateSoon()
		} else {
			m.update()
		}
	})
}

// await waits until isDone, which is called under the mutex. The caller holds the mutex.
func (m *Manager) await(ctx context.Context, isDone func() bool) error {
	if m.isUpdateDue {
		m.update()
	}

	for !isDone() {
		updated := m.updated
		m.mu.Unlock()

		var err error
		select {
		case <-updated:
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-m.ctx.Done():
			err = errHostGone
		}

		m.mu.Lock()
		if err != nil {
			return err
		}
	}

	return nil
}

// wakeAt has update called again at t, or sooner.
func (m *Manager) wakeAt(t time.Time) {
	if m.wake.IsZero() || t.Before(m.wake) {
		m.wake = t
	}
}

func (m *Manager) wakeAfter(d time.Duration) {
	if d > 0 {
		m.wakeAt(time.Now().Add(d))
	}
}

// update does what is next for each deployment. The caller holds the mutex.
func (m *Manager) update() {
	if m.ctx.Err() != nil {
		return
	}

	for m.again = true; m.again; {
		m.again = false
		m.wake = time.Time{}
		if m.takeOver() {
			m.takeSteps()
			m.saveAll()
		}
	}

	m.alarm.Stop()
	if !m.wake.IsZero() {
		m.alarm.Reset(time.Until(m.wake))
	}

	m.lastUpdate = time.Now()
	m.isUpdateDue = false
	close(m.updated)
	m.updated = make(chan struct{})
}

// updateSoon is update for a change that comes once for each deployment. The changes of a burst share one update, since
// a list would otherwise cost the square of its length.
func (m *Manager) updateSoon() {
	due := m.lastUpdate.Add(time.Duration(len(m.entries)) * delayPerEntry)

	switch {
	case m.ctx.Err() != nil || !time.Now().Before(due):
		m.update()

	case !m.isUpdateDue:
		m.isUpdateDue = true
		m.wakeAt(due)
		m.alarm.Reset(time.Until(m.wake))
	}
}

func (m *Manager) takeSteps() {
	m.watchProcesses()

	now := m.situation(m.isAttended())
	now.listIsHeats, now.listLags = m.list.FromHeat(), m.list.lags()
	m.startBatch()
	m.waiting = waiting{before: m.waiting.reason}

	// Signals come first, so that a reboot waits for them.
	for _, e := range m.entries {
		if !e.isSignalIdle() && m.attendsTo(e) && !e.awaitsRerun {
			m.takeStep(now, e, 1, now.nextSignal(e))
		}
	}
	m.endBatch(now)

	for _, e := range m.entries {
		if m.isActive && !e.isRunOver() {
			m.takeStep(now, e, 0, now.nextRun(e))
		}
	}

	if !m.again {
		m.tellAgent(now)
	}
}

// attendsTo reports whether e's signal is this host's business. A host for notify alone also empties the queues that
// its result would wait for.
func (m *Manager) attendsTo(e *entry) bool {
	return m.isActive || e.attempts.isUrgent || e.QueuedFor > 0 && !e.hasResult()
}

// takeStep takes the next step of e's run, whose aspect is 0, or of its signal.
func (m *Manager) takeStep(now *situation, e *entry, aspect int, next step) {
	m.wakeAfter(next.after)
	m.name(now, e, aspect, next)
	m.noteWaiting(now, e, next)

	switch next.action {
	case doNothing:
	case doStart:
		m.noteStartable(e)
	case doSend:
		m.sendIfConfirmed(now, e)
	case doDiscard:
		m.discard(e)
	case doWithdraw:
		m.withdraw(e)
	default:
		m.supervise(now, e, next.action)
	}
}

// watchProcesses notices runs and callers that have been killed, and a folder that a script has deleted.
func (m *Manager) watchProcesses() {
	for id, s := range m.sessions {
		m.wakeAfter(watchInterval)
		if !m.Machine.Alive(id) {
			m.endSession(s, Ending{Failure: s.Name + " ended before it had finished"})
		}
	}

	for _, e := range m.entries {
		if e.State == Running {
			m.wakeAfter(watchInterval)
			m.checkProcesses(e)
			_ = m.lock() // each write reports the folder
		}
	}
}
