package listing

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

var errStopped = errors.New("told to stop")

func (r *rig) nextPollIn(pause time.Duration) { r.sources[0].NextPoll = new(time.Now().Add(pause)) }

// wantConfirmed checks how long Confirm takes, and how many polls the Tracker has made by then.
func (r *rig) wantConfirmed(tracker *Tracker, took time.Duration, polls int) {
	r.Helper()

	began := time.Now()
	testkit.Check(r, tracker.Confirm(r.Context()))

	testkit.Equal(r, "time to confirm", time.Since(began).Round(time.Second), took)
	testkit.Equal(r, "polls of its own", r.polls, polls)
}

// after changes the service's first source once the pause is over.
func (r *rig) after(pause time.Duration, change func(*polledSource)) {
	time.AfterFunc(pause, func() { r.changeCFN(change) })
}

func succeed(s *polledSource) {
	s.began = time.Now()
	s.Failing = false
}

func fail(s *polledSource) {
	s.Failing = true
	s.LastError = &status.Fault{Time: time.Now(), Code: problem.ProxyUnreachable, Message: "no proxy", Fix: "mend it"}
}

func TestConfirmWaitsForTheServicesNextPoll(t *testing.T) {
	withRig(t, "and adds none", func(r *rig) {
		r.nextPollIn(40 * time.Second)
		r.after(40*time.Second, func(s *polledSource) {
			r.saveList("cfn", "new")
			succeed(s)
		})
		tracker := NewTracker(r.opts)

		r.wantConfirmed(tracker, 40*time.Second, 0)
		r.wantNewest(tracker, "cfn: new")
	})

	withRig(t, "and not for one that began before the call", func(r *rig) {
		earlier := time.Now().Add(-time.Second)
		r.nextPollIn(10 * time.Second)
		r.after(2*time.Second, func(s *polledSource) { s.began = earlier })
		r.after(10*time.Second, succeed)

		r.wantConfirmed(NewTracker(r.opts), 10*time.Second, 0)
	})

	withRig(t, "although the last one failed", func(r *rig) {
		r.changeCFN(fail)
		r.nextPollIn(10 * time.Second)
		r.after(10*time.Second, succeed)

		r.wantConfirmed(NewTracker(r.opts), 10*time.Second, 0)
	})

	withRig(t, "and fails with it", func(r *rig) {
		r.nextPollIn(10 * time.Second)
		r.after(10*time.Second, fail)

		err := NewTracker(r.opts).Confirm(r.Context())

		testkit.Problem(r, err, problem.ProxyUnreachable, "no proxy", "mend it")
		testkit.Equal(r, "unconfirmed", errors.Is(err, ErrUnconfirmed), true)
		testkit.Equal(r, "polls of its own", r.polls, 0)
	})

	withRig(t, "until it is put off", func(r *rig) {
		r.nextPollIn(10 * time.Second)
		r.after(5*time.Second, func(*polledSource) { r.nextPollIn(time.Hour) })

		r.wantConfirmed(NewTracker(r.opts), 5*time.Second+pollTime, 1)
	})

	withRig(t, "until it is told to stop", func(r *rig) {
		r.nextPollIn(10 * time.Second)
		ctx, cancel := context.WithTimeoutCause(r.Context(), time.Second, errStopped)
		defer cancel()

		testkit.Equal(r, "error", NewTracker(r.opts).Confirm(ctx), errStopped)
	})
}

func TestConfirmPollsForItself(t *testing.T) {
	for name, arrange := range map[string]func(*rig){
		"under a one-shot run":             func(r *rig) { r.opts.Handover.Service = false },
		"called by hand":                   func(r *rig) { r.opts.Handover = nil },
		"with a file given by hand":        func(r *rig) { r.give(r.TempDir() + "/site.json") },
		"when the next poll is far off":    func(r *rig) { r.nextPollIn(40*time.Second + time.Millisecond) },
		"when no poll is planned":          func(r *rig) { r.sources[0].NextPoll = nil },
		"when the service does not answer": func(r *rig) { r.service = status.Unresponsive },
	} {
		withRig(t, name, func(r *rig) {
			r.nextPollIn(10 * time.Second)
			r.saveList("cfn", "saved-before")
			arrange(r)
			tracker := NewTracker(r.opts)

			r.wantConfirmed(tracker, pollTime, 1)
			r.wantNewest(tracker, "cfn: polled")
		})
	}
}

