package agent

import (
	"math"
	"math/rand/v2"
	"time"
)

// forever is a pause that does not end.
const forever = time.Duration(math.MaxInt64)

// A backOff gives pauses that double. The zero backOff starts from the shortest.
type backOff struct{ last time.Duration }

func (b *backOff) next(shortest, longest time.Duration) time.Duration {
	b.last = min(max(2*b.last, shortest), longest)

	return b.last
}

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
