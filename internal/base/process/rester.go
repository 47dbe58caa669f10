package process

import (
	"runtime"
	"sync"
	"time"
)

const (
	// restSpacing is the least time between two rests.
	restSpacing = 10 * time.Second
	// largeHeap is more than usual metadata ever needs, and is worth giving back at once.
	largeHeap = 8 << 20
)

// A Rester spaces out rests. A stack's changes come seconds apart, and giving back the same pages after
// each, only to map them again, would be a large part of its cost. It is safe for concurrent use.
type Rester struct {
	// Rest is the function of that name, or a stand-in.
	Rest func()

	mu    sync.Mutex
	last  time.Time
	timer *time.Timer
}

// Request rests now or, if the last rest was only just now and little has built up, a few seconds later.
func (r *Rester) Request() {
	r.Stop()

	r.mu.Lock()
	defer r.mu.Unlock()

	wait := time.Until(r.last.Add(restSpacing))
	if wait > 0 && heldHeap() < largeHeap {
		r.timer = time.AfterFunc(wait, r.Request)

		return
	}

	r.last = time.Now()
	r.Rest()
}

// Stop cancels a rest that has been put off.
func (r *Rester) Stop() {
	r.mu.Lock()
	defer r.mu.Unlock()

	if r.timer != nil {
		r.timer.Stop()
	}
}

func heldHeap() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)

	return stats.HeapSys - stats.HeapReleased
}
