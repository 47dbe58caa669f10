package agent

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A holding is a source's last good data, and how that stands to what is saved. A copy shares nothing
// that changes.
type holding struct {
	source.Snapshot
	// asOf is when the poll that gave the documents began. It is zero if they were read from disk.
	asOf process.Moment
	// lastSuccess is when this agent's last successful poll began.
	lastSuccess process.Moment

	// loaded says that the saved data has been read, and version is the one last read or written.
	loaded  bool
	version cache.Version
	// unsaved says that the disk has something else.
	unsaved bool

	dated dated
}

// A holder fetches from one source, and keeps the newest data in memory and on disk. Another agent may
// be doing the same in the same cache.
type holder struct {
	holding
	spec     source.Spec
	cache    cache.Cache
	readOnly bool
}

// Peek polls a source once, and returns what an agent would then hold. It writes and consumes nothing.
func Peek(ctx context.Context, c cache.Cache, spec source.Spec) ([]source.Document, error) {
	h := holder{spec: spec, cache: c, readOnly: true}
	err := h.fetch(ctx)

	return h.Documents, err
}

// pollLimit is far more than a poll's own timeouts add up to.
func pollLimit(spec source.Spec) time.Duration { return 5*time.Minute + 20*spec.Timeout }

// fetch polls once: fetch, save, and only then acknowledge. The documents may change even if it fails,
// when saving failed or another agent has saved newer ones.
func (h *holder) fetch(ctx context.Context) (err error) {
	// A panic, in a library that parses what a server sent, only means that the source is down.
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("internal error (%T); please report it", v)
			h.cache.Log.Debug(string(debug.Stack()))
		}
	}()

	// Only root can read the cache, and --print should work for anyone.
	if err := h.refresh(); err != nil && !h.readOnly {
		return err
	}

	began := process.NowAfter(h.lastSuccess)
	result, err := h.spec.Source.Fetch(ctx)
	if err != nil {
		return err
	}

	if err := h.keep(ctx, result, began); err != nil {
		return err
	}
	h.lastSuccess = began

	if result.Ack != nil && !h.readOnly {
		// What was not consumed comes again, and is then no change.
		if err := result.Ack(ctx); err != nil && ctx.Err() == nil {
			logging.WarnOnce(h.cache.Log, h.spec.Name+": "+problem.Describe(err))
		}
	}

	return nil
}

// catchUp comes before a run. It takes in what another agent has saved since the last poll, and saves
// what that poll could not: deploy takes the saved data for the newest, and would pass over a
// deployment that is not in it.
func (h *holder) catchUp(ctx context.Context) error {
	_ = h.refresh() // polls report a file that cannot be read

	if !h.unsaved || h.asOf.IsZero() {
		return nil
	}

	return h.keep(ctx, source.Result{NoNews: true}, h.asOf)
}

// keep takes in the result of a poll, and saves it unless the disk has the same or newer.
func (h *holder) keep(ctx context.Context, result source.Result, began process.Moment) error {
	if h.isStale(result) {
		result.Documents = h.Documents
	}

	if result.Merge == nil && !result.NoNews {
		h.unsaved = h.unsaved || !sameDocuments(h.Documents, result.Documents)
		h.Documents = result.Documents
		h.asOf = began
	}

	if h.readOnly {
		_ = h.reconcile(result.Merge) // what cannot be read is done without
		return nil
	}

	// Nearly every poll ends here, having neither read nor locked anything.
	if result.Merge == nil && !h.unsaved && h.isCurrent() {
		return nil
	}

	unlock, err := h.cache.LockState(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	if err := h.reconcile(result.Merge); err != nil {
		return err
	}

	return h.save()
}

// reconcile takes in what another agent has saved, and then the news in merge if that is not nil.
func (h *holder) reconcile(merge func(source.Snapshot) source.Snapshot) error {
	if merge == nil {
		return h.refresh()
	}

	// News that is acknowledged never comes again, so this does not rely on a file's times.
	if err := h.load(); err != nil && !h.readOnly {
		return err
	}

	merged := merge(h.Snapshot)
	if !sameDocuments(h.Documents, merged.Documents) || !jsondoc.Equal(h.Memo, merged.Memo) {
		h.Documents = merged.Documents
		h.Memo = merged.Memo
		h.unsaved = true
		// A merge holds all that was saved before it, whenever its poll began.
		h.asOf = process.Now()
	}

	return nil
}

// save writes the holding if the disk has something else. The caller holds the state lock.
func (h *holder) save() error {
	if !h.unsaved {
		return nil
	}

	if err := h.cache.SaveSnapshot(h.spec, h.Snapshot, h.asOf); err != nil {
		return err
	}
	h.version = h.cache.Version(h.spec.Name)
	h.unsaved = false

	return nil
}

// isCurrent reports whether the saved data is what this holder last read or wrote.
func (h *holder) isCurrent() bool { return h.loaded && h.cache.Version(h.spec.Name) == h.version }

// refresh is load, if the saved data has been replaced.
func (h *holder) refresh() error {
	if h.isCurrent() {
		return nil
	}

	return h.load()
}

// load reads the saved data, and holds whichever is newer.
func (h *holder) load() error {
	// The version comes first, so that a file replaced in between is read again.
	version := h.cache.Version(h.spec.Name)
	saved, err := h.cache.Saved(h.spec)
	if err != nil {
		return err
	}

	switch {
	case !saved.Ours:
		// Either the Python agent's data is being taken over, or the cache was emptied under us.
		if !h.loaded && h.asOf.IsZero() {
			h.Snapshot = saved.Snapshot
		}
		h.unsaved = len(h.Documents) > 0
	case h.isNewerThan(saved):
		h.unsaved = !sameDocuments(h.Documents, saved.Documents) || !jsondoc.Equal(h.Memo, saved.Memo)
	default:
		h.Snapshot = saved.Snapshot
		h.asOf = process.Moment{}
		h.unsaved = false
	}

	h.loaded = true
	h.version = version

	return nil
}

func (h *holder) isNewerThan(saved cache.Saved) bool {
	// Whoever saves a queue's data has started from what we saved, and may have the only copy.
	if h.asOf.IsZero() || h.spec.Queue && !h.unsaved {
		return false
	}

	return saved.AsOf.IsZero() || h.asOf.Sub(saved.AsOf) > 0
}

func sameDocuments(a, b []source.Document) bool {
	return slices.EqualFunc(a, b, func(a, b source.Document) bool {
		return a.Name == b.Name && jsondoc.Equal(a.Value, b.Value)
	})
}
