package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// maxRounds bounds how often one cycle follows metadata that points at another source.
const maxRounds = 5

var errBusy = errors.New("the deadline passed while another agent's command was running")

// A Mode says what one cycle is for.
type Mode int

const (
	// Apply runs the command if anything changed.
	Apply Mode = iota
	// Force runs it regardless.
	Force
	// Preview returns what Apply would use, and writes and consumes nothing.
	Preview
	// Print is Preview without the last good data of sources that are down.
	Print
)

// A PollResult is how one source fared.
type PollResult struct {
	source.Spec
	// Documents counts the source's own, without its deployments.
	Documents int
	Err       error
}

// A Cycle is the result of Once.
type Cycle struct {
	Plan      Plan
	Polls     []PollResult
	Documents []source.Document
	Ran       bool
}

// Failed reports whether a source that was asked for is down.
func (c Cycle) Failed() bool {
	return slices.ContainsFunc(c.Polls, func(o PollResult) bool { return o.Err != nil && !o.Optional })
}

// Once polls every source, retrying for a time, calls polled, and then does as mode says. Its error is
// the cache's or the command's: those of the sources are in the Cycle.
func (a *Agent) Once(ctx context.Context, plan Plan, mode Mode, polled func(Cycle)) (Cycle, error) {
	readOnly := mode == Preview || mode == Print
	if !readOnly {
		// Locking before fetching means that what is applied is never older than the last run's.
		unlock, err := lockWithinDeadline(ctx, plan)
		if err != nil {
			return Cycle{}, err
		}
		defer unlock()
	}

	plan, fetches := a.gather(ctx, plan, readOnly)
	if ctx.Err() != nil {
		return Cycle{}, context.Cause(ctx)
	}

	cycle := Cycle{Plan: plan}
	held := map[string]snapshot{}
	var saveErr error
	for _, spec := range plan.distinct() {
		f := fetches[spec.Source]
		if f.err == nil || mode != Print {
			// A service may have saved newer data while a slower source kept us waiting.
			saveErr = cmp.Or(saveErr, f.catchUp(ctx))
			held[spec.Name] = f.snapshot
		}

		outcome := PollResult{Spec: spec, Documents: len(held[spec.Name].Documents), Err: f.err}
		cycle.Polls = append(cycle.Polls, outcome)
	}

	r, warnings := a.newRun(plan, held)
	for _, warning := range warnings {
		a.Log.Warn(warning.Error())
	}

	cycle.Documents = r.docs
	polled(cycle)
	if readOnly || saveErr != nil {
		return cycle, saveErr
	}

	a.Results.Follow(r.collected)
	for _, spec := range plan.distinct() {
		f := fetches[spec.Source]
		a.Results.Polled(spec.Name, f.began, f.err)
	}

	r.force = mode == Force
	r.incomplete = cycle.Failed()
	result := r.apply(ctx)
	if reason := cmp.Or(result.failure, result.hold); reason != "" && result.err == nil {
		a.Log.Info("the command has more to do: " + reason)
	}
	cycle.Ran = result.ran

	return cycle, result.err
}

func lockWithinDeadline(ctx context.Context, plan Plan) (unlock func(), err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, cmp.Or(plan.Deadline, forever), errBusy)
	defer cancel()

	return plan.Cache.Lock(ctx)
}

// A fetched is a source that a one-shot run has polled.
type fetched struct {
	sourceStore
	began time.Time
	err   error
}

// gather fetches from all sources at once, and then from those that their metadata adds.
func (a *Agent) gather(ctx context.Context, plan Plan, readOnly bool) (Plan, map[source.Source]*fetched) {
	fetches := map[source.Source]*fetched{}
	var failed Candidate
	for round := 1; ; round++ {
		var added []*fetched
		var wg sync.WaitGroup
		for _, spec := range plan.distinct() {
			if fetches[spec.Source] != nil {
				continue
			}

			store := sourceStore{spec: spec, cache: plan.Cache, readOnly: readOnly}
			f := &fetched{sourceStore: store, began: time.Now()}
			fetches[spec.Source] = f
			added = append(added, f)
			wg.Go(func() { f.err = fetchWithRetries(ctx, plan, &f.sourceStore) })
		}
		wg.Wait()

		if len(added) == 0 || round == maxRounds {
			return plan, fetches
		}

		for _, f := range added {
			if f.err != nil {
				continue
			}
			if next, ok := a.Planner.Learn(ctx, f.spec.Name, f.Documents); ok {
				plan = next
			}
		}

		if plan.Candidate.IsSet() && !plan.Candidate.isSameAs(failed) {
			failed = plan.Candidate
			plan = a.tryOnce(ctx, plan, fetches, readOnly)
		}
	}
}

// tryOnce returns the plan that uses plan's Candidate if that works, and else plan.
func (a *Agent) tryOnce(ctx context.Context, plan Plan, fetches map[source.Source]*fetched, readOnly bool) Plan {
	hasAnswered := slices.ContainsFunc(plan.Sources, func(spec source.Spec) bool {
		f := fetches[spec.Source]

		return spec.Name == plan.Candidate.Replaces && f != nil && f.err == nil
	})

	// The Candidate is retried only if the source that it would replace has failed.
	trying, cancel := context.WithTimeout(ctx, cmp.Or(plan.Deadline, forever))
	defer cancel()
	if !hasAnswered && len(plan.Candidate.Sources) > 0 {
		trying = retry.With(trying, retry.For(cmp.Or(plan.Deadline, plan.Candidate.Sources[0].Timeout), plan.Interval))
	}

	name, err := plan.Candidate.try(trying, plan.Cache, readOnly)
	if err == nil {
		return a.Planner.Promote(ctx, name)
	}

	if ctx.Err() == nil {
		a.Log.Warn(problem.Describe(err))
	}

	return plan
}

// fetchWithRetries retries a transient fault, since a one-shot run has no next poll.
func fetchWithRetries(ctx context.Context, plan Plan, store *sourceStore) error {
	policy := retry.For(cmp.Or(plan.Deadline, store.spec.Timeout), plan.Interval)
	limit := cmp.Or(plan.Deadline, pollLimit(store.spec))
	if store.spec.Optional { // its absence must not hold up the others
		policy = retry.Policy{}
		limit = min(limit, plan.StartupWait)
	}

	ctx, cancel := context.WithTimeout(retry.With(ctx, policy), limit)
	defer cancel()

	return store.fetch(ctx)
}
