package results

import (
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A situation is what the next step of any deployment depends on, besides its own entry. Its methods are pure.
type situation struct {
	*Settings
	now      process.Moment
	clock    time.Time
	phases   Phases
	isReplay bool
	// listIsHeats says that the polled list came by a transport, and listLags that it may be older than Heat's.
	listIsHeats, listLags bool

	// active is the deployment that is running, or is in the middle of its reboots.
	active *entry
	// hasQueue says that a current deployment has yet to start.
	hasQueue bool

	// unanswered are the deployments whose results are still to come or to go, and outgoing those that are to go.
	unanswered, outgoing oldest
	// inTransit are the outgoing that have just been sent with no fault, and are on their way or in a queue.
	inTransit oldest
	// repeated are those whose queues may hold a second copy of their results, or are about to.
	repeated []*entry
	// newestSent is the newest config that has been signalled, and newestHeld the newest whose result is waiting.
	newestSent, newestHeld *entry
	signalTimes
}

// signalTimes are when Heat last got a result, and last got a failure.
type signalTimes struct{ lastSent, lastFailureSent process.Moment }

func (t *signalTimes) note(e *entry) {
	if e.Sent.IsZero() {
		return
	}

	if t.lastSent.IsZero() || e.Sent.Sub(t.lastSent) > 0 {
		t.lastSent = e.Sent
	}
	if e.hasFailed() && (t.lastFailureSent.IsZero() || e.Sent.Sub(t.lastFailureSent) > 0) {
		t.lastFailureSent = e.Sent
	}
}

// oldest holds the oldest of some configs, and the oldest of those that are inherited.
type oldest struct{ any, inherited *entry }

func (o *oldest) add(e *entry) {
	if o.any == nil || e.d.Created.Before(o.any.d.Created) {
		o.any = e
	}
	if e.isInherited && (o.inherited == nil || e.d.Created.Before(o.inherited.d.Created)) {
		o.inherited = e
	}
}

// startSituation has only what the start of a run depends on, which is far quicker to find than the rest.
func (s *store) startSituation() *situation {
	now := &situation{
		Settings:    &s.Settings,
		now:         s.Machine.Now(),
		clock:       time.Now(),
		phases:      s.phases,
		isReplay:    s.isReplay,
		signalTimes: s.unlisted,
	}

	for _, e := range s.entries {
		if e.State == Running || e.State == Rebooting && !e.isObsolete() && now.active == nil {
			now.active = e
		}
	}

	return now
}

// situation sums up the entries. isAttended says that the command may yet start what it has been offered.
func (s *store) situation(isAttended bool) *situation {
	now := s.startSituation()

	for _, e := range s.entries {
		if !e.Sent.IsZero() {
			now.noteSent(e)
		}
		if e.isLeftInQueue() {
			now.outgoing.add(e)
			now.unanswered.add(e)
		}
		if e.standing != deployment.Current {
			continue
		}

		isToStart := now.isToStart(e)
		now.hasQueue = now.hasQueue || isToStart
		if e.d.Created.IsZero() || e.isShadowed() {
			continue
		}

		if e.hasResult() && (now.newestHeld == nil || e.d.Created.After(now.newestHeld.d.Created)) {
			now.newestHeld = e
		}

		isOutgoing := e.QueuedFor > 0 || e.hasResult() && e.isAwaited() && !e.attempts.isRefused
		isToCome := e.State == Running || e.State == Rebooting || e.State == Interrupted ||
			isToStart && (isAttended || !e.offered)
		if isOutgoing {
			now.noteOutgoing(e)
		}
		if isOutgoing || isToCome && e.isAwaited() {
			now.unanswered.add(e)
		}
	}

	return now
}

func (s *situation) noteOutgoing(e *entry) {
	s.outgoing.add(e)

	isUnderWay := e.QueuedFor > 0 || e.attempts.busy
	if isUnderWay && e.attempts.count == 0 && s.now.Sub(e.Sent).Abs() < transitTime {
		s.inTransit.add(e)
	}
	if e.QueuedFor > 0 && e.isRepeated() {
		s.repeated = append(s.repeated, e)
	}
}

func (s *situation) noteSent(e *entry) {
	if s.newestSent == nil || e.d.Created.After(s.newestSent.d.Created) {
		s.newestSent = e
	}
	s.note(e)
}

// isToStart reports whether the command has yet to run e, or to run the phases with it.
func (s *situation) isToStart(e *entry) bool {
	switch {
	case e.unreadable != nil:
		return false
	case e.State == Rebooting:
		return !isSameBoot(e.Ended, s.now)
	case e.State != Pending:
		return false
	case e.kind == data:
		return s.isReported(e) && !e.wasNotified && !e.notified.IsSet()
	}

	return e.kind == hooked
}

// isReported reports whether refresh signals e, although no hook runs it.
func (s *situation) isReported(e *entry) bool {
	return e.kind == data && s.phases.Reports && (!s.phases.HasScripts || !lacksGroup(*e.d))
}
