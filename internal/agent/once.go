package agent

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"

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

// An Outcome is how one source fared.
type Outcome struct {
	source.Spec
	// Documents counts the source's own, without its deployments.
	Documents int
	Err       error
}

// A Cycle is the result of Once.
type Cycle struct {
	Plan      Plan
	Outcomes  []Outcome
	Documents []source.Document
	Ran       bool
}

// Failed reports whether a source that was asked for is down.
func (c Cycle) Failed() bool {
	return slices.ContainsFunc(c.Outcomes, func(o Outcome) bool { return o.Err != nil && !o.Optional })
}

// Once polls every source, retrying for a time, calls polled, and then does as mode says. Its error is
// the cache's or the command's: those of the sources are in the Cycle.
func (a *Agent) Once(ctx context.Context, plan Plan, mode Mode, polled func(Cycle)) (Cycle, error) {
	readOnly := mode == Preview || mode == Print
	if !readOnly {
		// Locking before fetching means that what is applied is never older than the last run's.
		waiting, cancel := context.WithTimeoutCause(ctx, cmp.Or(plan.Deadline, math.MaxInt64), errBusy)
		unlock, err := plan.Cache.Lock(waiting)
		if cancel(); err != nil {
			return Cycle{}, err
		}
		defer unlock()
	}
	plan, fetches := a.gather(ctx, plan, readOnly)
	if ctx.Err() != nil {
		return Cycle{}, context.Cause(ctx)
	}
	cycle, held := Cycle{Plan: plan}, map[string][]source.Document{}
	for _, spec := range plan.distinct() {
		f := fetches[spec.Source]
		if f.err == nil || mode != Print {
			held[spec.Name] = f.docs
		}
		cycle.Outcomes = append(cycle.Outcomes, Outcome{spec, len(held[spec.Name]), f.err})
	}
	docs, warnings := plan.assemble(held)
	for _, warning := range warnings {
		a.Log.Warn(warning.Error())
	}
	cycle.Documents = docs
	if polled(cycle); readOnly {
		return cycle, nil
	}
	var err error
	cycle.Ran, err = run{Agent: a, plan: plan, docs: docs, force: mode == Force, incomplete: cycle.Failed()}.apply(ctx)
	return cycle, err
}

type fetched struct {
	holder
	err error
}

// gather fetches from all sources at once, and then from those that their metadata adds.
func (a *Agent) gather(ctx context.Context, plan Plan, readOnly bool) (Plan, map[source.Source]*fetched) {
	fetches := map[source.Source]*fetched{}
	for round := 1; ; round++ {
		var fresh []*fetched
		var wg sync.WaitGroup
		for _, spec := range plan.distinct() {
			if fetches[spec.Source] != nil {
				continue
			}
			f := &fetched{holder: holder{spec: spec, cache: plan.Cache, readOnly: readOnly}}
			fetches[spec.Source], fresh = f, append(fresh, f)
			policy, limit := retry.For(cmp.Or(plan.Deadline, spec.Timeout), plan.Interval), cmp.Or(plan.Deadline, f.pollLimit())
			if spec.Optional { // its absence must not hold up the others
				policy, limit = retry.Policy{}, min(limit, plan.StartupWait)
			}
			wg.Go(func() {
				ctx, cancel := context.WithTimeout(retry.With(ctx, policy), limit)
				defer cancel()
				_, f.err = f.fetch(ctx)
			})
		}
		if wg.Wait(); len(fresh) == 0 || round == maxRounds {
			return plan, fetches
		}
		for _, f := range fresh {
			if f.err != nil {
				continue
			}
			if next, ok := a.Planner.Learn(ctx, f.spec.Name, f.docs); ok {
				plan = next
			}
		}
	}
}
