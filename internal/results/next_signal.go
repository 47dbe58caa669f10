package results

import (
	"cmp"
	"math"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

const (
	// staleAge is how much older than another config one must be for Heat to have, perhaps, stopped waiting for it.
	staleAge = 30 * time.Second
	// longestHold is how long a result waits for those of older configs.
	longestHold = 5 * time.Minute
	// reactionPauses is how long Heat may take to act on a signal, in the agent's shortest pauses, and longestReaction
	// bounds that.
	reactionPauses  = 15
	longestReaction = 15 * time.Second

	// A Heat that is waiting looks into a Zaqar queue about once a second, and its own calls time out after a
	// minute. A result stays there for that long, or only briefly if Heat may well not be waiting.
	queueTime      = time.Minute
	briefQueueTime = 10 * time.Second
	// transitTime is enough to send a result, leave it in its queue briefly, and take it back.
	transitTime = 2 * briefQueueTime
)

// nextSignal returns what is next for e's result.
func (s *situation) nextSignal(e *entry) step {
	switch {
	case e.attempts.busy || e.unreadable != nil:
		return step{}
	case !e.hasResult() || e.isLeftInQueue():
		return s.nextInQueue(e)
	case !e.target().Wanted() || e.isAnswered():
		return step{action: doDiscard}
	case e.isObsolete():
		return step{}
	case e.standing == deployment.Tied:
		return step{code: problem.DeploymentTied}
	case e.isShadowed() && e.successor.isAwaited():
		return step{code: problem.SignalHeld, behind: e.successor}
	}

	left := longestHold - s.clock.Sub(e.attempts.readySince)
	if first := cmp.Or(s.olderAwaitedBy(e), s.repeatAwaitedBy(e)); first != nil && left > 0 {
		return step{code: problem.SignalHeld, behind: first, after: left}
	}

	// These need only moments, so they are waited for even after the longest hold.
	if first := s.firstBefore(s.inTransit, e); first != nil {
		return step{code: problem.SignalHeld, behind: first, after: transitTime - s.now.Sub(first.Sent)}
	}

	if left := s.reactionLeft(e); left > 0 {
		return step{code: problem.SignalHeld, after: left}
	}

	return step{action: doSend}
}

// olderAwaitedBy returns the older config whose result must go before e's, or nil. Heat answers a signal by moving on
// to other resources, and the older result could then settle the update of its own.
func (s *situation) olderAwaitedBy(e *entry) *entry {
	// A script that waits in notify must not wait for a run.
	if e.notified.IsSet() {
		return s.firstBefore(s.outgoing, e)
	}

	return s.firstBefore(s.unanswered, e)
}

// repeatAwaitedBy returns the config whose second copy must leave its queue before e's result goes, or nil. Any signal
// may start a rollback or the next action, which that copy would settle.
func (s *situation) repeatAwaitedBy(e *entry) *entry {
	for _, other := range s.repeated {
		// Two results must never wait for each other.
		isHeld := other.hasResult() && s.olderAwaitedBy(other) != nil
		if !isHeld && e.Sent.IsZero() {
			return other
		}
	}

	return nil
}

// firstBefore returns one of the configs that precedes e, or nil.
func (s *situation) firstBefore(configs oldest, e *entry) *entry {
	for _, first := range []*entry{configs.any, configs.inherited} {
		if s.precedes(first, e) {
			return first
		}
	}

	return nil
}

// precedes reports whether a is from an earlier update of the stack than b, so that Heat may have stopped waiting
// for a and be about to replace it. Either may be nil.
func (s *situation) precedes(a, b *entry) bool {
	if a == nil || b == nil || a.d.Created.IsZero() {
		return false
	}

	age := b.d.Created.Sub(a.d.Created)

	return age >= staleAge || age > 0 && (a.isInherited && s.isReplay || a.isRepeated() || a.isLeftInQueue())
}

// isLeftInQueue reports whether e's result may be in the queue that the DELETE of its old resource will use.
func (e *entry) isLeftInQueue() bool { return e.QueuedFor > 0 && e.hasOldQueue() }

// hasOldQueue reports whether e signals by Zaqar, and another resource, with a queue of its own, has replaced e's.
func (e *entry) hasOldQueue() bool {
	isReplaced := e.isObsolete() && e.successor != nil

	return isReplaced && e.target().Queue != "" && e.successor.target().Queue != e.target().Queue
}

// isRepeated reports whether Heat may have had e's result already, and a second copy is to go or is in its queue.
func (e *entry) isRepeated() bool {
	return e.QueuedFor == briefQueueTime || e.hasResult() && !e.Sent.IsZero() && e.attempts.count > 0
}

// reactionLeft returns how long Heat may still be acting on our last signal, if that could replace e. A poll that
// begins sooner proves nothing. It is negative once that time is over.
func (s *situation) reactionLeft(e *entry) time.Duration {
	var last process.Moment
	switch {
	case s.precedes(e, s.newestSent) || e.isShadowed():
		last = s.lastSent

	// A failure makes Heat roll back, and so replace a config that it has a result for.
	case !e.Sent.IsZero() || e.attempts.isTakenOver:
		last = s.lastFailureSent
	}

	if last.IsZero() {
		return math.MinInt64 / 2
	}

	return s.reactionTime() - max(s.now.Sub(last), 0)
}

func (s *Settings) reactionTime() time.Duration {
	return min(reactionPauses*s.MinPause, longestReaction)
}

// queueTimeOf returns how long e's result may stay in a Zaqar queue if it is sent now.
func (s *situation) queueTimeOf(e *entry) time.Duration {
	switch {
	case e.target().Queue == "":
		return 0
	case !e.Sent.IsZero() || s.precedes(e, s.newestSent):
		return briefQueueTime
	}

	return queueTime
}

// nextInQueue has a result withdrawn that Heat has not taken from its queue, where it would settle the next action.
func (s *situation) nextInQueue(e *entry) step {
	if e.QueuedFor == 0 {
		return step{}
	}

	age := s.now.Sub(e.Sent)
	limit := e.QueuedFor
	if s.precedes(e, s.newestHeld) {
		limit = briefQueueTime
	}

	switch {
	case e.isLeftInQueue() && age <= signal.MessageLifetime:

	// Heat has emptied the queue or deleted it, and a message that is there now is the successor's.
	case e.isObsolete() || age > signal.MessageLifetime+queueTime:
		return step{action: doDiscard}
	case age < limit && age >= 0:
		return step{after: limit - age}
	}

	return step{action: doWithdraw}
}
