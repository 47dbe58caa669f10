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

// A snapshot is a source's last good data, and whether the cache has the same. A copy shares no mutable state.
type snapshot struct {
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

// A sourceStore fetches from one source, and keeps the newest data in memory and on disk. Another agent may
// be doing the same in the same cache.
type sourceStore struct {
	snapshot
	spec     source.Spec
	cache    cache.Cache
	readOnly bool
}

// Peek polls a source once, and returns what an agent would then hold. It writes and consumes nothing.
func Peek(ctx context.Context, c cache.Cache, spec source.Spec) ([]source.Document, error) {
	return new(Peeker).Peek(ctx, c, spec)
}

// A Peeker peeks again and again, and reads the cache only when that has changed. The zero Peeker is ready for use.
type Peeker struct{ store sourceStore }

// Peek is the function of that name.
func (p *Peeker) Peek(ctx context.Context, c cache.Cache, spec source.Spec) ([]source.Document, error) {
	// What a queue has given is merged into the saved data, and must not be merged twice.
	if p.store.spec.Source != spec.Source || spec.Queue {
		p.store = sourceStore{spec: spec, cache: c, readOnly: true}
	}
	err := p.store.fetch(ctx)

	return p.store.Documents, err
}

// pollLimit is far more than a poll's own timeouts add up to.
func pollLimit(spec source.Spec) time.Duration { return 5*time.Minute + 20*spec.Timeout }

// fetch polls once: fetch, save, and only then acknowledge. The documents may change even if it fails,
// when saving failed or another agent has saved newer ones.
func (s *sourceStore) fetch(ctx context.Context) (err error) {
	// A panic, in a library that parses what a server sent, only means that the source is down.
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("internal error (%T); please report it", v)
			s.cache.Log.Debug(string(debug.Stack()))
		}
	}()

	// Only root can read the cache, and --print should work for anyone.
	if err := s.refresh(); err != nil && !s.readOnly {
		return err
	}

	began := process.Now()
	result, err := s.spec.Source.Fetch(ctx)
	if err != nil {
		return err
	}

	if err := s.keep(ctx, result, began); err != nil {
		return err
	}
	s.lastSuccess = began

	if result.Ack != nil && !s.readOnly {
		// Zaqar redelivers a message that we failed to delete. Its content is already cached, so the command does
		// not run again.
		if err := result.Ack(ctx); err != nil && ctx.Err() == nil {
			logging.WarnOnce(s.cache.Log, s.spec.Name+": "+problem.Describe(err))
		}
	}

	return nil
}

// catchUp is called before the command runs. It loads data that another agent has saved since the last poll, and
// saves data that the poll failed to save: deploy treats the saved data as the newest, and would skip a deployment
// that is missing from it.
func (s *sourceStore) catchUp(ctx context.Context) error {
	_ = s.refresh() // polls report a file that cannot be read

	if !s.unsaved || s.asOf.IsZero() {
		return nil
	}

	return s.keep(ctx, source.Result{NoNews: true}, s.asOf)
}

// keep stores the result of a poll, and saves it unless the cache has the same or newer data.
func (s *sourceStore) keep(ctx context.Context, result source.Result, began process.Moment) error {
	if s.isStale(result) {
		result.Documents = s.Documents
	}

	if result.Merge == nil && !result.NoNews {
		s.unsaved = s.unsaved || !sameDocuments(s.Documents, result.Documents)
		s.Documents = result.Documents
		s.asOf = began
	}

	if s.readOnly {
		_ = s.reconcile(result.Merge) // a read-only run works without the saved data
		return nil
	}

	// Nearly every poll ends here, having neither read nor locked anything.
	if result.Merge == nil && !s.unsaved && s.isCurrent() {
		return nil
	}

	unlock, err := s.cache.LockState(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	if err := s.reconcile(result.Merge); err != nil {
		return err
	}

	return s.save()
}

// reconcile loads the data that another agent has saved, and then applies merge unless it is nil.
func (s *sourceStore) reconcile(merge func(source.Snapshot) source.Snapshot) error {
	if merge == nil {
		return s.refresh()
	}

	// An acknowledged message is never redelivered, so the file is read even if its times have not changed.
	if err := s.load(); err != nil && !s.readOnly {
		return err
	}

	merged := merge(s.Snapshot)
	if !sameDocuments(s.Documents, merged.Documents) || !jsondoc.Equal(s.Memo, merged.Memo) {
		s.Documents = merged.Documents
		s.Memo = merged.Memo
		s.unsaved = true
		// The merged data includes everything saved so far, so it is dated now and not at the poll's start.
		s.asOf = process.Now()
	}

	return nil
}

// save writes the snapshot if the disk has something else. The caller holds the state lock.
func (s *sourceStore) save() error {
	if !s.unsaved {
		return nil
	}

	if err := s.cache.SaveSnapshot(s.spec, s.Snapshot, s.asOf); err != nil {
		return err
	}
	s.version = s.cache.Version(s.spec.Name)
	s.unsaved = false

	return nil
}

// isCurrent reports whether the saved data is what this sourceStore last read or wrote.
func (s *sourceStore) isCurrent() bool { return s.loaded && s.cache.Version(s.spec.Name) == s.version }

// refresh is load, if the saved data has been replaced.
func (s *sourceStore) refresh() error {
	if s.isCurrent() {
		return nil
	}

	return s.load()
}

// load reads the saved data, and holds whichever is newer.
func (s *sourceStore) load() error {
	// The version comes first, so that a file replaced in between is read again.
	version := s.cache.Version(s.spec.Name)
	saved, err := s.cache.Saved(s.spec)
	if err != nil {
		return err
	}

	switch {
	case !saved.Ours:
		// Either the Python agent's data is being taken over, or the cache was emptied under us.
		if !s.loaded && s.asOf.IsZero() {
			s.Snapshot = saved.Snapshot
		}
		s.unsaved = len(s.Documents) > 0
	case s.isNewerThan(saved):
		s.unsaved = !sameDocuments(s.Documents, saved.Documents) || !jsondoc.Equal(s.Memo, saved.Memo)
	default:
		s.Snapshot = saved.Snapshot
		s.asOf = process.Moment{}
		s.unsaved = false
	}

	s.loaded = true
	s.version = version

	return nil
}

func (s *sourceStore) isNewerThan(saved cache.Saved) bool {
	// Another agent that saved a queue's data merged it with ours, and may have consumed the only copy.
	if s.asOf.IsZero() || s.spec.Queue && !s.unsaved {
		return false
	}

	return saved.AsOf.IsZero() || s.asOf.Sub(saved.AsOf) > 0
}

func sameDocuments(a, b []source.Document) bool {
	return slices.EqualFunc(a, b, func(a, b source.Document) bool {
		return a.Name == b.Name && jsondoc.Equal(a.Value, b.Value)
	})
}
