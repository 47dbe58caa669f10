package deploy

import (
	"context"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

const (
	// curePolls is how long a failure waits for a cure, in the agent's shortest pauses. That covers the
	// first three polls after a change. longestCure bounds it.
	curePolls   = 8
	longestCure = 10 * time.Second
)

// A Report is how the phases ended.
type Report struct {
	// Failure is that of the step which failed, or nil.
	Failure *deployment.Failure
	// Began is when the phases did.
	Began process.Moment
	// Deployed says that Run has been through the list since then.
	Deployed bool
}

// Report signals the deployments that the phases apply. If a step failed before Run could do its work,
// it also fails those that were waiting to run, and delivers what Run would have.
func (r *Runner) Report(ctx context.Context, given listing.Listing, report Report) (Outcome, error) {
	if report.Deployed && !slices.ContainsFunc(given.Deployments, r.followsPhases) {
		return Outcome{}, nil
	}

	s := newSession(r, given)
	s.report = &report

	return s.runIfNeeded(ctx)
}

// answerForPhases gives their result to the deployments that no hook runs. Before the phases are over,
// that is known only of those that nothing will apply.
func (s *session) answerForPhases(ctx context.Context) {
	answered := map[string]bool{}
	for _, d := range s.given.Deployments {
		// Whatever Run has left pending is in its outcome already.
		isDue := s.report != nil
		if lacksGroup(d) {
			isDue = s.report == nil || !s.report.Deployed
		}
		if !isDue || answered[d.ID] || !s.followsPhases(d) || ctx.Err() != nil {
			continue
		}
		answered[d.ID] = true

		s.notePending(d, s.answerOne(ctx, d))
	}
}

func (s *session) answerOne(ctx context.Context, d deployment.Deployment) error {
	kept, err := s.read(s.store, d)
	if err != nil || kept.State != Pending {
		return err
	}

	switch {
	case lacksGroup(d):
		return s.conclude(ctx, d, deployment.Fail(deployment.StatusFailed,
			"its config is text and has no group, so nothing runs it; add `group: script` to the SoftwareConfig, "+
				"or list %s in [deploy] ignore_groups if another program applies it", d.Group))

	case s.report.Failure != nil:
		return s.failWithPhases(ctx, d, s.report.Failure)
	}

	return s.conclude(ctx, d, nil)
}

// failUnreached fails a deployment that has not run because the phases ended before its step.
func (s *session) failUnreached(ctx context.Context, d deployment.Deployment) error {
	asRun, _ := s.FindHook(d)
	if s.report.Failure == nil || s.ignores(asRun.Group) || s.store.files(d.ID).wasNotified() {
		return nil
	}

	failure := *s.report.Failure
	failure.Reason = "it was not run, since " + failure.Reason

	return s.failWithPhases(ctx, d, &failure)
}

// failWithPhases gives d the failure of a step, if anyone waits to hear of it. If not, d stays pending,
// and is applied once the step is mended.
func (s *session) failWithPhases(ctx context.Context, d deployment.Deployment, failure *deployment.Failure) error {
	if !signal.TargetOf(d).Wanted() {
		return nil
	}
	if err := s.judge.check(d); err != nil {
		return s.unlessObsolete(d, "is not signalled", err)
	}

	if s.awaitCure(ctx) {
		return &wait{reason: "a step has failed, and Heat has since listed more, which may be the cure", retry: true}
	}

	// The shutdown is the likely cause, and the phases run again after it.
	if err := s.holdForStop(ctx); err != nil {
		return err
	}

	return s.conclude(ctx, d, failure)
}

// awaitCure reports whether Heat lists a deployment that the phases did not have. Heat adds those of one
// update one by one, so under the service it first gives the rest a moment to arrive.
func (s *session) awaitCure(ctx context.Context) bool {
	if s.Service && !s.awaitedCure {
		s.awaitedCure = true

		patience := min(curePolls*s.MinPause, longestCure)
		limited, cancel := context.WithTimeout(ctx, patience)
		defer cancel()

		for limited.Err() == nil && !s.hasNewWork() {
			retry.Sleep(limited, patience/20)
		}
	}

	return s.hasNewWork() || ctx.Err() != nil
}

// conclude gives d a result without running it, which is a success if failure is nil.
func (s *session) conclude(ctx context.Context, d deployment.Deployment, failure *deployment.Failure) error {
	if err := s.checkBeforeStart(ctx, d); err != nil {
		return s.unlessObsolete(d, "is not signalled", err)
	}

	result := deployment.Success("the phases have run\n")
	if failure != nil {
		// A step sees all the metadata, so its output may quote any deployment.
		result = deployment.ForHeat(s.resultOf(d, failure), d, s.given.Deployments...)
	}

	r := s.newRecord(d, Unsent)
	r.Status = deployment.StatusOf(result)
	r.Ended = r.Started
	if err := s.store.conclude(d, r, result); err != nil {
		return err
	}
	s.courier.deliver(d, result, onTime)

	return nil
}

// wasEndedByPhases reports whether a run was cut short by the timeout of the phases that are being reported.
func (s *session) wasEndedByPhases(r record) bool {
	if s.report == nil || s.report.Failure == nil {
		return false
	}

	return r.Started.Sub(s.report.Began) >= 0 && isSameBoot(r.Started, s.report.Began)
}

// failEnded fails such a run, with its output so far.
func (s *session) failEnded(d deployment.Deployment) {
	failure := deployment.Fail(s.report.Failure.Status, "it was ended, since %s", s.report.Failure.Reason)
	failure.Stdout, failure.Stderr = s.logsOf(d).Read()

	s.finish(d, s.resultOf(d, failure), onTime)
}
