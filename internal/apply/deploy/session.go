package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A session is one call of Runner.Run or Runner.Report.
type session struct {
	*Runner
	given   listing.Listing
	store   *store
	judge   *judge
	courier *courier
	runDir  string
	// report is nil unless the phases are over. Nothing is started then.
	report      *Report
	awaitedCure bool

	mu      sync.Mutex
	outcome Outcome
}

func newSession(r *Runner, given listing.Listing) *session {
	s := &session{Runner: r, given: given, store: newStore(r.Settings)}
	s.judge = &judge{metadata: r.Metadata, store: s.store, log: r.Log}

	return s
}

func (s *session) run(ctx context.Context) (Outcome, error) {
	if err := s.store.lock(ctx, func() { s.Log.Info("waiting for another deploy") }); err != nil {
		return Outcome{}, err
	}
	defer s.store.release()

	if err := s.store.load(); err != nil {
		return Outcome{}, err
	}
	s.warnOfUnapplied()
	s.judge.observe(s.given)
	s.openRunDir()
	s.courier = newCourier(ctx, s)

	// Results that are waiting go first, since a script may take hours.
	toStart, blocked := s.review(ctx)
	s.answerForPhases(ctx)
	for _, d := range toStart {
		switch {
		case ctx.Err() != nil:
		case s.report != nil:
			s.notePending(d, s.failUnreached(ctx, d))
		case blocked != nil:
			s.notePending(d, blocked)
		default:
			blocked = s.takeTurn(ctx, d)
		}
	}

	s.courier.finish()
	if ctx.Err() != nil {
		return s.outcome, context.Cause(ctx)
	}

	if err := s.prune(); err != nil {
		s.Log.Warn("the files of old deployments are not all removed: " + problem.Describe(err))
	}

	return s.outcome, nil
}

// takeTurn starts d, and says why no other deployment may follow, if that is so.
func (s *session) takeTurn(ctx context.Context, d deployment.Deployment) (blocked error) {
	err := s.start(ctx, d)
	s.notePending(d, err)

	// What is in the middle of its reboots is not overtaken, even while it is only held.
	if err != nil && s.store.lastRecord(d.ID).State == Rebooting {
		return s.waitFor(d, "has yet to run again after a reboot")
	}

	return nil
}

func (s *session) waitFor(d deployment.Deployment, what string) error {
	return &wait{reason: "deployment " + d.Name + " " + what, within: s.Interval, retry: true}
}

// review deals with every deployment that has been started before, and returns those that are to
// start. blocked says why none can, since deployments never overlap.
func (s *session) review(ctx context.Context) (toStart []deployment.Deployment, blocked error) {
	if s.report != nil && s.report.Deployed {
		return nil, nil
	}

	reviewed := map[string]bool{}
	for _, d := range s.given.Deployments {
		if d.Value.Kind() != jsondoc.Object {
			s.Log.Error(fmt.Sprintf("a deployment is %s, not an object, and is skipped", d.Value.Kind()))

			continue
		}
		if reviewed[d.ID] || !s.reviews(d) {
			continue
		}
		reviewed[d.ID] = true

		start, err := s.reviewOne(ctx, d)
		switch {
		case start && s.store.lastRecord(d.ID).Reboots > 0:
			toStart = slices.Insert(toStart, 0, d)
		case start:
			toStart = append(toStart, d)
		case errors.Is(err, errStillRunning):
			blocked = s.waitFor(d, "is still running")
		case errors.Is(err, errRebooting):
			blocked = s.waitFor(d, "has yet to run again after a reboot")
		}
		s.notePending(d, err)
	}

	return toStart, blocked
}

// reviewOne reports whether d is to start. An error means that it is pending.
func (s *session) reviewOne(ctx context.Context, d deployment.Deployment) (start bool, err error) {
	r, err := s.store.open(d)

	switch {
	case err != nil:
		return false, err
	case r.State == Pending || s.hasRebooted(r):
		return true, nil
	case r.State == Rebooting:
		return false, s.awaitReboot(ctx, d, r)
	case r.State == Running:
		return false, s.overseeOrphan(d, r)
	case r.State == Interrupted && s.wasEndedByPhases(r):
		s.failEnded(d)
	case r.State == Interrupted:
		return s.resume(d, r)
	case r.isUndelivered():
		return false, s.resend(d, r)
	}

	return false, nil
}

// A wait is why a deployment is pending although nothing has failed.
type wait struct {
	reason string
	// The agent should call again within this time, when one of these files appears, or, with retry,
	// after a pause that grows.
	within time.Duration
	until  []string
	retry  bool
}

func (w *wait) Error() string { return w.reason }

// notePending records that d must be looked at again because of err. It does nothing for nil.
func (s *session) notePending(d deployment.Deployment, err error) {
	if err == nil {
		return
	}

	message := fmt.Sprintf("deployment %s is pending: %s", d.Name, problem.Describe(err))
	isRebooting := errors.Is(err, errRebooting)
	if isRebooting {
		err = &wait{reason: err.Error(), within: s.Interval}
	}

	w, expected := errors.AsType[*wait](err)
	if expected {
		s.Log.Info(message)
	} else {
		s.Log.Warn(message)
		s.tellIfStuck(d, err)
		w = &wait{retry: true}
	}
	// Nothing has been asked of Heat in these cases, so there is no call for a long pause.
	if problem.CodeOf(err) == problem.MarkersUnusable || errors.Is(err, errStillRunning) {
		w.within = s.Interval
	}

	s.mu.Lock()
	defer s.mu.Unlock()

	s.outcome.Pending++
	s.outcome.Rebooting = s.outcome.Rebooting || isRebooting
	s.outcome.Recall = addTo(s.outcome.Recall, w, fmt.Sprintf("deployment %s: %v", d.Name, err))
}

// addTo returns a recall that also satisfies w. The first reason stands for all.
func addTo(recall cache.Recall, w *wait, reason string) cache.Recall {
	if recall.Reason == "" {
		recall.Reason = reason
	}
	if w.within > 0 && (recall.Within == 0 || w.within < recall.Within) {
		recall.Within = w.within
	}
	for _, path := range w.until {
		if !slices.Contains(recall.Until, path) {
			recall.Until = append(recall.Until, path)
		}
	}
	recall.Retry = recall.Retry || w.retry

	return recall
}
