//go:build stress

package e2e

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/command"
	"github.com/oscollectconfig/os-collect-config/internal/cli"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func TestRecoveryNeedsNoRestart(t *testing.T) {
	// A test must not set the machine's clock, so Heat's jumps instead: only the difference matters.
	jump := func(by time.Duration) func(*testing.T, *guest.Guest, *testkit.Heat, int) func() {
		return func(_ *testing.T, _ *guest.Guest, heat *testkit.Heat, _ int) func() {
			shifted := &heatsim.Heat{SecretKey: map[bool]string{true: testkit.Secret, false: "refuses, so that its time is learned"}[by > 0], Skew: by}
			shifted.SetMetadata(`{"n": 2}`)
			heat.Intercept(shifted.ServeHTTP)
			return func() { heat.Intercept(nil) }
		}
	}
	for name, c := range map[string]struct {
		says  string
		fault func(t *testing.T, g *guest.Guest, heat *testkit.Heat, pid int) (mend func())
	}{
		"full disk": {"no space left on device", func(t *testing.T, g *guest.Guest, _ *testkit.Heat, _ int) func() {
			if os.WriteFile(g.Path("cache/filler"), make([]byte, 4<<20), 0o600) == nil {
				t.Fatal("the disk did not fill")
			}
			return func() { testkit.Check(t, os.Remove(g.Path("cache/filler"))) }
		}},
		"read-only folder": {"read-only file system", func(t *testing.T, g *guest.Guest, _ *testkit.Heat, _ int) func() {
			testkit.Check(t, unix.Mount("", g.Path("cache"), "", unix.MS_REMOUNT|unix.MS_RDONLY, ""))
			return func() { testkit.Check(t, unix.Mount("", g.Path("cache"), "", unix.MS_REMOUNT, "")) }
		}},
		"no descriptors": {"too many open files", func(t *testing.T, _ *guest.Guest, _ *testkit.Heat, pid int) func() {
			var old unix.Rlimit
			testkit.Check(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, nil, &old))
			testkit.Check(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: old.Max}, nil))
			return func() { testkit.Check(t, unix.Prlimit(pid, unix.RLIMIT_NOFILE, &old, nil)) }
		}},
		"clock jumps back":    {"clock differs", jump(5 * time.Hour)},
		"clock jumps forward": {"clock differs", jump(-5 * time.Hour)},
		"a second agent": {"", func(_ *testing.T, g *guest.Guest, _ *testkit.Heat, _ int) func() {
			second := g.Start()
			second.Await("another agent is already running")
			return func() { second.Stop(syscall.SIGTERM) }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			heat := testkit.NewHeat(t, `{"n": 1}`)
			g := guest.Of(t, binary(t), heat, guest.Count)
			testkit.Check(t, os.Mkdir(g.Path("cache"), 0o700))
			testkit.Check(t, unix.Mount("tmpfs", g.Path("cache"), "tmpfs", 0, "size=2m"))
			t.Cleanup(func() { _ = unix.Unmount(g.Path("cache"), unix.MNT_DETACH) })
			agent := g.Start()
			g.Run(0, "status", "--wait")
			mend := c.fault(t, g, heat, agent.PID())
			heat.SetMetadata(`{"n": 2}`)
			agent.Await(c.says)
			inspect(t, g, false)
			mend()
			g.AwaitFile("cache/cfn.json.last", "2")
			heat.SetMetadata(`{"n": 3}`)
			g.AwaitFile("cache/cfn.json.last", "3")
			g.Run(0, "status", "--wait")
			inspect(t, g, true)
			testkit.Equal(t, "runs", g.Runs(), 3)
		})
	}
}

