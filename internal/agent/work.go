package agent

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/command"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// work is the state of applying. It is guarded by Service.mu.
type work struct {
	status.Command
	// due says that the documents may have changed, and check only that the cache's files have.
	due, check bool
	// applying is set while a goroutine is at work, and news while that is because of due.
	applying, news bool
	// writingSince is zero while that goroutine waits for a lock or for the command.
	writingSince time.Time
	reason       string
	// versions are those of each source's documents when they were last applied.
	versions map[string]int
}

// An outcome is the result of one attempt to apply.
type outcome struct {
	ran      bool
	err      error
	stamp    stamp.Stamp
	versions map[string]int
}

// set changes the state in a way that is worth reporting.
func (s *Service) set(change func(*work)) {
	s.mu.Lock()
	change(&s.work)
	s.mu.Unlock()
	if s.controls.Changed != nil {
		s.controls.Changed()
	}
}

func (s *Service) snapshot() work {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.work
}

func (s *Service) busy() bool           { return s.snapshot().applying }
func (s *Service) commandRunning() bool { return s.snapshot().RunningSince != nil }

// consider starts applying if it is time. If it is not yet, it returns a channel that says when.
func (s *Service) consider(ctx context.Context) <-chan time.Time {
	if w := s.snapshot(); w.applying || !w.due && !w.check || ctx.Err() != nil {
		return nil
	}
	wait := time.Until(s.retryAt)
	for _, p := range s.pollers {
		if !s.seen[p].answered {
			wait = max(wait, time.Until(s.settleBy))
		}
	}
	if wait > 0 {
		return time.After(wait)
	}
	s.mu.Lock()
	s.work.applying, s.work.news, s.work.due, s.work.check = true, s.work.due, false, false
	s.mu.Unlock()
	c := s.plan.Cache
	go func() { s.applied <- s.applyNewest(ctx, c) }()
	return nil
}

// applyNewest waits for the cache's lock, and applies what the sources hold by then.
func (s *Service) applyNewest(ctx context.Context, c cache.Cache) outcome {
	unlock, err := c.Lock(ctx)
	if err != nil {
		return outcome{err: err}
	}
	defer unlock()
	s.mu.Lock()
	r, pollers := run{Agent: s.Agent, plan: s.plan, running: s.noteCommand}, s.pollers
	s.work.writingSince = time.Now()
	s.mu.Unlock()
	if r.plan.Cache.Dir != c.Dir {
		return outcome{}
	}

	began := time.Now()
	o, held := outcome{versions: map[string]int{}}, map[string][]source.Document{}
	for _, p := range pollers {
		v := p.look()
		held[v.Name], o.versions[v.Name] = v.docs, v.version
		r.incomplete = r.incomplete || v.Failing || !v.answered
		if p.spec.Queue {
			// A one-shot run beside us may have consumed and applied something newer.
			if saved, err := c.Saved(p.spec); err == nil && saved.Ours {
				held[v.Name] = saved.Documents
			}
		}
	}
	var warnings []error
	r.docs, warnings = r.plan.assemble(held)
	warned := map[string]bool{}
	for _, warning := range warnings {
		if warned[warning.Error()] = true; !s.warned[warning.Error()] {
			s.Log.Warn(warning.Error())
		}
	}
	s.warned = warned
	if o.ran, o.err = r.apply(ctx); o.err == nil {
		o.stamp = stamp.Take(began, c.Watched(r.docs))
	}
	return o
}

func (s *Service) noteCommand(changes cache.Changes, running bool) {
	s.set(func(w *work) {
		if w.RunningSince, w.writingSince = nil, time.Now(); running {
			w.RunningSince, w.writingSince, w.reason, w.NextTry = new(time.Now()), time.Time{}, changes.String(), nil
		}
	})
}

// finish takes in the outcome of applyNewest.
func (s *Service) finish(ctx context.Context, o outcome) {
	s.cacheStamp, s.retryAt = o.stamp, time.Time{}
	before := s.snapshot()
	switch {
	case ctx.Err() != nil:
	case o.err != nil:
		// A change that came meanwhile is tried at once: it may be the cure.
		if !before.due {
			s.retryAt = time.Now().Add(min(s.backOff.next(), s.backOff.max))
		}
		s.fault.failed(s.Log, slog.LevelError, problem.Describe(o.err)+"; it will be tried again")
	default:
		s.backOff.restart()
		if count := s.fault.recovered(); count > 0 {
			s.Log.Info("recovered: the metadata is applied", "failures", count)
		}
	}
	record := func(w *work) {
		w.applying, w.news, w.writingSince, w.due = false, false, time.Time{}, w.due || o.err != nil
		if o.ran {
			w.LastEnded, w.LastStatus = new(time.Now()), new(0)
			if failure, ok := errors.AsType[*command.Failure](o.err); ok {
				w.LastStatus = &failure.Status
			}
		}
		if o.err == nil {
			w.LastError, w.reason, w.NextTry, w.versions = "", "", nil, o.versions
		} else if w.LastError = o.err.Error(); !s.retryAt.IsZero() {
			w.NextTry = new(s.retryAt)
		}
	}
	if !before.news && !o.ran && o.err == nil { // a routine look at the cache
		s.mu.Lock()
		record(&s.work)
		s.mu.Unlock()
	} else {
		s.set(record)
	}
	if ctx.Err() != nil {
		return
	}
	if o.ran || s.reloadAfter {
		s.reload(ctx)
	}
	// Heat's answer to what the command did is the likeliest next change.
	if o.ran && s.plan.Cache.TakeSignal() {
		s.nudge(pollEager)
	} else if o.ran && o.err == nil {
		s.nudge(pollSoon)
	}
	if !s.snapshot().due && s.controls.Rested != nil {
		s.controls.Rested()
	}
}
