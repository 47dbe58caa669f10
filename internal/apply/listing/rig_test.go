package listing

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// pollTime is how long a poll of the Tracker's own takes.
const pollTime = time.Second

// A rig is a command that a service has just started with the list "cfn: given", in virtual time.
type rig struct {
	*testing.T
	opts Options

	mu      sync.Mutex
	service string
	sources []*polledSource
	// polls counts the Tracker's own. Each gives answer and pollErr.
	polls   int
	answer  []source.Document
	pollErr error
}

// A polledSource is one of the service's.
type polledSource struct {
	status.Source
	// began is when its last successful poll did, or zero.
	began time.Time
}

func withRig(t *testing.T, name string, test func(*rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(newRig(t)) })
	})
}

func newRig(t *testing.T) *rig {
	log, _ := testkit.Log()

	r := &rig{T: t, service: status.Running, answer: []source.Document{document(t, "cfn", metadata("polled"))}}
	r.sources = []*polledSource{{Source: status.Source{Name: "cfn", Transport: true}}}
	r.opts = Options{
		Cache:    cache.Cache{Dir: t.TempDir(), Log: log},
		Handover: &cache.Handover{Service: true},
		Service:  r.report,
		Poll:     r.poll,
		Interval: 30 * time.Second,
	}
	r.heard("cfn", 0)
	r.give(r.opts.Cache.Path("cfn"))

	return r
}

// give makes the file at path the one that the command was started with.
func (r *rig) give(path string) {
	given, err := Load([]string{testkit.Write(r, path, metadata("given"))})
	testkit.Check(r, err)
	r.opts.Given = given
}

// heard says in the handover when the agent last polled a transport.
func (r *rig) heard(name string, ago time.Duration) {
	// A Moment of no known boot goes by the wall clock, which is the virtual one.
	asOf := process.Moment{Wall: time.Now().Add(-ago)}
	r.opts.Handover.Transports = []cache.Transport{{Name: name, AsOf: asOf}}
}

// save stores a document as an agent does after a poll of the named source.
func (r *rig) save(name string, docs ...source.Document) {
	testkit.Check(r, r.opts.Cache.Save(r.Context(), source.Spec{Name: name}, docs))
}

func (r *rig) saveList(name string, ids ...string) {
	r.save(name, document(r.T, name, metadata(ids...)))
}

// changeCFN changes the service's first source, while a Tracker may be looking.
func (r *rig) changeCFN(change func(*polledSource)) {
	r.mu.Lock()
	defer r.mu.Unlock()

	change(r.sources[0])
}

func (r *rig) report() status.Report {
	r.mu.Lock()
	defer r.mu.Unlock()

	report := status.Report{Service: r.service}
	for _, s := range r.sources {
		shown := s.Source
		if !s.began.IsZero() {
			shown.Age = new(time.Since(s.began).Seconds())
		}
		report.Sources = append(report.Sources, shown)
	}

	return report
}

func (r *rig) poll(ctx context.Context) ([]source.Document, error) {
	r.polls++
	if !retry.Sleep(ctx, pollTime) {
		return nil, context.Cause(ctx)
	}
	if r.pollErr != nil {
		return nil, r.pollErr
	}

	return r.answer, nil
}

func (r *rig) wantNewest(tracker *Tracker, want string) {
	r.Helper()

	newest, _ := tracker.Newest()
	testkit.Equal(r, "the newest list", describe(newest), want)
}

func (r *rig) wantStale(tracker *Tracker, want bool) {
	r.Helper()

	_, stale := tracker.Newest()
	testkit.Equal(r, "stale", stale, want)
}

// wantStaleAfter checks that the list is good for exactly so much longer.
func (r *rig) wantStaleAfter(tracker *Tracker, left time.Duration) {
	r.Helper()

	time.Sleep(left)
	r.wantStale(tracker, false)

	time.Sleep(time.Millisecond)
	r.wantStale(tracker, true)
}
