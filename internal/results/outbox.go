package results

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

const (
	// maxSending bounds the signals that are on their way at once.
	maxSending = 32
	// longestPause is that between two attempts, in polling intervals. The wait for a poll comes on top.
	longestPause = 7
)

// An outbox is how the sending of results stands as a whole.
type outbox struct {
	polled   fetch
	trueList trueList
	// isListing says that a request for the true list is on its way.
	isListing bool
	// lastBatch is when a signal last went out or came back. Only a poll that began later shows what it caused.
	lastBatch time.Time

	// batch holds the results that one update has confirmed.
	batch []confirmation
	// sending counts the signals that are on their way.
	sending int
	// isSpacing says that a result waits only so that a burst shares one poll.
	isSpacing bool
	// hasSignalled says that Heat has taken a result since the agent was last told so.
	hasSignalled bool
}

func (a attempts) dueAt() time.Time {
	if a.retryAt.After(a.readySince) {
		return a.retryAt
	}

	return a.readySince
}

// hurry has e's result sent now, and retried quickly for a time, because a caller waits for it.
func (e *entry) hurry(window time.Duration) {
	e.attempts.isUrgent = true
	e.attempts.retryAt = time.Now()
	e.attempts.hurryUntil = time.Now().Add(window)
}

func (e *entry) dropResult() { e.result = jsondoc.Value{} }

func (e *entry) encodeNotified() []byte {
	if !e.notified.IsSet() {
		return nil
	}

	return []byte(e.notified.Compact())
}

func (m *Manager) startBatch() {
	m.batch = nil
	m.isSpacing = false
}

// endBatch sends the batch, but for the results that must follow another in it.
func (m *Manager) endBatch(now *situation) {
	for _, confirmed := range m.batch {
		goesFirst := func(other confirmation) bool { return now.precedes(other.entry, confirmed.entry) }
		if slices.ContainsFunc(m.batch, goesFirst) {
			continue
		}

		m.send(confirmed, now.queueTimeOf(confirmed.entry))
		m.lastBatch = time.Now()
		m.again = true
	}
}

func (m *Manager) sendIfConfirmed(now *situation, e *entry) {
	if now.clock.Before(e.attempts.retryAt) {
		m.wakeAt(e.attempts.retryAt)

		return
	}

	confirmed, err := m.confirm(now, e)
	switch {
	case err != nil:
		m.noteUndelivered(e, now.clock, err)
	case confirmed != nil && !m.isStopping && m.sending+len(m.batch) < maxSending:
		m.batch = append(m.batch, *confirmed)
	}
}

// send delivers a result in the background. It may stay in a Zaqar queue for queueTime.
func (m *Manager) send(confirmed confirmation, queueTime time.Duration) {
	e := confirmed.entry
	before := e.record
	outgoing := signal.Signal{Target: *e.target(), Deployment: *e.d, Result: e.outgoing()}

	// A second copy of these could do harm, so a host that takes over after a kill must know of the first.
	e.Sent = m.Machine.Now()
	e.QueuedFor = queueTime
	if e.Failed || queueTime > 0 {
		_ = m.save(e, unsavedRecord)
	}

	// The last attempt may have been an earlier host's, so the client knows nothing of it.
	ctx := retry.With(m.ctx, retry.Policy{Slow: e.ErrorCode == string(problem.ConnectionTimeout)})
	heat, began := m.Heat, time.Now()
	e.attempts.busy = true
	m.sending++

	m.inBackground(func() func() {
		var err error
		if before.QueuedFor > 0 {
			err = heat.Withdraw(ctx, outgoing.Target)
		}

		sent, mayHaveArrived := outgoing.Result, false
		if err == nil {
			sent, err = heat.Deliver(ctx, outgoing)
			mayHaveArrived = err == nil || signal.MayHaveArrived(err)
		}

		return func() {
			e.attempts.busy = false
			m.sending--
			m.lastBatch = time.Now()

			e.Sent = m.Machine.Now()
			if !mayHaveArrived {
				e.Sent, e.QueuedFor = before.Sent, before.QueuedFor
			}
			m.noteAttempt(e, outgoing.Result, sent, began, err)
		}
	})
}

// noteAttempt records how a signal ended. sent differs from result if it had to be fitted to a lower limit.
func (m *Manager) noteAttempt(e *entry, result, sent jsondoc.Value, began time.Time, err error) {
	// Its marker was removed meanwhile, so it is to run again.
	if e.outgoing() != result {
		e.Settled = e.Settled || err == nil
		_ = m.save(e, unsavedRecord)

		return
	}

	if sent != result {
		m.replaceOutgoing(e, sent)
	}

	switch {
	case err == nil:
		m.noteDelivered(e)
	case m.ctx.Err() == nil:
		m.noteUndelivered(e, began, err)
	}
}

