package agent

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/resultstest"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/sourcetest"
)

// The tests of a whole agent run in virtual time. The command is real, and takes none of it.

// A fake is a source whose answer a test sets.
type fake struct {
	name string

	mu    sync.Mutex
	value int
	err   error
	// A negative delay is one that does not even heed its context.
	delay   time.Duration
	times   []time.Time
	retries []int
}

func (f *fake) set(change func(*fake)) {
	f.mu.Lock()
	defer f.mu.Unlock()

	change(f)
}

func (f *fake) Fetch(ctx context.Context) (source.Result, error) {
	f.mu.Lock()
	f.times = append(f.times, time.Now())
	f.retries = append(f.retries, retry.From(ctx).Retries)
	result := source.Result{Documents: number(f.name, f.value)}
	err := f.err
	delay := f.delay
	f.mu.Unlock()

	if delay < 0 {
		time.Sleep(-delay)
	} else if !retry.Sleep(ctx, delay) {
		return source.Result{}, ctx.Err()
	}

	return result, err
}

// pauses returns those since the last call, in seconds.
func (f *fake) pauses() []float64 {
	f.mu.Lock()
	defer f.mu.Unlock()

	var pauses []float64
	for i := 1; i < len(f.times); i++ {
		pauses = append(pauses, f.times[i].Sub(f.times[i-1]).Seconds())
	}
	f.times = f.times[len(f.times)-1:]

	return pauses
}

func (f *fake) spec() source.Spec { return source.Spec{Name: f.name, Source: f, Identity: f.name} }

// number returns a source's documents when its value is n.
func number(name string, n int) []source.Document {
	return source.One(name, jsondoc.NewInt(n)).Documents
}

// A rig is an agent in a folder of its own, and its Planner.
type rig struct {
	*Service
	t      *testing.T
	dir    string
	logged *testkit.Buffer
	// stop ends the service, and returns what Run did.
	stop func() error

	results   resultstest.Fake
	plan      Plan
	reloadErr error
	// learn, if not nil, is Learn.
	learn func(name string) (Plan, bool)
}

func (r *rig) Reload(context.Context) (Plan, error) { return r.plan, r.reloadErr }

func (r *rig) Learn(_ context.Context, name string, _ []source.Document) (Plan, bool) {
	if r.learn == nil {
		return Plan{}, false
	}

	return r.learn(name)
}

func (r *rig) Review(context.Context) (Plan, bool) { return Plan{}, false }

func (r *rig) Promote(context.Context, string) Plan {
	r.plan.Sources = r.plan.Candidate.Sources
	r.plan.Candidate = Candidate{}

	return r.plan
}

func newRig(t *testing.T, fakes ...*fake) *rig {
	log, logged := sourcetest.Log()
	r := &rig{t: t, dir: t.TempDir(), logged: logged}
	r.plan = Plan{
		Cache:       cache.Cache{Dir: r.dir + "/cache", BackupDir: r.dir + "/backup", Log: log},
		Command:     `IFS=:; echo $(cat /dev/null $OS_CONFIG_FILES) >> "$DIR/runs"; . "$DIR/end"`,
		MinInterval: time.Second,
		Interval:    30 * time.Second,
		StartupWait: 5 * time.Second,
		Environment: func(context.Context) []string {
			return []string{"DIR=" + r.dir, "PATH=/usr/bin:/bin", "OS_CONFIG_FILES=inherited"}
		},
	}
	for _, f := range fakes {
		r.plan.Sources = append(r.plan.Sources, f.spec())
	}
	r.ends("true")

	return r
}

// ends sets what the command does once it has noted its documents.
func (r *rig) ends(how string) { testkit.Write(r.t, r.dir+"/end", how) }

func (r *rig) agent() *Agent { return &Agent{Planner: r, Results: &r.results, Log: r.plan.Cache.Log} }

func (r *rig) once(ctx context.Context, mode Mode) (Cycle, error) {
	return r.agent().Once(ctx, r.plan, mode, func(Cycle) {})
}

func (r *rig) start(controls Controls) *rig {
	ctx, cancel := context.WithCancel(r.t.Context())
	service := NewService(r.agent(), r.plan, controls)
	ended := make(chan error, 1)
	go func() { ended <- service.Run(ctx) }()

	stop := sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	r.t.Cleanup(func() { _ = stop() })
	r.Service = service
	r.stop = stop

	return r
}

// halt stops a service that has no reason to end otherwise.
func (r *rig) halt() { testkit.Check(r.t, r.stop()) }

// after lets time pass, and checks what each run so far was given.
func (r *rig) after(d time.Duration, want string) {
	r.t.Helper()
	time.Sleep(d)
	synctest.Wait()

	testkit.Equal(r.t, "runs", r.runs(), want)
}

func (r *rig) runs() string {
	data, _ := os.ReadFile(r.dir + "/runs")

	return strings.Join(strings.Fields(string(data)), " ")
}

// near checks the first pauses, allowing for jitter.
func near(t *testing.T, pauses []float64, wants ...float64) {
	t.Helper()
	for i, want := range wants {
		if pauses[i] < 0.8*want || pauses[i] > 1.2*want {
			t.Fatalf("pauses = %.1f, want about %v", pauses, wants)
		}
	}
}
