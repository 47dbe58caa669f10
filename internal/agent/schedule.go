package agent

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
)

// forever is a pause that does not end.
const forever = time.Duration(math.MaxInt64)

// pause returns pause number n, counting from 0, between polls or between attempts to apply.
func (p Plan) pause(n int) time.Duration { return retry.Backoff(p.MinInterval, p.Interval, n) }

// jitter is even about pause, so that it adds no polls, and wide enough that guests which boot
// together drift apart within minutes.
func jitter(pause time.Duration) time.Duration {
	return pause*4/5 + rand.N(pause*2/5+1)
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}

	return b
}
