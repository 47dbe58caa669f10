package model

import (
	"context"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

const (
	// latency is that of each way, and lostReplyWait is how long a client waits for a reply.
	latency       = 60 * time.Millisecond
	lostReplyWait = 10 * time.Second
	// confirmationAge is the age of the oldest list that may confirm a signal.
	confirmationAge = 3 * time.Second
)

// A network lies between the guest and the cloud.
type network struct {
	// pollsFail and signalsFail refuse connections. losesReplies counts down signals whose answer never comes.
	pollsFail, signalsFail bool
	losesReplies           int
	// lag is the age of the list in Swift or Zaqar, and visible the newest that has been there.
	lag     time.Duration
	visible time.Time

	// given are the lists that the guest was given, and arrivals counts the signals of each config.
	given    []givenList
	arrivals map[*config]int
	polls    int

	pids      int
	kills     []time.Time
	lastFault time.Time
}

type givenList struct {
	version
	when time.Time
}

func refused() error { return retry.Retryable(problem.New(problem.ConnectionRefused, "refused"), 0) }

// call has the cloud act halfway through a request.
func (p *task) call(ctx context.Context, fails *bool, act func()) (err error) {
	if !retry.Sleep(ctx, latency) {
		return ctx.Err()
	}

	p.with(func() {
		if *fails || p.isDead {
			err = refused()
		} else {
			act()
		}
	})
	if !retry.Sleep(ctx, latency) {
		return ctx.Err()
	}

	return err
}

func (p *task) give(at time.Time) jsondoc.Value {
	v := p.versionAt(at)
	p.given = append(p.given, givenList{version: v, when: time.Now()})

	return v.list
}

// Fetch is a poll.
func (p *task) Fetch(ctx context.Context) (polled source.Result, err error) {
	err = p.call(ctx, &p.pollsFail, func() {
		p.polls++
		if at := time.Now().Add(-p.lag); at.After(p.visible) {
			p.visible = at
		}
		if p.collector == "heat" {
			p.visible = time.Now()
		}

		polled = source.One(p.collector, jsondoc.NewObject().With(deployment.Key, p.give(p.visible)))
	})

	return polled, err
}

// List asks Heat's API. A server that polls Swift has no login of its own.
func (p *task) List(ctx context.Context, target signal.Target) (list []deployment.Deployment, err error) {
	if p.collector == "request" && target.Login.AuthURL == "" {
		return nil, signal.ErrNoLogin
	}

	err = p.call(ctx, &p.signalsFail, func() { list = deployment.List(p.give(time.Now())) })

	return list, err
}

func (p *task) Withdraw(ctx context.Context, target signal.Target) error {
	return p.call(ctx, &p.signalsFail, func() {
		for _, r := range p.rows {
			if r.id == target.Queue {
				p.note("guest: empties the queue of %s", r.id)
				r.stored = nil
			}
		}
	})
}

func (p *task) Deliver(ctx context.Context, s signal.Signal) (jsondoc.Value, error) {
	isLost := false
	err := p.call(ctx, &p.signalsFail, func() {
		c := p.configs[s.Deployment.ID]
		isLost = p.losesReplies > 0
		if isLost {
			p.losesReplies--
		}
		p.note("guest: signals %s with status %s, reply lost: %v", c.id, deployment.StatusOf(s.Result), isLost)

		p.arrivals[c]++
		p.receive(message{
			from:    c,
			result:  s.Result,
			at:      time.Now(),
			excuse:  p.excuse(c),
			expires: time.Now().Add(signal.MessageLifetime),
		})
	})
	if !isLost {
		return s.Result, err
	}

	retry.Sleep(ctx, lostReplyWait)

	return s.Result, retry.Retryable(problem.New(problem.ConnectionTimeout, "timed out"), 0)
}

// excuse returns the one excuse for a signal of a config that is replaced: a list that the guest has just fetched did
// not show that, and no signal of ours was the cause.
func (p *task) excuse(c *config) string {
	r := p.receiver(c)
	if r == nil || r.config == c {
		return ""
	}

	for _, list := range slices.Backward(p.given) {
		isStale := list.when.After(r.config.created)

		switch {
		case time.Since(list.when) > confirmationAge:
			return ""
		case slices.Contains(list.configs, r.config):
		case isStale && p.collector == "request" && (c.row.transport == byCFN || c.row.transport == bySwift):
			return "Swift's list was stale, and there is no login for the true one"
		case isStale && time.Since(p.lastFault) < 2*time.Minute:
			return "the list was stale, and Heat's API had just failed"
		case !isStale && !r.config.byOurSignal:
			return "it was replaced between the poll and the signal"
		}
	}

	return ""
}
