package agent

import (
	"errors"
	"log/slog"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
)

// A workState is the part of a state that is about applying. An attempt compares the documents with
// the cache, and runs the command if it must.
type workState struct {
	// due says that the documents may have changed, and touched only that the cache's files have.
	due     bool
	touched bool
	// retryAt holds back the next attempt after a failure.
	retryAt time.Time
	// isHeld holds it back until the Results ask for it, or the data changes.
	isHeld bool

	// attempting is set while a goroutine is at work, and forNews while that is because of due.
	attempting bool
	forNews    bool
	// writingSince is zero while that goroutine waits for a lock or for the command.
	writingSince time.Time
	runningSince time.Time
	// reason is why the command last started, until it succeeds.
	reason string
	// wasBusy says that an attempt has ended since Controls.Idle was last called.
	wasBusy bool

	lastEnded  time.Time
	lastStatus int
	lastError  string
	failures   repeats
	errorPause time.Duration

	// stamp is that of the cache's files after the last attempt.
	stamp stamp.Stamp
}

func (w *workState) isCommandRunning() bool { return !w.runningSince.IsZero() }

// hasBecomeIdle reports whether a burst of work has just ended.
func (w *workState) hasBecomeIdle() bool { return w.wasBusy && !w.due && !w.attempting }

// retryNow ends the wait after a failure or a hold.
func (w *workState) retryNow() {
	w.retryAt = time.Time{}
	w.isHeld = false
}

// noteChange resets the back-off, since new data may fix the last failure.
func (w *workState) noteChange() {
	w.retryNow()
	w.errorPause = 0
}

// untilAttempt returns how long it is until an attempt should start.
func (s *state) untilAttempt(now time.Time) time.Duration {
	w := &s.work
	if w.attempting || w.isHeld || !w.due && !w.touched {
		return forever
	}

	wait := max(w.retryAt.Sub(now), 0)
	for _, src := range s.sources {
		if !src.answered {
			wait = max(wait, s.waitUntil.Sub(now))
		}
	}
	if s.awaitsCandidate() {
		wait = max(wait, s.waitUntil.Sub(now))
	}

	return wait
}

func (t *step) startAttempt() {
	w := &t.work
	w.attempting = true
	w.forNews = w.due
	w.due = false
	w.touched = false
	w.retryAt = time.Time{}

	t.do.apply = true
}

func (t *step) finishAttempt(e applied) {
	w := &t.work
	// A routine look at the cache that finds nothing is not worth a report.
	t.do.changed = w.forNews || e.ran || e.err != nil

	w.attempting = false
	w.forNews = false
	w.writingSince = time.Time{}
	w.wasBusy = true
	w.stamp = e.stamp
	if e.ran {
		w.lastEnded = t.now
		w.lastStatus = e.status
	}

	switch {
	case e.err != nil:
		t.awaitRetry(e.err)
	case e.failure != "":
		t.awaitRetry(errors.New("the command has not done its work: " + e.failure))
	default:
		t.noteApplied()
		w.isHeld = e.hold != "" && !w.due
	}

	if t.isEnding() {
		return
	}
	if e.ran && w.lastError == "" {
		t.reportAttempt(nil)
	}

	t.do.reload = e.ran || t.reloadWanted
	t.rereading = e.ran

	// Heat's answer to what the command did is the likeliest next change.
	if e.ran && w.lastError == "" && !w.isHeld {
		t.afterReload |= pollSoon
	}
}

func (t *step) awaitRetry(err error) {
	w := &t.work
	changedMeanwhile := w.due

	w.due = true
	w.lastError = err.Error()
	if t.stopped {
		return // the stop is the likely cause, and there will be no retry
	}

	// Data that changed during the attempt may fix the failure, so it is applied at once.
	if !changedMeanwhile {
		w.errorPause = t.plan.pauseAfter(w.errorPause)
		pause := t.jitter(w.errorPause)
		w.retryAt = t.now.Add(min(pause, t.plan.Interval))
	}

	message := problem.Describe(err) + "; it will be tried again"
	t.do.logs = append(t.do.logs, w.failures.failed(t.now, slog.LevelError, err, message))
	t.reportAttempt(err)
}

func (t *step) noteApplied() {
	w := &t.work
	w.lastError = ""
	w.reason = ""
	w.errorPause = 0

	if count := w.failures.recovered(); count > 0 {
		t.log(slog.LevelInfo, "recovered: the metadata is applied", slog.Int("failures", count))
	}
}
