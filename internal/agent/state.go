package agent

import (
	"log/slog"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// writeLimit is far longer than writing the cache takes on a disk that works.
const writeLimit = 10 * time.Minute

// A state is all that a service knows. Only handle changes it.
type state struct {
	plan      Plan
	sources   []*sourceState
	work      workState
	candidate candidateState
	// lastTried is when any Candidate was last tried.
	lastTried time.Time

	// waitUntil is how long a source that has not answered holds up the command.
	waitUntil time.Time
	// reloadWanted says that the settings have yet to be read after a SIGHUP.
	reloadWanted bool
	// rereading says that they have yet to be read after a command, which may have changed them.
	rereading bool
	// afterReload waits for the reload that follows a command, so that it reaches the sources that the
	// reload replaces, too.
	afterReload nudge

	// Nothing more starts once either of these is set.
	stopped bool
	moved   bool

	// jitter randomises a pause. It is the state's only source of randomness.
	jitter func(time.Duration) time.Duration
}

// A step is a state while it handles one event.
type step struct {
	*state
	now time.Time
	do  actions
}

// handle takes in an event, and returns what must be done about it. It touches nothing but s, and
// reads neither a file nor the clock.
func (s *state) handle(now time.Time, e event) actions {
	t := step{state: s, now: now}

	switch e := e.(type) {
	case tick:
		t.startWhatIsDue()
	case heartbeat:
		t.checkProgress()
	case pollAsked:
		s.work.retryNow()
		t.do.retry = true
		t.nudgeAll(pollNow)
		t.hurryCandidate()
	case reloadAsked:
		s.reloadWanted = true
		t.do.retry = true
		// The command may be halfway through rewriting the files.
		t.do.reload = !s.work.isCommandRunning()
	case stopAsked:
		s.stopped = true

	case planned:
		t.adopt(e)
	case reloadFailed:
		t.log(slog.LevelError, "keeping the old settings, because the new ones are bad: "+problem.Describe(e.err))
		t.finishReload()
	case cacheMoved:
		s.moved = true

	case woken:
		if src := s.source(e.name); src != nil {
			t.nudge(src, pollNow)
		}
	case polled:
		t.finishPoll(e)
	case tried:
		t.finishCandidate(e)

	case lockTaken:
		s.work.writingSince = now
	case commandStarted:
		s.work.runningSince = now
		s.work.writingSince = time.Time{}
		s.work.reason = e.reason
		t.do.changed = true
	case commandEnded:
		s.work.runningSince = time.Time{}
		s.work.writingSince = now
		t.do.changed = true
	case applied:
		t.finishAttempt(e)

	case cacheTouched:
		s.work.touched = true

	case runAsked:
		s.work.due = true
		s.work.isHeld = false
	case signalled:
		t.expectChange()
	case waitingChanged:
		t.do.changed = true
	}

	return t.do
}

// isEnding reports whether the service only waits for what it has started.
func (s *state) isEnding() bool { return s.stopped || s.moved }

// untilTick returns how long it is until a tick has something to start.
func (s *state) untilTick(now time.Time) time.Duration {
	if s.isEnding() {
		return forever
	}
	if s.work.hasBecomeIdle() {
		return 0
	}

	pause := min(s.untilAttempt(now), s.untilCandidate(now))
	for _, src := range s.sources {
		if !src.isPolling() {
			pause = min(pause, src.nextPoll.Sub(now))
		}
	}

	return max(pause, 0)
}

func (t *step) startWhatIsDue() {
	if t.isEnding() {
		return
	}

	if t.untilCandidate(t.now) == 0 {
		t.startCandidate()
	}

	for _, src := range t.sources {
		isDue := !src.isPolling() && !src.nextPoll.After(t.now)
		if isDue && !t.giveTurn(src) {
			t.startPoll(src)
		}
	}

	w := &t.work
	if w.hasBecomeIdle() {
		w.wasBusy = false
		t.do.idle = true
	}

	if t.untilAttempt(t.now) == 0 {
		t.startAttempt()
	}
}

// adopt makes a plan the one in force. A source that has not changed carries on undisturbed.
func (t *step) adopt(e planned) {
	old := t.plan
	t.plan = e.plan

	var sources []*sourceState
	for _, spec := range e.plan.distinct() {
		src := t.source(spec.Name)
		switch {
		case src == nil || src.spec.Source != spec.Source:
			src = &sourceState{held: e.saved[spec.Name], nextPoll: t.now.Add(e.delay), urgent: true}
			t.waitUntil = src.nextPoll.Add(e.plan.StartupWait)
		case e.plan.MinInterval != old.MinInterval || e.plan.Interval != old.Interval:
			src.nextPoll = earlier(src.nextPoll, t.now.Add(e.plan.Interval))
		}

		src.spec = spec
		sources = append(sources, src)
	}
	t.sources = sources

	if e.newCandidate {
		t.adoptCandidate(e.delay)
	}
	t.work.due = true
	t.do.changed = true
	t.do.follow = true

	if !e.reloaded {
		return
	}

	if t.reloadWanted || e.plan.Command != old.Command {
		t.work.retryNow()
	}
	if t.reloadWanted {
		t.nudgeAll(pollNow)
		t.hurryCandidate()
		t.log(slog.LevelInfo, "reloaded the settings")
	}
	t.finishReload()
}

// expectChange polls eagerly, since Heat's answer to a signal is the likeliest next change.
func (t *step) expectChange() {
	t.nudgeAll(pollEager)
	if t.work.attempting {
		t.afterReload = pollEager
	}
}

// collected pairs each of the plan's sources with the documents that it holds.
func (s *state) collected() []source.Collected {
	held := map[string]snapshot{}
	for _, src := range s.sources {
		held[src.spec.Name] = src.held
	}

	return s.plan.collected(held)
}

func (t *step) finishReload() {
	t.nudgeAll(t.afterReload)
	t.afterReload = 0
	t.do.changed = t.do.changed || t.rereading
	t.rereading = false
	t.reloadWanted = false
}

// checkProgress answers a heartbeat, unless a write to the cache or a poll is stuck. A long command, a lock that
// another agent holds and a server that is down do not count as stuck.
func (t *step) checkProgress() {
	if took := t.since(t.work.writingSince); took > writeLimit {
		t.log(slog.LevelError, "stuck writing the cache", slog.Duration("for", took.Round(time.Second)))
		return
	}

	for _, src := range t.sources {
		if took := t.since(src.pollingSince); took > pollLimit(src.spec)+time.Minute {
			t.log(slog.LevelError, src.spec.Name+": stuck in a poll", slog.Duration("for", took.Round(time.Second)))
			return
		}
	}

	t.do.alive = true
}

// since returns how long ago start was, or 0 if it is unset.
func (t *step) since(start time.Time) time.Duration {
	if start.IsZero() {
		return 0
	}

	return t.now.Sub(start)
}

func (t *step) log(level slog.Level, message string, attrs ...slog.Attr) {
	t.do.logs = append(t.do.logs, logLine{level: level, message: message, attrs: attrs})
}