func TestWhatAPollOfItsOwnChanges(t *testing.T) {
	withRig(t, "the list is fresh from when it began", func(r *rig) {
		r.heard("cfn", time.Hour)
		tracker := NewTracker(r.opts)

		r.wantConfirmed(tracker, pollTime, 1)
		r.wantStaleAfter(tracker, time.Minute-pollTime)
	})

	withRig(t, "metadata with no list withdraws Heat's", func(r *rig) {
		r.answer = []source.Document{document(r.T, "cfn", `{}`)}
		tracker := NewTracker(r.opts)

		r.wantConfirmed(tracker, pollTime, 1)
		r.wantNewest(tracker, ":")
	})

	withRig(t, "but not one that was given by hand", func(r *rig) {
		r.give(r.TempDir() + "/site.json")
		r.answer = []source.Document{document(r.T, "cfn", `{}`)}
		tracker := NewTracker(r.opts)

		r.wantConfirmed(tracker, pollTime, 1)
		r.wantNewest(tracker, "site: given")
	})

	withRig(t, "with no transport the files stand", func(r *rig) {
		r.heard("cfn", time.Hour)
		r.pollErr = ErrNoTransport
		tracker := NewTracker(r.opts)

		r.wantConfirmed(tracker, pollTime, 1)
		r.wantNewest(tracker, "cfn: given")
		r.wantStale(tracker, false)
	})

	withRig(t, "a failure changes nothing", func(r *rig) {
		r.heard("cfn", time.Hour)
		r.pollErr = problem.New(problem.Unavailable, "Heat is down")
		tracker := NewTracker(r.opts)

		err := tracker.Confirm(r.Context())

		testkit.Problem(r, err, problem.Unavailable, "Heat is down")
		testkit.Equal(r, "unconfirmed", errors.Is(err, ErrUnconfirmed), true)
		r.wantNewest(tracker, "cfn: given")
		r.wantStale(tracker, true)
	})

	// A rollback brings back what the service has saved already, so the service saves nothing.
	withRig(t, "it stands until the service has polled again", func(r *rig) {
		r.saveList("cfn", "given")
		r.changeCFN(succeed)
		tracker := NewTracker(r.opts)

		r.wantConfirmed(tracker, pollTime, 1)
		r.wantNewest(tracker, "cfn: polled")

		r.changeCFN(succeed)
		r.wantNewest(tracker, "cfn: given")

		first, _ := tracker.Newest()
		again, _ := tracker.Newest()
		testkit.Equal(r, "the slice is the same", &again.Deployments[0], &first.Deployments[0])
	})
}

func TestNoPollIsSpentOnTheAgentsLocalList(t *testing.T) {
	withRig(t, "under a service", func(r *rig) {
		r.give(r.opts.Cache.Path("site"))

		r.wantConfirmed(NewTracker(r.opts), 0, 0)
	})
}

func TestCallersShareAPoll(t *testing.T) {
	withRig(t, "if it began after they called", func(r *rig) {
		tracker := NewTracker(r.opts)

		// The first starts a poll, which is too early for the rest.
		var callers sync.WaitGroup
		errs := make([]error, 5)
		for i := range errs {
			callers.Go(func() { errs[i] = tracker.Confirm(r.Context()) })
			time.Sleep(pollTime / 10)
		}
		callers.Wait()

		testkit.Check(r, errors.Join(errs...))
		testkit.Equal(r, "polls", r.polls, 2)
	})

	withRig(t, "and one that is told to stop does not wait for it", func(r *rig) {
		tracker := NewTracker(r.opts)
		first := make(chan error)
		go func() { first <- tracker.Confirm(r.Context()) }()
		time.Sleep(pollTime / 10)

		ctx, cancel := context.WithTimeoutCause(r.Context(), pollTime/10, errStopped)
		defer cancel()

		testkit.Equal(r, "error", tracker.Confirm(ctx), errStopped)
		testkit.Check(r, <-first)
		testkit.Equal(r, "polls", r.polls, 1)
	})
}
