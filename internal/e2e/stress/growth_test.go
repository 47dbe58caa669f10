//go:build stress

package stress

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/cli"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// pollCounter counts the line that each poll logs with --debug.
type pollCounter struct{ atomic.Int64 }

func (c *pollCounter) Write(line []byte) (int, error) {
	for _, source := range []string{" cfn: ", " request: ", " heat: ", " zaqar: "} {
		if bytes.Contains(line, []byte(source)) && !bytes.Contains(line, []byte("recovered")) {
			c.Add(1)
		}
	}

	return len(line), nil
}

// A flakyServer stands for Heat and Swift. Unless it is calm, it fails a fifth of all requests.
type flakyServer struct {
	heat   *heatsim.Heat
	faults []http.HandlerFunc
	polls  pollCounter
	calm   atomic.Bool

	mu     sync.Mutex
	random *rand.Rand
}

func newFlakyServer(heat *heatsim.Heat) *flakyServer {
	return &flakyServer{
		heat:   heat,
		random: rand.New(rand.NewPCG(3, 4)),
		faults: []http.HandlerFunc{
			testkit.Answer(503, "<html>"),
			testkit.Answer(200, "<html>"),
			testkit.Answer(403, ""),
			testkit.Answer(200, strings.Repeat("x", 100_000)),
			func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
			func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") },
		},
	}
}

func (s *flakyServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	dice := s.random.IntN(1000)
	s.mu.Unlock()

	calm := s.calm.Load()
	switch {
	case !calm && dice == 0:
		testkit.Hang(w, r)
	case !calm && dice < 200:
		s.faults[dice%len(s.faults)](w, r)
	case r.URL.Path == "/object":
		fmt.Fprintf(w, `{"n": %d}`, s.polls.Load()/500)
	default:
		s.heat.ServeHTTP(w, r)
	}
}

// A usage is what this process holds.
type usage struct {
	heapKiB     int
	goroutines  int
	descriptors int
}

// usageAfter waits for so many polls in all, and measures while the server is calm.
func (s *flakyServer) usageAfter(t *testing.T, polls int64) usage {
	limit := time.Now().Add(20 * time.Minute)
	for s.polls.Load() < polls {
		if time.Now().After(limit) {
			t.Fatalf("only %d polls", s.polls.Load())
		}
		time.Sleep(10 * time.Millisecond)
	}

	s.calm.Store(true)
	defer s.calm.Store(false)

	// The least of several, since work is always in flight.
	least := usage{heapKiB: math.MaxInt, goroutines: math.MaxInt, descriptors: math.MaxInt}
	for range 20 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		open, _ := os.ReadDir("/proc/self/fd")

		least.heapKiB = min(least.heapKiB, int(memory.HeapAlloc>>10))
		least.goroutines = min(least.goroutines, runtime.NumGoroutine())
		least.descriptors = min(least.descriptors, len(open))
		time.Sleep(20 * time.Millisecond)
	}

	return least
}

// The agent runs inside this process, where its goroutines can be counted.
func TestNothingGrowsOverManyPolls(t *testing.T) {
	total := int64(100_000)
	if testing.Short() {
		total = 8000
	}

	heat := testkit.NewHeat(t, "{}")
	flaky := newFlakyServer(heat.Heat)
	heat.Intercept(flaky.ServeHTTP)
	cloud := testkit.NewCloud(t)

	config := "[DEFAULT]\ndebug = true\npolling_interval = 0.001\nmax_metadata_size = 64KiB\ncommand = true\n" +
		"collectors = cfn, request, heat, zaqar\n" +
		testkit.Section(heat.URL) + "timeout = 0.1\n" +
		"[request]\ntimeout = 0.1\nmetadata_url = " + heat.URL + "/object\n" +
		cloud.Section("heat") + cloud.Section("zaqar")
	g := guest.New(t, "", config)
	g.Write("certs/ca.pem", heat.CA.PEM())

	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()

	agent := cli.Process{
		Args:    []string{"agent"},
		Env:     g.Env,
		Streams: child.Streams{Stdout: io.Discard, Stderr: &flaky.polls},
	}
	wg.Go(func() { cli.Main(ctx, agent) })

	early := flaky.usageAfter(t, total/10)
	late := flaky.usageAfter(t, total)
	t.Logf("after %d polls: %+v; after %d: %+v", total/10, early, total, late)

	if late.heapKiB > early.heapKiB+512 ||
		late.goroutines > early.goroutines+3 ||
		late.descriptors > early.descriptors+2 {
		t.Error("something grows")
	}
}
