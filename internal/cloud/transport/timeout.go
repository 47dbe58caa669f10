package transport

import (
	"context"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
)

// quickRepliesToReset is how many replies in a row must come within the first timeout before the timeout is reset.
// One poll may mix quick requests with a slow one, so a few quick replies prove nothing.
const quickRepliesToReset = 100

// An adaptiveTimeout is the time that a Client gives one attempt. It doubles after each timeout, from first to
// longest, so that requests to a slow server succeed in the end.
type adaptiveTimeout struct {
	first   time.Duration
	longest time.Duration

	mu           sync.Mutex
	current      time.Duration
	quickReplies int
}

func newAdaptiveTimeout(opts Options) *adaptiveTimeout {
	return &adaptiveTimeout{first: opts.Timeout, longest: max(opts.Timeout, opts.MaxTimeout), current: opts.Timeout}
}

// forAttempt returns the timeout of an attempt that begins now.
func (t *adaptiveTimeout) forAttempt(ctx context.Context) time.Duration {
	if retry.From(ctx).Slow {
		return t.longest
	}

	t.mu.Lock()
	defer t.mu.Unlock()

	return t.current
}

// raise doubles the timeout after an attempt has used up the given time, and reports whether it grew.
func (t *adaptiveTimeout) raise(given time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()

	t.quickReplies = 0
	t.current = max(t.current, min(2*given, t.longest))

	return t.current > given
}

// noteReply notes how long a reply took.
func (t *adaptiveTimeout) noteReply(took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()

	t.quickReplies++
	if took > t.first {
		t.quickReplies = 0
	}
	if t.quickReplies >= quickRepliesToReset {
		t.current = t.first
	}
}

// A timeLimit is the time that one attempt has.
type timeLimit struct {
	began  time.Time
	length time.Duration
}

func (a timeLimit) deadline() time.Time { return a.began.Add(a.length) }

// noteFailure lengthens the timeout if the attempt that failed with err has used all of its own, and
// returns err. reached says that there was a connection: a host that is not there is not worth a longer wait.
func (c *call) noteFailure(err error, reached bool) error {
	if time.Now().Before(c.limit.deadline()) {
		return err
	}

	if c.client.timeout.raise(c.limit.length) && reached {
		return retry.TimeoutRaised(err)
	}

	return err
}
