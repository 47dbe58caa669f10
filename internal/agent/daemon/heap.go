package daemon

import (
	"runtime"
	"sync"
	"time"
)

const (
	// trimSpacing is the least time between two trims.
	trimSpacing = 10 * time.Second
	// largeHeap is more than usual metadata ever needs, and is worth giving back at once.
	largeHeap = 8 << 20
)

// A heapTrimmer returns the free heap to the system after a burst of work. That takes a full garbage collection,
// and a stack's changes come seconds apart, so trims are spaced out. It is safe for concurrent use.
type heapTrimmer struct {
	// trim is debug.FreeOSMemory, or a stand-in.
	trim func()

	mu    sync.Mutex
	last  time.Time
	timer *time.Timer
}

// request trims now, or a few seconds later if the last trim was recent and the heap is small.
func (h *heapTrimmer) request() {
	h.stop()

	h.mu.Lock()
	defer h.mu.Unlock()

	wait := time.Until(h.last.Add(trimSpacing))
	if wait > 0 && heldHeap() < largeHeap {
		h.timer = time.AfterFunc(wait, h.request)

		return
	}

	h.last = time.Now()
	h.trim()
}

// stop cancels a delayed trim.
func (h *heapTrimmer) stop() {
	h.mu.Lock()
	defer h.mu.Unlock()

	if h.timer != nil {
		h.timer.Stop()
	}
}

func heldHeap() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)

	return stats.HeapSys - stats.HeapReleased
}
