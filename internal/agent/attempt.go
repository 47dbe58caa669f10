package agent

import (
	"context"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
)

// An attempt is what the goroutine that applies needs to know of the state.
type attempt struct {
	plan       Plan
	stores     []sourceStore
	moved      bool
	incomplete bool
}

func (s *state) attempt() attempt {
	a := attempt{
		plan:  s.plan,
		moved: s.moved,
	}
	for _, src := range s.sources {
		a.stores = append(a.stores, sourceStore{snapshot: src.held, spec: src.spec, cache: s.plan.Cache})
		if !src.isUp() {
			a.incomplete = true
		}
	}

	return a
}

// applyNewest waits for the cache's lock, and applies what the sources hold by then.
func (s *Service) applyNewest(ctx context.Context, c cache.Cache) applied {
	unlock, err := c.Lock(ctx)
	if err != nil {
		return applied{runResult: runResult{err: err}}
	}
	defer unlock()
	s.send(lockTaken{})

	s.mu.Lock()
	a := s.state.attempt()
	s.mu.Unlock()
	if a.moved {
		return applied{}
	}

	began := time.Now()
	held := map[string]snapshot{}
	for _, store := range a.stores {
		// A one-shot run beside us may have saved and applied something newer.
		if err := store.catchUp(ctx); err != nil {
			return applied{runResult: runResult{err: err}}
		}
		held[store.spec.Name] = store.snapshot
	}

	r, warnings := s.newRun(a.plan, held)
	r.incomplete = a.incomplete
	r.send = s.send

	for _, warning := range warnings {
		logging.WarnOnce(s.Log, warning.Error())
	}

	outcome := applied{runResult: r.apply(ctx)}
	if outcome.err == nil {
		outcome.stamp = stamp.Take(began, c.Watched(r.docs))
	}

	return outcome
}
