package agent

import (
	"context"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A poll is one fetch by a service, on its own copy of what the source gave before.
type poll struct {
	sourceStore
	policy retry.Policy
}

func (p poll) run(ctx context.Context) polled {
	ctx, cancel := context.WithTimeout(retry.With(ctx, p.policy), pollLimit(p.spec))
	defer cancel()

	before := p.Documents
	err := p.fetch(ctx)

	return polled{name: p.spec.Name, held: p.snapshot, changed: !sameDocuments(before, p.Documents), err: err}
}

// A poller owns the goroutines of one source. It decides nothing.
type poller struct {
	spec   source.Spec
	events chan<- event
	// due has room for the one poll that a source may have under way.
	due chan poll

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// newPoller returns a poller that, after delay, passes on the wake-ups of a source that can watch.
func newPoller(ctx context.Context, spec source.Spec, events chan<- event, delay time.Duration) *poller {
	ctx, cancel := context.WithCancel(ctx)
	p := &poller{spec: spec, events: events, due: make(chan poll, 1), ctx: ctx, cancel: cancel}
	p.running.Go(p.runPolls)

	if watcher, ok := spec.Source.(source.Watcher); ok {
		p.running.Go(func() {
			if retry.Sleep(ctx, delay) {
				watcher.Watch(ctx, func() { p.send(woken{name: spec.Name}) })
			}
		})
	}

	return p
}

func (p *poller) start(next poll) {
	select {
	case p.due <- next:
	case <-p.ctx.Done():
	}
}

// runPolls makes them all in one goroutine, since a new one would have to grow its stack each time.
func (p *poller) runPolls() {
	for {
		select {
		case next := <-p.due:
			p.send(next.run(p.ctx))
		case <-p.ctx.Done():
			return
		}
	}
}

// try tries candidate once, with no retry: its next turn is the retry.
func (p *poller) try(candidate Candidate, c cache.Cache) {
	p.running.Go(func() {
		name, err := candidate.try(p.ctx, c, false)
		p.send(tried{name: name, err: err})
	})
}

// send drops the event of a poller that is stopping: a poll that was cancelled has not failed.
func (p *poller) send(e event) {
	if p.ctx.Err() != nil {
		return
	}

	select {
	case p.events <- e:
	case <-p.ctx.Done():
	}
}

// stop returns once the poller will neither save nor send anything more.
func (p *poller) stop() {
	p.cancel()
	p.running.Wait()
}
