package transport

import (
	"context"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
)

// calmReplies is how many replies in a row must come within the first timeout for that to hold again.
// One poll may mix quick requests with a slow one, so a few say nothing.
const calmReplies = 100

// A patience is the time that a Client gives one attempt. It doubles after each timeout, from first
// to longest, so that a server that is slow is heard in the end.
type patience struct {
	first   time.Duration
	longest time.Duration

	mu      sync.Mutex
	current time.Duration
	calm    int
}

func newPatience(opts Options) *patience {
	return &patience{first: opts.Timeout, longest: max(opts.Timeout, opts.MaxTimeout), current: opts.Timeout}
}

// timeout returns that of an attempt which begins now.
func (p *patience) timeout(ctx context.Context) time.Duration {
	if retry.From(ctx).Slow {
		return p.longest
	}

	p.mu.Lock()
	defer p.mu.Unlock()

	return p.current
}

// ranOut notes that an attempt was given so long in vain, and reports whether the next gets longer.
func (p *patience) ranOut(given time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()

	p.calm = 0
	p.current = max(p.current, min(2*given, p.longest))

	return p.current > given
}

// answered notes how long a reply took.
func (p *patience) answered(took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()

	p.calm++
	if took > p.first {
		p.calm = 0
	}
	if p.calm >= calmReplies {
		p.current = p.first
	}
}

// An allowance is the time that one attempt has.
type allowance struct {
	began  time.Time
	length time.Duration
}

func (a allowance) deadline() time.Time { return a.began.Add(a.length) }

// noteFailure lengthens the timeout if the attempt that failed with err has used all of its own, and
// returns err. reached says that there was a connection: a host that is not there is not worth a longer wait.
func (c *call) noteFailure(err error, reached bool) error {
	if time.Now().Before(c.allowed.deadline()) {
		return err
	}

	if c.client.patience.ranOut(c.allowed.length) && reached {
		return retry.TimeoutRaised(err)
	}

	return err
}
