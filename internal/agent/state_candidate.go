package agent

import (
	"log/slog"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// A candidateState is the part of a state that is about the plan's Candidate. After its first try, a Candidate
// takes every other poll of the source that it would replace, so that it adds none.
type candidateState struct {
	// at, if not zero, is when it is tried out of turn.
	at      time.Time
	hasTurn bool
	running bool

	answered bool
	fault    *status.Fault
	failures repeats
}

// adoptCandidate starts afresh with the plan's Candidate, which may be none.
func (t *step) adoptCandidate(delay time.Duration) {
	t.candidate = candidateState{}
	if !t.plan.Candidate.IsSet() {
		return
	}

	// Two endpoints that each point to the other must not be followed round without a pause.
	wait := max(delay, t.lastTried.Add(t.plan.MinInterval).Sub(t.now))
	t.candidate.at = t.now.Add(wait)
	t.waitUntil = t.candidate.at.Add(t.plan.StartupWait)
}

// hurryCandidate has the Candidate tried now, if there is one.
func (t *step) hurryCandidate() {
	if t.plan.Candidate.IsSet() {
		t.candidate.at = t.now
	}
}

// untilCandidate returns how long it is until the Candidate is tried out of turn.
func (s *state) untilCandidate(now time.Time) time.Duration {
	if s.candidate.running || s.candidate.at.IsZero() {
		return forever
	}

	return max(s.candidate.at.Sub(now), 0)
}

// awaitsCandidate reports whether the sources may be about to change.
func (s *state) awaitsCandidate() bool { return s.plan.Candidate.IsSet() && !s.candidate.answered }

// giveTurn reports whether the Candidate has taken the place of the poll of src that is due.
func (t *step) giveTurn(src *sourceState) bool {
	if src.spec.Name != t.plan.Candidate.Replaces || len(t.plan.Candidate.Sources) == 0 {
		return false
	}

	// An urgent or eager poll is never replaced by a try of the Candidate.
	if !t.candidate.hasTurn || t.candidate.running || src.urgent || src.eager > 0 {
		t.candidate.hasTurn = true

		return false
	}

	t.startCandidate()
	src.nextPoll = t.now.Add(t.nextPause(src, 0))

	return true
}

func (t *step) startCandidate() {
	t.candidate.at = time.Time{}
	t.candidate.hasTurn = false
	t.candidate.running = true
	t.lastTried = t.now

	t.do.try = true
}

func (t *step) finishCandidate(e tried) {
	t.candidate.running = false
	t.candidate.answered = true

	if e.err == nil {
		t.do.promote = e.name

		return
	}

	t.do.changed = t.candidate.fault == nil
	t.candidate.fault = new(status.FaultOf(t.now, e.err))
	t.do.logs = append(t.do.logs, t.candidate.failures.failed(t.now, slog.LevelError, e.err, problem.Describe(e.err)))
}
