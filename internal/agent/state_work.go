package agent

import (
	"log/slog"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
)

const (
	// recallIntervals is the longest wait after a recall, in polling intervals. deploy may then wait
	// for one more poll, and the two together must stay under ten.
	recallIntervals = 7
	// lookInterval is how often the files that a recall waits for are looked for.
	lookInterval = time.Second
)

// A workState is the part of a state that is about applying. An attempt compares the documents with
// the cache, and runs the command if it must.
type workState struct {
	// due says that the documents may have changed, and touched only that the cache's files have.
	due     bool
	touched bool
	// retryAt holds back the next attempt after a failure or a recall.
	retryAt time.Time

	// attempting is set while a goroutine is at work, and forNews while that is because of due.
	attempting bool
	forNews    bool
	// hurried says that something which ends a recall's wait has come since the attempt began.
	hurried bool
	// writingSince is zero while that goroutine waits for a lock or for the command.
	writingSince time.Time
	runningSince time.Time
	// reason is why the command last started, until it succeeds.
	reason string
	// tired says that an attempt has ended since the Controls were last told of a rest.
	tired bool

	lastEnded  time.Time
	lastStatus int
	lastError  string
	failures   repeats
	errorPause backOff

	// recall is the one that the last attempt ended with, or nil.
	recall      *cache.Recall
	recallPause backOff
	nextLook    time.Time
	// seenFiles have ended a wait, and end no other until they have been away.
	seenFiles []string

	// outstandingAsked says that Plan.Outstanding has nothing more to tell.
	outstandingAsked bool
	// stamp and warnings are from the last attempt.
	stamp    stamp.Stamp
	warnings map[string]bool
}

func (w *workState) isCommandRunning() bool { return !w.runningSince.IsZero() }

// canRest reports whether a burst of work has just ended.
func (w *workState) canRest() bool { return w.tired && !w.due && !w.attempting }

func (w *workState) isWatchingFiles() bool {
	return w.recall != nil && len(w.recall.Until) > 0 && !w.attempting
}

// retryNow ends the wait after a failure or a recall.
func (w *workState) retryNow() {
	w.retryAt = time.Time{}
	w.hurried = true
}

// endWait ends the wait after a recall, but not that after a failure.
func (w *workState) endWait() {
	w.hurried = true
	if w.recall != nil {
		w.retryAt = time.Time{}
	}
}

// noteChange takes in a change of data, which may be the cure for whatever went wrong.
func (w *workState) noteChange() {
	w.retryNow()
	w.errorPause = backOff{}
	w.recallPause = backOff{}
}

// noteFiles ends the wait if one of the recall's files is newly there. One that was there when the
// command ended counts too, once: it may have appeared just after deploy looked.
func (w *workState) noteFiles(present []string) {
	for _, path := range w.recall.Until {
		isThere := slices.Contains(present, path)
		at := slices.Index(w.seenFiles, path)

		switch {
		case isThere && at < 0:
			w.seenFiles = append(w.seenFiles, path)
			w.endWait()
		case !isThere && at >= 0:
			w.seenFiles = slices.Delete(w.seenFiles, at, at+1)
		}
	}
}

// untilAttempt returns how long it is until an attempt should start.
func (s *state) untilAttempt(now time.Time) time.Duration {
	w := &s.work
	if w.attempting || !w.due && !w.touched {
		return forever
	}

	wait := max(w.retryAt.Sub(now), 0)
	for _, src := range s.sources {
		if !src.answered {
			wait = max(wait, s.settleBy.Sub(now))
		}
	}
	if s.awaitsTrial() {
		wait = max(wait, s.settleBy.Sub(now))
	}

	return wait
}

func (t *step) startAttempt() {
	w := &t.work
	w.attempting = true
	w.forNews = w.due
	w.due = false
	w.touched = false
	w.hurried = false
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
	w.tired = true
	w.stamp = e.stamp
	if e.warnings != nil {
		w.warnings = e.warnings
	}
	if e.ran || e.upToDate {
		w.outstandingAsked = true
	}
	if e.ran {
		w.lastEnded = t.now
		w.lastStatus = e.status
	}

	switch {
	case e.recall != nil:
		t.awaitRecall(*e.recall)
	case e.err != nil:
		t.awaitRetry(e.err)
	default:
		t.noteApplied()
	}

	if t.isEnding() {
		return
	}
	if e.ran && w.lastError == "" {
		t.tellOfAttempt(nil)
	}

	t.do.reload = e.ran || t.reloadWanted
	t.rereading = e.ran

	// Heat's answer to what the command did is the likeliest next change.
	switch {
	case e.signalled:
		t.afterReload = pollEager
	case e.ran && !w.isUnfinished():
		t.afterReload = pollSoon
	}
}

// isUnfinished reports whether the last attempt ended with a failure or a recall.
func (w *workState) isUnfinished() bool { return w.lastError != "" || w.recall != nil }

func (t *step) awaitRecall(recall cache.Recall) {
	w := &t.work
	if w.recall == nil || w.recall.Reason != recall.Reason {
		t.log(slog.LevelInfo, unfinishedMessage(recall))
	}

	w.recall = &recall
	w.due = true
	w.lastError = ""
	w.errorPause = backOff{}
	w.nextLook = t.now.Add(lookInterval)
	if w.hurried {
		return
	}

	pause := recallIntervals * t.plan.Interval
	if recall.Retry {
		pause = min(t.jitter(w.recallPause.next(t.plan.MinInterval, pause)), pause)
	}
	if recall.Within > 0 {
		pause = min(pause, recall.Within)
	}
	w.retryAt = t.now.Add(pause)
}

func unfinishedMessage(recall cache.Recall) string {
	return "the command has more to do: " + recall.Reason
}

func (t *step) awaitRetry(err error) {
	w := &t.work
	changedMeanwhile := w.due

	w.forgetRecall()
	w.due = true
	w.lastError = err.Error()
	if t.stopped {
		return // the stop is the likely cause, and there will be no retry
	}

	// A change that came meanwhile is tried at once: it may be the cure.
	if !changedMeanwhile {
		pause := t.jitter(w.errorPause.next(t.plan.MinInterval, t.plan.Interval))
		w.retryAt = t.now.Add(min(pause, t.plan.Interval))
	}

	message := problem.Describe(err) + "; it will be tried again"
	t.do.logs = append(t.do.logs, w.failures.failed(t.now, slog.LevelError, message))
	t.tellOfAttempt(err)
}

func (t *step) noteApplied() {
	w := &t.work
	w.forgetRecall()
	w.lastError = ""
	w.reason = ""
	w.errorPause = backOff{}

	if count := w.failures.recovered(); count > 0 {
		t.log(slog.LevelInfo, "recovered: the metadata is applied", slog.Int("failures", count))
	}
}

func (w *workState) forgetRecall() {
	w.recall = nil
	w.recallPause = backOff{}
	w.seenFiles = nil
}
