package listing

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// Options say where a Tracker learns of changes.
type Options struct {
	// Given is what the command was started with.
	Given Listing
	Cache cache.Cache
	// Handover is that of the agent which started the command, or nil.
	Handover *cache.Handover
	// Service returns the state of the cache's service, which may not be running.
	Service func() status.Report
	// Poll asks Heat now, and returns the documents of its transports. It returns ErrNoTransport if
	// none is configured.
	Poll func(context.Context) ([]source.Document, error)
	// Interval is the time between the service's polls at rest.
	Interval time.Duration
}

// A Tracker knows the newest list that anyone on this guest has seen. It is safe for concurrent use.
type Tracker struct {
	opts Options
	// fromAgent says that the given list is a file of the cache, so what an agent saves is its sequel.
	fromAgent bool

	mu     sync.Mutex
	newest Listing
	// asOf is when newest was last known to be right, apart from the service's polls. It may be zero.
	asOf time.Time
	// savedAs holds the versions of the saved data that have been looked at, by source.
	savedAs map[string]cache.Version
	file    os.FileInfo
	// fromOwnPoll says that newest is what a poll of our own gave, which nobody has saved.
	fromOwnPoll bool

	// polling is held for one poll of our own, and guards lastPoll.
	polling  chan struct{}
	lastPoll poll
}

// NewTracker returns a Tracker that starts from opts.Given.
func NewTracker(opts Options) *Tracker {
	t := &Tracker{
		opts:      opts,
		fromAgent: isSameFile(filepath.Dir(opts.Given.Path), opts.Cache.Dir),
		newest:    opts.Given,
		asOf:      time.Now(), // whoever calls deploy by hand vouches for the files
		savedAs:   map[string]cache.Version{},
		polling:   make(chan struct{}, 1),
	}
	t.file, _ = os.Stat(opts.Given.Path) // without a file there is nothing to read again

	if t.fromAgent && opts.Handover != nil && opts.Given.FromHeat() {
		t.asOf = confirmedAt(opts.Handover, opts.Given.Document)
	}

	return t
}

// confirmedAt returns when the agent last heard from the named transport, or zero.
func confirmedAt(handover *cache.Handover, name string) time.Time {
	for _, transport := range handover.Transports {
		if transport.Name == name && !transport.AsOf.IsZero() {
			return time.Now().Add(-process.Now().Sub(transport.AsOf))
		}
	}

	return time.Time{}
}

func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)

	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// Newest returns the newest list, and contacts no server. It returns the same slice of deployments for
// as long as nothing has changed. stale says that Heat has not confirmed the list for some time.
func (t *Tracker) Newest() (newest Listing, stale bool) {
	service := t.service()

	t.mu.Lock()
	defer t.mu.Unlock()

	if t.fromAgent && (t.opts.Handover != nil || service.Service == status.Running) {
		t.readSaved(service)
	} else {
		t.readFile()
	}

	asOf := t.asOf
	if polled, ok := t.followed(service); ok && lastPollOf(polled).After(asOf) {
		asOf = lastPollOf(polled)
	}

	// A service at rest is never this far behind.
	staleAfter := max(time.Minute, 2*t.opts.Interval)

	return t.newest, t.opts.Given.FromHeat() && time.Since(asOf) > staleAfter
}

// service returns the service's state, if it has any bearing on the list.
func (t *Tracker) service() status.Report {
	if !t.fromAgent {
		return status.Report{}
	}

	return t.opts.Service()
}

// followed returns the running service's transport that has the list: the one that gave it, or the one
// that Heat has switched the server to since.
func (t *Tracker) followed(service status.Report) (found status.Source, ok bool) {
	if service.Service != status.Running || !t.opts.Given.FromHeat() {
		return status.Source{}, false
	}

	for _, candidate := range service.Sources {
		if candidate.Name == t.opts.Given.Document {
			return candidate, true
		}
		if candidate.Transport && candidate.Age != nil {
			found = candidate
		}
	}

	return found, found.Name != ""
}

// lastPollOf returns when a source's last successful poll began, or zero.
func lastPollOf(s status.Source) time.Time {
	if s.Age == nil {
		return time.Time{}
	}

	return time.Now().Add(-time.Duration(*s.Age * float64(time.Second)))
}

// readSaved takes in what an agent has saved since it last looked.
func (t *Tracker) readSaved(service status.Report) {
	if t.opts.Given.FromHeat() {
		t.readSavedFromHeat(service)

		return
	}

	// The list is in a file of the guest's, which one of the other sources reads.
	isGiven := func(doc source.Document) bool { return doc.Name == t.opts.Given.Document }
	for _, candidate := range service.Sources {
		if candidate.Transport {
			continue
		}

		docs, _ := t.savedBy(candidate.Name)
		if i := slices.IndexFunc(docs, isGiven); i >= 0 {
			t.newest = In(docs[i : i+1])
		}
	}
}

func (t *Tracker) readSavedFromHeat(service status.Report) {
	name := t.opts.Given.Document
	polled, ok := t.followed(service)
	if ok {
		name = polled.Name
	}

	// After a rollback the service finds what it has saved already, and so saves nothing.
	if t.fromOwnPoll && lastPollOf(polled).After(t.asOf) {
		delete(t.savedAs, name)
	}

	if docs, changed := t.savedBy(name); changed {
		t.newest = In(docs)
		t.fromOwnPoll = false
	}
}

// savedBy returns the named source's saved documents, if they are new to us.
func (t *Tracker) savedBy(name string) (docs []source.Document, changed bool) {
	version := t.opts.Cache.Version(name)
	if version == t.savedAs[name] {
		return nil, false
	}

	docs, err := t.opts.Cache.Latest(name)
	if err != nil {
		return nil, false // the agent reports a cache that cannot be used
	}
	t.savedAs[name] = version

	return docs, len(docs) > 0
}

// readFile reads the given file again if it has changed.
func (t *Tracker) readFile() {
	now, err := os.Stat(t.opts.Given.Path)
	if err != nil || t.file == nil {
		return
	}
	if os.SameFile(now, t.file) && now.ModTime().Equal(t.file.ModTime()) && now.Size() == t.file.Size() {
		return
	}

	// It may be half written, and is then read again the next time.
	if reread, err := Load([]string{t.opts.Given.Path}); err == nil {
		t.newest = reread
		t.file = now
	}
}
