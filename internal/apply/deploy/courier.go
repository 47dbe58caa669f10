package deploy

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

const (
	// maxSending bounds the signals that are on their way at once.
	maxSending = 32
	// headStart is how long the next deployment waits for the last one's signal. It may be one that
	// cuts the network or reboots.
	headStart = 2 * time.Second
	// lastCall is how long deliveries may go on once Heat has listed new deployments, which cannot
	// start until this deploy has ended.
	lastCall = 3 * time.Second
	// quickRetries is how often a passing fault is retried by a deploy that no service will call again.
	quickRetries = 2
	// longestPause is that between two attempts, in polling intervals. The wait for a poll comes on top.
	longestPause = 7
)

// A timing says whether a result goes out straight after its run.
type timing bool

const (
	onTime  timing = false
	delayed timing = true
)

var errNewWork = errors.New("its signal has had no answer yet, and is left for later so that new deployments can start")

// A courier delivers results, each in a goroutine of its own, so that none holds up anything else.
type courier struct {
	session *session
	ctx     context.Context
	cancel  context.CancelCauseFunc
	slots   chan struct{}
	// runsOver is closed when nothing more is to run. From then on the agent does the retrying.
	runsOver   chan struct{}
	deliveries sync.WaitGroup

	// lastTried is closed after the first attempt at the latest result that was on time.
	lastTried chan struct{}
	// isSlow says that a signal has needed more than its head start.
	isSlow bool
}

func newCourier(ctx context.Context, s *session) *courier {
	c := &courier{session: s, slots: make(chan struct{}, maxSending), runsOver: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancelCause(ctx)

	return c
}

// deliver sends a result, and goes on trying while there are deployments to run.
func (c *courier) deliver(d deployment.Deployment, result jsondoc.Value, when timing) {
	tried := make(chan struct{})
	if when == onTime {
		c.lastTried = tried
	}

	c.deliveries.Go(func() {
		job := delivery{session: c.session, deployment: d, result: result, slots: c.slots}
		err := job.attempt(c.ctx, when)
		close(tried)

		for retries := 0; err != nil && c.pause(d, retries, err); retries++ {
			err = job.attempt(c.ctx, delayed)
		}

		c.session.notePending(d, err)
	})
}

// pause waits until the next attempt after err, and reports whether this deploy is to make it.
func (c *courier) pause(d deployment.Deployment, retries int, err error) bool {
	s := c.session
	asked, passing := retry.Passing(err)

	if passing && !s.Service && retries < quickRetries {
		pause, _ := retry.Policy{MaxWait: 2 * time.Second}.Wait(retries, asked)

		return retry.Sleep(c.ctx, pause)
	}

	pause := max(s.MinPause<<min(retries, 20), asked)
	pause = min(pause+rand.N(pause/5+1), longestPause*s.Interval)

	select {
	case <-c.ctx.Done():
		return false
	case <-c.runsOver:
		return false
	case <-time.After(pause):
		s.Log.Warn(fmt.Sprintf("deployment %s: trying again, since %s", d.Name, problem.Describe(err)))

		return true
	}
}

// letCatchUp gives the last result a head start over the next deployment. Once a signal has needed
// longer than that, nothing waits for another.
func (c *courier) letCatchUp() {
	if c.lastTried == nil || c.isSlow {
		return
	}

	select {
	case <-c.lastTried:
	case <-time.After(headStart):
		c.isSlow = true
	}
}

// finish waits for the attempts that are under way.
func (c *courier) finish() {
	close(c.runsOver)

	var watcher sync.WaitGroup
	if c.session.Service {
		watcher.Go(c.yieldToNewWork)
	}

	c.deliveries.Wait()
	c.cancel(nil)
	watcher.Wait()
}

// yieldToNewWork ends the deliveries soon after Heat has listed a deployment that we were not given.
func (c *courier) yieldToNewWork() {
	for retry.Sleep(c.ctx, watchInterval/4) {
		if c.session.hasNewWork() && retry.Sleep(c.ctx, lastCall) {
			c.cancel(errNewWork)
		}
	}
}

// hasNewWork reports whether Heat has listed a deployment that we were not given.
func (s *session) hasNewWork() bool {
	given := deployment.Rank(s.given.Deployments, nil)
	newest, _ := s.Metadata.Newest()

	return slices.ContainsFunc(newest.Deployments, func(d deployment.Deployment) bool { return !given.Lists(d.ID) })
}
