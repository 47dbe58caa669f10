package logging

import (
	"sync"
	"time"
)

const (
	// stallTimeout is how long a destination may hold up the program before it counts as stalled.
	stallTimeout = time.Second
	// maxBacklog bounds the bytes that wait for one destination.
	maxBacklog = 256 << 10
)

// An asyncWriter writes entries to one destination, in order. While the destination keeps up, whoever logs
// waits for the write, so the log is in step with all other output and nothing is lost in a crash. Once it
// stalls, as a pipe does that nobody reads, entries are kept for it up to a limit, and counted after that.
type asyncWriter struct {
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
func (w *asyncWriter) replace(next sink) {
	w.mu.Lock()
	defer w.mu.Unlock()

	old := w.sink
	w.sink = next

	switch old {
	case nil:
	case w.busy:
		// Closing ends a write that is stuck, or else waits for it.
		go old.Close()
	default:
		old.Close()
	}
}

func (w *asyncWriter) isOpen() bool {
	w.mu.Lock()
	defer w.mu.Unlock()

	return w.sink != nil
}

// add starts the writing of e, and never blocks.
func (w *asyncWriter) add(e entry) {
	w.mu.Lock()
	defer w.mu.Unlock()

	// Once an entry is dropped, all are until the backlog drains, so that the log has a single gap.
	if w.dropped > 0 || w.size >= maxBacklog {
		w.dropped++

		return
	}

	w.backlog = append(w.backlog, e)
	w.size += e.size()

	// The goroutine runs only while there is a backlog. A write may block for ever, so nothing joins it.
	if w.drained == nil {
		w.drained = make(chan struct{})
		go w.drain()
	}
}

// await waits for the backlog to be written, unless the destination has stalled.
func (w *asyncWriter) await() {
	w.mu.Lock()
	stalled := w.stalled
	w.mu.Unlock()

	if !stalled {
		w.flush()
	}
}

// flush waits for the backlog to be written, for up to stallTimeout.
func (w *asyncWriter) flush() {
	w.mu.Lock()
	drained := w.drained
	w.mu.Unlock()

	if drained == nil {
		return
	}

	timer := time.NewTimer(stallTimeout)
	defer timer.Stop()

	select {
	case <-drained:
	case <-timer.C:
		w.mu.Lock()
		w.stalled = w.stalled || w.drained == drained
		w.mu.Unlock()
	}
}

func (w *asyncWriter) drain() {
	for {
		next, ok := w.take()
		if !ok {
			return
		}
		if next.dropped > 0 {
			next.entry = w.notice(next.dropped)
		}

		if next.sink == nil || next.sink.write(next.entry) != nil {
			w.failed(next.entry)
		}
	}
}

// A task is one write: of an entry or, if dropped is not 0, of the notice.
type task struct {
	sink    sink
	entry   entry
	dropped int
}

// take returns the next task. If there is none, the asyncWriter is at rest again.
func (w *asyncWriter) take() (task, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()

	next := task{sink: w.sink}
	w.busy = w.sink

	switch {
	case len(w.backlog) > 0:
		next.entry = w.backlog[0]
		w.backlog[0] = entry{}
		w.backlog = w.backlog[1:]
		w.size -= next.entry.size()

	case w.dropped > 0:
		next.dropped = w.dropped
		w.dropped = 0

	default:
		close(w.drained)
		w.drained = nil
		w.backlog = nil
		w.busy = nil
		w.stalled = false

		return task{}, false
	}

	return next, true
}
