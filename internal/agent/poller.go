package agent

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A nudge asks a poller to change its pace. Several may be combined.
type nudge int

const (
	pollNow   nudge = 1 << iota
	pollSoon        // start again from the shortest pause
	pollEager       // Heat was signalled, so a change is likely
)

// A poller polls one source on its own schedule, so that a dead source delays no other.
type poller struct {
	holder
	log   *slog.Logger
	pace  schedule
	fault repeats
	// polled is called after each poll. It must not block.
	polled func()
	wake   chan struct{}
	stop   func()

	mu     sync.Mutex
	nudges nudge
	view   view
}

// A view is a poller's state, as others see it.
type view struct {
	status.Source
	min, max time.Duration
	optional bool
	docs     []source.Document
	// version grows whenever docs change; fresh is the version that the source last confirmed.
	version, fresh int
	answered       bool
	busySince      time.Time
}

func (p *poller) update(change func(*view)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.view)
}

func (p *poller) look() view {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.view
}

func (p *poller) nudge(n nudge) {
	p.mu.Lock()
	p.nudges |= n
	p.mu.Unlock()
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// start polls after delay, and then until stop is called.
func (p *poller) start(ctx context.Context, delay time.Duration) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	p.stop = func() {
		cancel()
		wg.Wait()
	}
	p.wake = make(chan struct{}, 1)
	p.view.Name, p.view.version = p.spec.Name, 1
	if p.load() == nil { // otherwise the first poll tries again, and reports it
		p.view.docs = p.docs
	}
	wg.Go(func() {
		for pause := delay; p.wait(ctx, pause); {
			pause = p.poll(ctx)
		}
	})
	if watcher, ok := p.spec.Source.(source.Watcher); ok {
		wg.Go(func() {
			if retry.Sleep(ctx, delay) {
				watcher.Watch(ctx, func() { p.nudge(pollNow) })
			}
		})
	}
}

// wait sleeps for pause, or less if nudged, and reports whether to poll.
func (p *poller) wait(ctx context.Context, pause time.Duration) bool {
	for due := time.Now().Add(pause); ctx.Err() == nil; {
		p.update(func(v *view) { v.NextPoll = new(due) })
		select {
		case <-ctx.Done():
			return false
		case <-time.After(time.Until(due)):
			return true
		case <-p.wake:
		}
		var asked nudge
		var failing bool
		p.update(func(v *view) {
			asked, p.nudges, failing = p.nudges, 0, v.Failing
			if p.pace.min != v.min || p.pace.max != v.max {
				p.pace.min, p.pace.max = v.min, v.max
				due = earlier(due, time.Now().Add(v.max))
			}
		})
		if asked&pollNow != 0 {
			return true
		}
		if asked&(pollSoon|pollEager) != 0 && !failing {
			if p.pace.restart(); asked&pollEager != 0 {
				p.pace.eager = eagerPolls
			}
			due = earlier(due, time.Now().Add(p.pace.next()))
		}
	}
	return false
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// poll fetches once, and returns the pause before the next.
func (p *poller) poll(ctx context.Context) time.Duration {
	policy := retry.Policy{Retries: 1, MaxWait: p.pace.max}
	p.update(func(v *view) {
		if v.busySince = time.Now(); v.Failing {
			policy.Retries = 0
		}
	})
	limited, cancel := context.WithTimeout(retry.With(ctx, policy), p.pollLimit())
	changed, err := p.fetch(limited)
	if cancel(); ctx.Err() != nil {
		return 0
	}
	if changed || err != nil {
		p.pace.eager = 0
	}
	if changed && err == nil {
		p.pace.restart()
	}
	asked, _ := retry.Passing(err)
	pause := max(p.pace.next(), min(asked, p.pace.max))

	p.update(func(v *view) {
		now := time.Now()
		if changed || len(v.docs) != len(p.docs) { // the saved data may have loaded late
			v.version++
		}
		v.docs, v.answered, v.busySince, v.Failing, v.NextPoll = p.docs, true, time.Time{}, err != nil, new(now.Add(pause))
		if err == nil {
			v.LastSuccess, v.fresh = &now, v.version
		} else {
			v.LastError = &status.Fault{Time: now, Code: problem.CodeOf(err), Message: err.Error(), Fix: problem.FixOf(err)}
		}
	})
	p.report(err, changed)
	p.polled()
	return pause
}

func (p *poller) report(err error, changed bool) {
	name := p.spec.Name
	if err != nil {
		level := slog.LevelError
		if p.look().optional {
			level = slog.LevelInfo
		}
		p.fault.failed(p.log, level, name+": "+problem.Describe(err))
		return
	}
	if count := p.fault.recovered(); count > 0 {
		p.log.Info(fmt.Sprintf("%s: recovered after %d failed polls", name, count))
	}
	p.log.Debug(name+": polled", "changed", changed)
}
