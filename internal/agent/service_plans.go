package agent

import (
	"context"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/source"
)

func (s *Service) learn(ctx context.Context, from source.Collected) {
	if plan, ok := s.Planner.Learn(ctx, from.Name, from.Documents); ok {
		s.adopt(ctx, planned{plan: plan})
	}
}

func (s *Service) reload(ctx context.Context) {
	plan, err := s.Planner.Reload(ctx)
	if err != nil {
		s.handle(ctx, reloadFailed{err: err})
		return
	}

	s.adopt(ctx, planned{plan: plan, reloaded: true})
}

// adopt gives each of the plan's sources a poller and its saved data, and then puts the plan in force.
func (s *Service) adopt(ctx context.Context, e planned) {
	if e.plan.Cache.Dir != s.state.plan.Cache.Dir {
		s.handle(ctx, cacheMoved{})
		return
	}

	// The old pollers stop first, so that none overwrites its successor's data.
	s.stopPollers(e.plan)

	e.newCandidate = s.candidatePoller == nil || !e.plan.Candidate.isSameAs(s.state.plan.Candidate)
	if e.newCandidate {
		s.replaceCandidatePoller(ctx)
	}

	e.saved = map[string]snapshot{}
	for _, spec := range e.plan.distinct() {
		if s.pollers[spec.Name] != nil {
			continue
		}

		store := sourceStore{spec: spec, cache: e.plan.Cache}
		_ = store.load() // the first poll tries again, and reports it
		e.saved[spec.Name] = store.snapshot
		s.pollers[spec.Name] = newPoller(ctx, spec, s.events, e.delay)
	}

	s.handle(ctx, e)
}

func (s *Service) replaceCandidatePoller(ctx context.Context) {
	if s.candidatePoller != nil {
		s.candidatePoller.stop()
	}

	s.candidatePoller = newPoller(ctx, source.Spec{}, s.events, 0)
}

// stopPollers stops those whose source is not in plan.
func (s *Service) stopPollers(plan Plan) {
	specs := plan.distinct()
	for name, p := range s.pollers {
		isKept := func(spec source.Spec) bool { return spec.Name == name && spec.Source == p.spec.Source }
		if !slices.ContainsFunc(specs, isKept) {
			p.stop()
			delete(s.pollers, name)
		}
	}
}
