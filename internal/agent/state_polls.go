package agent

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// After a signal, Heat takes a second or two to start the next deployment, and whoever waits for the
// stack waits for the poll that finds it.
const (
	// eagerPolls is the most that follow one signal in quick succession.
	eagerPolls = 16
	// newServerPolls is eagerPolls for a new server, whose first deployment Heat creates only once the server
	// exists.
	newServerPolls = 8
	// eagerPace is how many eager polls begin within MinInterval, if Heat answers at once.
	eagerPace = 4
	// eagerMinPause divides the spacing of eager polls to give their least pause, however slow Heat is.
	eagerMinPause = 5
)

// A nudge changes the pace of a source's polls. Several may be combined.
type nudge int

const (
	pollNow   nudge = 1 << iota
	pollSoon        // start again from the shortest pause
	pollEager       // Heat was signalled, so a change is likely
)

// A sourceState is the part of a state that is about one source. Each has its own schedule, so that a
// dead source delays no other.
type sourceState struct {
	spec source.Spec
	held snapshot
	// learned says that the Planner has seen the documents that are held.
	learned bool

	nextPoll time.Time
	// pause is the last one, without its jitter. At 0 the back-off starts again.
	pause time.Duration
	// eager is how many of the eagerPolls are left.
	eager int
	// urgent says that the next poll is the first, or was asked for.
	urgent bool
	// pollingSince is zero between polls. nudges are those that came during the present one.
	pollingSince time.Time
	nudges       nudge

	answered bool
	failing  bool
	// The last successful poll lasted from successBegan to successEnded.
	successBegan time.Time
	successEnded time.Time
	lastFault    *status.Fault
	failures     repeats
}

func (src *sourceState) isPolling() bool { return !src.pollingSince.IsZero() }

// isUp reports whether its last poll succeeded.
func (src *sourceState) isUp() bool { return src.answered && !src.failing }

// awaitsFirstDeployment reports whether Heat has just said that the server takes deployments, and has none.
func (src *sourceState) awaitsFirstDeployment() bool {
	if !src.spec.Transport || src.spec.Queue || src.failing || !src.hasData() {
		return false
	}

	return src.held.Documents[0].Value.Get(deployment.Key) == jsondoc.NewArray()
}

// source returns the named source, or nil if the plan has none.
func (s *state) source(name string) *sourceState {
	for _, src := range s.sources {
		if src.spec.Name == name {
			return src
		}
	}

	return nil
}

func (t *step) startPoll(src *sourceState) {
	// A retry hides a transient fault while a change is expected. In a fleet at rest it would double the
	// load on a server that has just gone down. A kept connection that has died is replaced regardless.
	policy := retry.Policy{MaxWait: t.plan.Interval}
	if !src.failing && !t.isAtRest(src) {
		policy.Retries = 1
	}

	src.pollingSince = t.now
	src.urgent = false
	t.do.polls = append(t.do.polls, poll{
		sourceStore: sourceStore{snapshot: src.held, spec: src.spec, cache: t.plan.Cache},
		policy:      policy,
	})
}

// isAtRest reports whether the pause between src's polls has grown to its full length.
func (s *state) isAtRest(src *sourceState) bool { return src.pause >= s.plan.Interval }

func (t *step) finishPoll(e polled) {
	src := t.source(e.name)
	before := *src

	src.held = e.held
	src.answered = true
	src.failing = e.err != nil
	src.pollingSince = time.Time{}
	if e.changed {
		src.learned = false
	}

	if src.failing {
		t.noteFailure(src, e.err)
	} else {
		src.successBegan = before.pollingSince
		t.noteSuccess(src, e.changed)
	}
	t.reportSource(src, e.err)

	if e.changed || src.failing {
		src.eager = 0
	}
	if !before.hasData() && src.awaitsFirstDeployment() {
		src.eager = newServerPolls
	}
	t.scheduleNextPoll(src, e, t.since(before.pollingSince))

	if e.changed {
		t.work.noteChange()
	}
	// The first reply replaces the cache's copy even if it is equal, and Results must not keep both in memory.
	t.do.follow = e.changed || src.isUp() && before.successEnded.IsZero()
	t.do.polled = &endedPoll{name: e.name, began: before.pollingSince, err: e.err}
	t.do.retry = src.spec.Transport && src.isUp() && before.failing

	isNews := e.changed || src.failing != before.failing
	if isNews {
		t.work.due = true
	}

	isNewFault := src.failing && before.failing && src.lastFault.Code != before.lastFault.Code
	t.do.changed = isNews || isNewFault || !before.answered
	// Someone may have removed a file of the cache, or run the agent by hand.
	t.do.checkCache = !t.work.attempting
}

func (t *step) noteFailure(src *sourceState, err error) {
	src.lastFault = new(status.FaultOf(t.now, err))

	level := slog.LevelError
	if src.spec.Optional {
		level = slog.LevelInfo
	}
	t.do.logs = append(t.do.logs, src.failures.failed(t.now, level, err, src.spec.Name+": "+problem.Describe(err)))
}

func (t *step) noteSuccess(src *sourceState, changed bool) {
	src.successEnded = t.now

	if count := src.failures.recovered(); count > 0 {
		t.log(slog.LevelInfo, fmt.Sprintf("%s: recovered after %d failed polls", src.spec.Name, count))
	}
	t.log(slog.LevelDebug, src.spec.Name+": polled", slog.Bool("changed", changed))

	if !src.learned {
		src.learned = true
		t.do.learn = &source.Collected{Spec: src.spec, Documents: src.held.Documents}
	}
}

func (t *step) scheduleNextPoll(src *sourceState, e polled, took time.Duration) {
	if e.changed && !src.failing {
		src.pause = 0
	}

	asked, _ := retry.IsRetryable(e.err)
	pause := max(t.nextPause(src, took), min(asked, t.plan.Interval))
	src.nextPoll = t.now.Add(pause)

	t.nudge(src, src.nudges)
	src.nudges = 0
}

// nextPause returns the pause after a poll that took so long.
func (t *step) nextPause(src *sourceState, took time.Duration) time.Duration {
	if src.eager > 0 {
		src.eager--
		spacing := min(t.plan.MinInterval, t.plan.Interval) / eagerPace

		return t.jitter(max(spacing-took, spacing/eagerMinPause))
	}

	src.pause = t.plan.pauseAfter(src.pause)

	return t.jitter(src.pause)
}

func (t *step) nudgeAll(n nudge) {
	for _, src := range t.sources {
		t.nudge(src, n)
	}
}

// nudge may bring a source's next poll forward, and never puts it off.
func (t *step) nudge(src *sourceState, n nudge) {
	switch {
	case src.isPolling():
		src.nudges |= n
	case n&pollNow != 0:
		src.nextPoll = earlier(src.nextPoll, t.now)
		src.urgent = true
	case n != 0 && !src.failing:
		src.pause = 0
		if n&pollEager != 0 {
			src.eager = eagerPolls
		}
		src.nextPoll = earlier(src.nextPoll, t.now.Add(t.nextPause(src, 0)))
	}
}
