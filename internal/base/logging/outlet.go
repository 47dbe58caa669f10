package logging

import (
	"sync"
	"time"
)

const (
	// patience is how long a destination may hold up the program before it counts as stalled.
	patience = time.Second
	// maxBacklog bounds the bytes that wait for one destination.
	maxBacklog = 256 << 10
)

// An outlet writes entries to one destination, in order. While the destination keeps up, whoever logs
// waits for the write, so the log is in step with all other output and nothing is lost in a crash. Once it
// stalls, as a pipe does that nobody reads, entries are kept for it up to a limit, and counted after that.
type outlet struct {
	// failed takes each entry that could not be written.
	failed func(entry)
	// notice returns the entry that reports dropped lines.
	notice func(dropped int) entry

	mu   sync.Mutex
	sink sink
	// busy is the sink that is being written to, which may have been replaced since.
	busy sink

	backlog []entry
	size    int
	dropped int
	// drained is closed when the backlog has been written. It is nil while there is none.
	drained chan struct{}
	stalled bool
}

// replace makes next the destination, and closes the one before. next may be nil.
func (o *outlet) replace(next sink) {
	o.mu.Lock()
	defer o.mu.Unlock()

	old := o.sink
	o.sink = next

	switch old {
	case nil:
	case o.busy:
		// Closing ends a write that is stuck, or else waits for it.
		go old.Close()
	default:
		old.Close()
	}
}

func (o *outlet) isOpen() bool {
	o.mu.Lock()
	defer o.mu.Unlock()

	return o.sink != nil
}

// add starts the writing of e, and never blocks.
func (o *outlet) add(e entry) {
	o.mu.Lock()
	defer o.mu.Unlock()

	// After one is dropped all are, so that there is a single gap for the notice to mark.
	if o.dropped > 0 || o.size >= maxBacklog {
		o.dropped++

		return
	}

	o.backlog = append(o.backlog, e)
	o.size += e.size()

	// A goroutine runs only while there is something to write. It may never end, so nobody waits for that.
	if o.drained == nil {
		o.drained = make(chan struct{})
		go o.drain()
	}
}

// await waits for the backlog to be written, unless the destination has stalled.
func (o *outlet) await() {
	o.mu.Lock()
	stalled := o.stalled
	o.mu.Unlock()

	if !stalled {
		o.flush()
	}
}

// flush waits for the backlog to be written, for as long as its patience lasts.
func (o *outlet) flush() {
	o.mu.Lock()
	drained := o.drained
	o.mu.Unlock()

	if drained == nil {
		return
	}

	timer := time.NewTimer(patience)
	defer timer.Stop()

	select {
	case <-drained:
	case <-timer.C:
		o.mu.Lock()
		o.stalled = o.stalled || o.drained == drained
		o.mu.Unlock()
	}
}

func (o *outlet) drain() {
	for {
		next, ok := o.take()
		if !ok {
			return
		}
		if next.dropped > 0 {
			next.entry = o.notice(next.dropped)
		}

		if next.sink == nil || next.sink.write(next.entry) != nil {
			o.failed(next.entry)
		}
	}
}

// A task is one write: of an entry or, if dropped is not 0, of the notice.
type task struct {
	sink    sink
	entry   entry
	dropped int
}

// take returns the next task. If there is none, the outlet is at rest again.
func (o *outlet) take() (task, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()

	next := task{sink: o.sink}
	o.busy = o.sink

	switch {
	case len(o.backlog) > 0:
		next.entry = o.backlog[0]
		o.backlog[0] = entry{}
		o.backlog = o.backlog[1:]
		o.size -= next.entry.size()

	case o.dropped > 0:
		next.dropped = o.dropped
		o.dropped = 0

	default:
		close(o.drained)
		o.drained = nil
		o.backlog = nil
		o.busy = nil
		o.stalled = false

		return task{}, false
	}

	return next, true
}
