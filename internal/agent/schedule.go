package agent

import (
	"math/rand/v2"
	"time"
)

// eagerPolls is how many polls follow a signal at half the shortest pause. Heat takes a second or
// two to start the next deployment, and whoever waits for the stack waits for that poll.
const eagerPolls = 8

// A schedule gives pauses that double from min to max.
type schedule struct {
	min, max time.Duration
	step     time.Duration
	eager    int
}

// restart goes back to the shortest pause.
func (s *schedule) restart() { s.step = 0 }

// next returns the next pause. Its jitter is even about the step, so that it adds no polls, and wide
// enough that guests which boot together drift apart within minutes.
func (s *schedule) next() time.Duration {
	pause := min(s.min, s.max) / 2
	if s.eager > 0 {
		s.eager--
	} else {
		s.step = min(max(2*s.step, s.min), s.max)
		pause = s.step
	}
	return pause*4/5 + rand.N(pause*2/5+1)
}
