package agent

import (
	"log/slog"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// A trialState is the part of a state that is about the plan's Trial. After its first try, a Trial
// takes every other poll of the source that it would replace, so that it adds none.
type trialState struct {
	// at, if not zero, is when it is tried out of turn.
	at      time.Time
	hasTurn bool
	running bool

	answered bool
	fault    *status.Fault
	failures repeats
}

// adoptTrial starts afresh with the plan's Trial, which may be none.
func (t *step) adoptTrial(delay time.Duration) {
	t.trial = trialState{}
	if !t.plan.Trial.IsSet() {
		return
	}

	// Two endpoints that each point to the other must not be followed round without a pause.
	wait := max(delay, t.lastTried.Add(t.plan.MinInterval).Sub(t.now))
	t.trial.at = t.now.Add(wait)
	t.settleBy = t.trial.at.Add(t.plan.StartupWait)
}

// hurryTrial has the Trial tried now, if there is one.
func (t *step) hurryTrial() {
	if t.plan.Trial.IsSet() {
		t.trial.at = t.now
	}
}

// untilTrial returns how long it is until the Trial is tried out of turn.
func (s *state) untilTrial(now time.Time) time.Duration {
	if s.trial.running || s.trial.at.IsZero() {
		return forever
	}

	return max(s.trial.at.Sub(now), 0)
}

// awaitsTrial reports whether the sources may be about to change.
func (s *state) awaitsTrial() bool { return s.plan.Trial.IsSet() && !s.trial.answered }

// giveTurn reports whether the Trial has taken the place of the poll of src that is due.
func (t *step) giveTurn(src *sourceState) bool {
	if src.spec.Name != t.plan.Trial.Replaces || len(t.plan.Trial.Sources) == 0 {
		return false
	}

	// A poll that has a reason is never given away.
	if !t.trial.hasTurn || t.trial.running || src.urgent || src.eager > 0 {
		t.trial.hasTurn = true

		return false
	}

	t.startTrial()
	src.nextPoll = t.now.Add(t.nextPause(src, 0))

	return true
}

func (t *step) startTrial() {
	t.trial.at = time.Time{}
	t.trial.hasTurn = false
	t.trial.running = true
	t.lastTried = t.now

	t.do.try = true
}

func (t *step) finishTrial(e tried) {
	t.trial.running = false
	t.trial.answered = true

	if e.err == nil {
		t.do.prove = e.name

		return
	}

	t.do.changed = t.trial.fault == nil
	t.trial.fault = faultOf(t.now, e.err)
	t.do.logs = append(t.do.logs, t.trial.failures.failed(t.now, slog.LevelError, problem.Describe(e.err)))
}
