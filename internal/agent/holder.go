package agent

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A holder fetches from one source and keeps its last good data, in memory and on disk.
type holder struct {
	spec     source.Spec
	cache    cache.Cache
	readOnly bool

	docs   []source.Document
	loaded bool        // docs started from what was on disk
	onDisk bool        // docs are saved
	stamp  stamp.Stamp // of the saved data, when it was loaded
}

// pollLimit is far more than a poll's own timeouts add up to.
func (h *holder) pollLimit() time.Duration { return 5*time.Minute + 20*h.spec.Timeout }

func (h *holder) load() error {
	began := time.Now()
	saved, err := h.cache.Saved(h.spec)
	if err == nil {
		h.stamp = stamp.Take(began, []string{h.cache.SavedPath(h.spec)})
		h.docs, h.loaded, h.onDisk = saved.Documents, true, saved.Ours
	}
	return err
}

// fetch polls once: fetch, save, and only then acknowledge. It reports whether the value of the
// documents changed. They may have even if there is an error, when saving failed.
func (h *holder) fetch(ctx context.Context) (changed bool, err error) {
	if !h.loaded {
		// Only root can read the cache, and --print should work for anyone.
		if err := h.load(); err != nil && !h.readOnly {
			return false, err
		}
	}
	result, err := h.safely(ctx)
	if err != nil {
		return false, err
	}
	before := h.docs
	if !result.NoNews {
		changed = !sameDocuments(before, result.Documents)
		h.docs, h.onDisk = result.Documents, h.onDisk && !changed
	} else if h.onDisk && !h.stamp.Current() {
		// A one-shot run beside us may have consumed the news, and then it is only on disk.
		if err := h.load(); err != nil {
			return false, err
		}
		if len(h.docs) == 0 { // the cache was emptied
			h.docs, h.onDisk = before, false
		}
		changed = !sameDocuments(before, h.docs)
	}
	if h.readOnly {
		return changed, nil
	}
	if !h.onDisk && (changed || len(h.docs) > 0) {
		if err := h.cache.Save(ctx, h.spec, h.docs); err != nil {
			return changed, err
		}
		h.onDisk = true
	}
	if result.Ack != nil {
		// What was not consumed comes again, and is then no change.
		if err := result.Ack(ctx); err != nil && ctx.Err() == nil {
			h.cache.Log.Warn(h.spec.Name + ": " + problem.Describe(err))
		}
	}
	return changed, nil
}

// Peek polls a source once, and returns what an agent would then hold. It writes and consumes nothing.
func Peek(ctx context.Context, c cache.Cache, spec source.Spec) ([]source.Document, error) {
	h := holder{spec: spec, cache: c, readOnly: true}
	_, err := h.fetch(ctx)
	return h.docs, err
}

// safely turns a panic, in a library that parses what a server sent, into a source that is down.
func (h *holder) safely(ctx context.Context) (result source.Result, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = fmt.Errorf("internal error (%T); please report it", v)
			h.cache.Log.Debug(string(debug.Stack()))
		}
	}()
	return h.spec.Source.Fetch(ctx)
}

func sameDocuments(a, b []source.Document) bool {
	return slices.EqualFunc(a, b, func(a, b source.Document) bool { return a.Name == b.Name && jsondoc.Equal(a.Value, b.Value) })
}
