package agent

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
)

// forever is a pause that does not end.
const forever = time.Duration(math.MaxInt64)

// pauseAfter returns the pause that follows last, between polls or between attempts to apply. After 0 comes
// MinInterval.
func (p Plan) pauseAfter(last time.Duration) time.Duration {
	return retry.Backoff(max(last, p.MinInterval/2), p.Interval, 1)
}

// jitter varies pause by a fifth either way. That adds no polls on average, and guests that boot together drift
// apart within minutes.
func jitter(pause time.Duration) time.Duration {
	return pause*4/5 + rand.N(pause*2/5+1)
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}

	return b
}