func (m *Manager) replaceOutgoing(e *entry, sent jsondoc.Value) {
	hadFailed := e.Failed
	e.setVerdict(*e.d, sent)
	if e.Failed && !hadFailed {
		m.tellOfFailure(e, "its outputs are too large for the signal")
	}

	if e.notified.IsSet() {
		e.notified = sent
		e.unsaved |= unsavedNotified
	} else {
		e.result = sent
		e.unsaved |= unsavedResult
	}
}

func (m *Manager) noteDelivered(e *entry) {
	m.Log.Info("signalled deployment "+e.d.Name, "status", e.Status)
	m.tell(e, "signal", "has now been signalled", nil)
	m.hasSignalled = true

	m.settle(e)
}

// settle records that nothing is left to deliver.
func (m *Manager) settle(e *entry) {
	parts := unsavedRecord
	if e.notified.IsSet() {
		e.notified = jsondoc.Value{}
		e.wasNotified = true
		parts |= unsavedNotified
	}
	if e.State == Unsent || e.State == Refused {
		e.State = Signalled
	}

	e.setError(nil)
	e.attempts = attempts{}
	m.isBackupStale = true
	m.again = true

	_ = m.save(e, parts)
}

// discard settles a result that is not to be sent, or forgets a message that can no longer be in its queue.
func (m *Manager) discard(e *entry) {
	if !e.hasResult() || e.isLeftInQueue() {
		e.QueuedFor = 0
		m.again = true
		_ = m.save(e, unsavedRecord)

		return
	}

	switch {
	case !e.target().Wanted():
		m.Log.Info("finished deployment "+e.d.Name+", which wants no signal", "status", e.Status)
	case e.wasNotified:
		m.Log.Info("deployment "+e.d.Name+" has been signalled through notify", "status", e.Status)
	default:
		m.Log.Info("deployment "+e.d.Name+" has run again, and Heat keeps its earlier result", "status", e.Status)
	}

	m.settle(e)
}

// noteUndelivered records why an attempt that began at the given time has failed, and when to make the next.
func (m *Manager) noteUndelivered(e *entry, began time.Time, err error) {
	isUnconfirmed := problem.CodeOf(err) == problem.SignalUnconfirmed
	isNews := problem.CodeOf(err) != problem.Code(e.ErrorCode) || e.attempts.count == 0

	e.attempts.err = err
	e.attempts.isRefused = signal.IsRefusal(err) && !isUnconfirmed
	e.setError(err)
	if e.State == Unsent || e.State == Refused {
		e.State = Unsent
		if e.attempts.isRefused {
			e.State = Refused
		}
	}

	m.scheduleRetry(e, began, err)
	m.again = true
	m.tell(e, "signal", "cannot be signalled", undeliveredProblem(e, err))

	if isNews {
		m.Log.Warn(fmt.Sprintf("deployment %s is pending: its result could not be sent: %s",
			e.d.Name, problem.Describe(err)))
		_ = m.save(e, unsavedRecord)
	}
}

// scheduleRetry gives up on no refusal, since Heat also answers 403 while Keystone is down.
func (m *Manager) scheduleRetry(e *entry, began time.Time, err error) {
	a := &e.attempts
	asked, isPassing := retry.IsRetryable(err)

	pause := max(retry.Backoff(m.MinPause, longestPause*m.Interval, a.count), asked)
	pause = min(pause+rand.N(pause/5+1), longestPause*m.Interval)

	// A result that only lacks a poll goes with the next that works.
	if m.polled.err != nil && problem.CodeOf(err) == problem.SignalUnconfirmed {
		pause = min(pause, m.Interval)
	}

	// The next attempt first takes back the copy that may be in the queue.
	if e.QueuedFor > 0 {
		pause = min(pause, e.QueuedFor)
	}

	a.isUrgent = a.isUrgent && isPassing && began.Before(a.hurryUntil)
	if a.isUrgent {
		pause, _ = retry.Policy{MaxWait: freshTime}.Wait(a.count, asked)
	}

	a.count++
	a.retryAt = time.Now().Add(pause)
}

// withdraw removes from a Zaqar queue what Heat has not taken.
func (m *Manager) withdraw(e *entry) {
	if time.Now().Before(e.attempts.retryAt) || m.isStopping {
		m.wakeAfter(time.Until(e.attempts.retryAt))

		return
	}

	heat, target := m.Heat, *e.target()
	e.attempts.busy = true

	m.inBackground(func() func() {
		err := heat.Withdraw(m.ctx, target)

		return func() {
			e.attempts.busy = false
			if err != nil {
				m.Log.Debug(fmt.Sprintf("deployment %s: its queue cannot be emptied: %v", e.d.Name, err))
				e.attempts.count++
				e.attempts.retryAt = time.Now().Add(briefQueueTime)

				return
			}

			e.QueuedFor = 0
			e.attempts.count = 0
			_ = m.save(e, unsavedRecord)
		}
	})
}