// The agent runs inside this process, where its goroutines can be counted.
func TestNothingGrowsOverManyPolls(t *testing.T) {
	total := map[bool]int64{false: 100_000, true: 8000}[testing.Short()]
	var polls atomic.Int64
	var calm atomic.Bool
	faults := []http.HandlerFunc{
		testkit.Answer(503, "<html>"), testkit.Answer(200, "<html>"), testkit.Answer(403, ""), testkit.Answer(200, strings.Repeat("x", 100_000)),
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") },
	}
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(3, 4))
	heat := testkit.NewHeat(t, "{}")
	heat.Intercept(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		dice := random.IntN(1000)
		mu.Unlock()
		switch n := polls.Load(); {
		case !calm.Load() && dice == 0:
			testkit.Hang(w, r)
		case !calm.Load() && dice < 200:
			faults[dice%len(faults)](w, r)
		case r.URL.Path == "/object":
			fmt.Fprintf(w, `{"n": %d}`, n/500)
		default:
			heat.Heat.ServeHTTP(w, r)
		}
	})
	cloud := testkit.NewCloud(t)
	g := guest.New(t, "", "[DEFAULT]\ndebug = true\npolling_interval = 0.001\nmax_metadata_size = 64KiB\ncommand = true\ncollectors = cfn, request, heat, zaqar\n"+
		testkit.Section(heat.URL)+"timeout = 0.1\n[request]\ntimeout = 0.1\nmetadata_url = "+heat.URL+"/object\n"+cloud.Section("heat")+cloud.Section("zaqar"))
	g.Write("certs/ca.pem", heat.CA.PEM())
	ctx, cancel := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	wg.Go(func() {
		cli.Main(ctx, cli.Process{Args: []string{"agent"}, Env: g.Env, Streams: command.Streams{Stdout: io.Discard, Stderr: pollCounter{&polls}}})
	})

	type usage struct{ heapKiB, goroutines, descriptors int }
	measure := func(after int64) (least usage) {
		for limit := time.Now().Add(20 * time.Minute); polls.Load() < after; time.Sleep(10 * time.Millisecond) {
			if time.Now().After(limit) {
				t.Fatalf("only %d polls", polls.Load())
			}
		}
		calm.Store(true)
		defer calm.Store(false)
		least = usage{1 << 30, 1 << 30, 1 << 30}
		for range 20 { // the least of several, since work is always in flight
			var m runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&m)
			open, _ := os.ReadDir("/proc/self/fd")
			least = usage{min(least.heapKiB, int(m.HeapAlloc>>10)), min(least.goroutines, runtime.NumGoroutine()), min(least.descriptors, len(open))}
			time.Sleep(20 * time.Millisecond)
		}
		return least
	}
	early, late := measure(total/10), measure(total)
	t.Logf("after %d polls: %+v; after %d: %+v", total/10, early, total, late)
	if late.heapKiB > early.heapKiB+512 || late.goroutines > early.goroutines+3 || late.descriptors > early.descriptors+2 {
		t.Error("something grows")
	}
}

// pollCounter counts the line that each poll logs with --debug.
type pollCounter struct{ *atomic.Int64 }

func (c pollCounter) Write(line []byte) (int, error) {
	for _, source := range []string{" cfn: ", " request: ", " heat: ", " zaqar: "} {
		if bytes.Contains(line, []byte(source)) && !bytes.Contains(line, []byte("recovered")) {
			c.Add(1)
		}
	}
	return len(line), nil
}

func TestLimitsUnderAMemoryCap(t *testing.T) {
	var bomb bytes.Buffer
	zip := gzip.NewWriter(&bomb)
	_, _ = zip.Write(make([]byte, 64<<20))
	zip.Close()
	bombs := strings.Repeat(bomb.String(), 16) // a gibibyte
	aliases := "#cloud-config\na0: &a0 {}\n"
	for i := range 14 {
		aliases += fmt.Sprintf("a%d: &a%[1]d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 10))
	}
	nested := "x"
	for i := range 1000 {
		nested = fmt.Sprintf("Content-Type: multipart/mixed; boundary=%d.\n\n--%[1]d.\n%s\n--%[1]d.--\n", i, nested)
	}
	for name, c := range map[string]struct {
		reply         http.HandlerFunc
		file, content string
		size          int64
		code          int
		says          string
	}{
		"an endless reply": {code: 3, says: "limit of 64 MiB", reply: func(w http.ResponseWriter, _ *http.Request) {
			chunk := make([]byte, 1<<20)
			for i, err := 0, error(nil); i < 4096 && err == nil; i++ {
				_, err = w.Write(chunk)
			}
		}},
		"a gzip reply": {code: 3, says: "limit of 64 MiB", reply: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			fmt.Fprint(w, bombs)
		}},
		"a local file":   {file: "local-data/x", size: 8 << 30, code: 3, says: "limit of 64 MiB"},
		"deep JSON":      {file: "local-data/x", content: strings.Repeat("[", 8<<20), code: 3, says: "limit of 1000"},
		"a config file":  {file: "os-collect-config.conf.d/x.conf", size: 8 << 30, code: 1, says: "limit of 1 MiB"},
		"user_data":      {file: "user-data", size: 8 << 30, says: "limit of 16 MiB"},
		"a gzip bomb":    {file: "user-data", content: bombs, says: "limit of 16 MiB"},
		"an alias bomb":  {file: "user-data", content: aliases + "ca_certs: *a14\n", says: "limit of 16 MiB"},
		"a wide YAML":    {file: "user-data", content: "#cloud-config\nx: [" + strings.Repeat("0,", 7<<20) + "]", says: "limit of 200000"},
		"deep user_data": {file: "user-data", content: nested, says: "limit of 16"},
	} {
		t.Run(name, func(t *testing.T) {
			heat := testkit.NewHeat(t, "{}")
			g := guest.Of(t, binary(t), heat, guest.Count)
			g.Run(0, "collect", "--once", "cfn", "local")
			if heat.Intercept(c.reply); c.file != "" {
				testkit.Check(t, os.Truncate(g.Write(c.file, c.content), max(c.size, int64(len(c.content)))))
			}
			// The limit on processor time is what makes "quickly" hold on a busy machine too.
			g.Prefix = []string{"prlimit", fmt.Sprint("--data=", 192<<20), "--cpu=3"}
			testkit.Contains(t, g.Run(c.code, "collect", "--once", "cfn", "local").Stderr, c.says)
			testkit.Equal(t, "runs and cache", fmt.Sprint(g.Runs(), g.Read("cache/cfn.json")), "1{}")
		})
	}
}
