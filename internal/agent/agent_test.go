package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// These tests run in virtual time. The command is real, and takes none of it.

// A fake is a source whose answer a test sets.
type fake struct {
	name string

	mu      sync.Mutex
	value   int
	err     error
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
	f.times, f.retries = append(f.times, time.Now()), append(f.retries, retry.From(ctx).Retries)
	value, err, delay := f.value, f.err, f.delay
	f.mu.Unlock()
	if delay < 0 { // stuck: it does not even heed its context
		time.Sleep(-delay)
	} else if !retry.Sleep(ctx, delay) {
		return source.Result{}, ctx.Err()
	}
	return source.One(f.name, jsondoc.NewInt(value)), err
}

// pauses returns those since the last call, in seconds.
func (f *fake) pauses() (pauses []float64) {
	f.set(func(f *fake) {
		for i := 1; i < len(f.times); i++ {
			pauses = append(pauses, f.times[i].Sub(f.times[i-1]).Seconds())
		}
		f.times = f.times[len(f.times)-1:]
	})
	return pauses
}

type rig struct {
	*Service
	t      *testing.T
	dir    string
	plan   Plan
	logged *testkit.Buffer
	stop   func()
}

func (r *rig) Reload(context.Context) (Plan, error)                          { return r.plan, nil }
func (r *rig) Learn(context.Context, string, []source.Document) (Plan, bool) { return Plan{}, false }

func newRig(t *testing.T, fakes ...*fake) *rig {
	log, logged := testkit.Log()
	r := &rig{t: t, dir: t.TempDir(), logged: logged}
	r.plan = Plan{
		Cache:   cache.Cache{Dir: r.dir + "/cache", BackupDir: r.dir + "/backup", Log: log},
		Command: `IFS=:; echo $(cat /dev/null $OS_CONFIG_FILES) >> "$DIR/runs"; . "$DIR/end"`, MinInterval: time.Second, Interval: 30 * time.Second, StartupWait: 5 * time.Second,
		Environment: func(context.Context) []string { return []string{"DIR=" + r.dir, "PATH=/usr/bin:/bin"} },
	}
	for _, f := range fakes {
		r.plan.Sources = append(r.plan.Sources, source.Spec{Name: f.name, Source: f, Identity: f.name})
	}
	r.ends("true")
	return r
}

func (r *rig) ends(how string) { testkit.Write(r.t, r.dir+"/end", how) }

func (r *rig) start(controls Controls) *rig {
	ctx, cancel := context.WithCancel(r.t.Context())
	r.Service = NewService(&Agent{Planner: r, Log: r.plan.Cache.Log}, r.plan, controls)
	var wg sync.WaitGroup
	wg.Go(func() { _ = r.Run(ctx) })
	r.stop = func() {
		cancel()
		wg.Wait()
	}
	r.t.Cleanup(r.stop)
	return r
}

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

func near(t *testing.T, pauses []float64, wants ...float64) {
	t.Helper()
	for i, want := range wants {
		if pauses[i] < 0.8*want || pauses[i] > 1.2*want {
			t.Fatalf("pauses = %.1f, want about %v", pauses, wants)
		}
	}
}

func TestThePauseGrowsAndStartsAgainAfterAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &fake{name: "a", value: 1}
		r := newRig(t, a).start(Controls{})
		r.after(time.Hour, "1")
		pauses := a.pauses()
		near(t, pauses[1:], 2, 4, 8, 16, 30, 30, 30)
		if pauses[0] > 1.2 || pauses[10] == pauses[11] || len(pauses) > 130 {
			t.Errorf("pauses = %.1f, want a short start, jitter, and no more polls than the interval gives", pauses)
		}
		a.set(func(f *fake) { f.value = 2 })
		r.after(time.Minute, "1 2")
		near(t, a.pauses()[2:], 2, 4, 8)
	})
}

func TestASignalIsFollowedByAFewQuickPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &fake{name: "a", value: 1}
		r := newRig(t, a)
		r.ends(`: > "$DIR/cache/.state/signalled"`)
		r.start(Controls{}).after(time.Minute, "1")
		pauses := a.pauses()
		near(t, pauses[eagerPolls:], 1, 2, 4)
		if sum := pauses[0] + pauses[eagerPolls-1]; sum > 1.2 {
			t.Errorf("pauses = %.1f", pauses)
		}
	})
}

func TestErrorsNeverMakePollingFaster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &fake{name: "a", value: 1}
		r := newRig(t, a).start(Controls{})
		r.after(5*time.Minute, "1")
		a.pauses()
		a.set(func(f *fake) { f.err, f.retries = retry.Later(errors.New("busy"), 24*time.Hour), nil })
		r.after(25*time.Minute, "1")
		near(t, a.pauses(), 30, 30, 30, 30, 30)
		a.set(func(f *fake) {
			testkit.Equal(t, "retries within the first polls", fmt.Sprint(f.retries[:3]), "[1 0 0]")
			f.err = nil
		})
		testkit.Equal(t, "summary", r.Report().Summary(), "a is down: busy")
		r.after(time.Minute, "1")
		testkit.Equal(t, "errors logged", strings.Count(r.logged.String(), "level=ERROR"), 3)
		testkit.Contains(t, r.logged.String(), "(repeated ", "a: recovered after ")
	})
}

func TestAHangingSourceDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, slow, hanging := &fake{name: "a", value: 1}, &fake{name: "slow", value: 7, delay: 3 * time.Second}, &fake{name: "hanging", delay: time.Hour}
		r := newRig(t, a, slow, hanging).start(Controls{})
		r.after(4900*time.Millisecond, "")
		r.after(200*time.Millisecond, "17")
		slow.set(func(f *fake) { f.delay = time.Hour })
		r.after(time.Minute, "17")
		a.set(func(f *fake) { f.value = 2 })
		r.after(36*time.Second, "17 27")
	})
}

func TestLastGoodDataBelongsToOneResource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := &fake{name: "a", value: 1}, &fake{name: "b", value: 7}
		r := newRig(t, a, b).start(Controls{})
		r.after(time.Minute, "17")
		r.stop()
		a.value, b.err = 2, errors.New("down")
		r.start(Controls{}).after(time.Minute, "17 27")
		r.stop()
		r.plan.Sources[1].Identity = "another server"
		r.start(Controls{}).after(time.Minute, "17 27 2")
	})
}

func TestAFailedCommandIsRetriedEvenIfTheDataGoesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &fake{name: "a", value: 1}
		r := newRig(t, a).start(Controls{})
		r.after(time.Minute, "1")
		r.ends("exit 5")
		a.set(func(f *fake) { f.value = 2 })
		time.Sleep(5 * time.Minute)
		synctest.Wait()
		if tries := strings.Count(r.runs(), "2"); tries < 11 || tries > 18 {
			t.Errorf("%d tries in five minutes", tries)
		}
		testkit.Equal(t, "applied", r.plan.Cache.Applied("a").Text(), "1")
		report := r.Report()
		testkit.Equal(t, "status", fmt.Sprint(*report.Command.LastStatus, report.Applied), "5 false")

		r.stop()
		r.ends("true")
		a.value = 1
		before := r.runs()
		r.start(Controls{}).after(time.Hour, before+" 1")
		testkit.Equal(t, "applied", r.Report().Applied, true)
	})
}

func TestDamageToTheCacheIsNoticed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, &fake{name: "a", value: 12}).start(Controls{})
		r.after(time.Minute, "12")
		testkit.Write(t, r.dir+"/cache/a.json", "{")
		r.after(time.Minute, "12")
		testkit.Equal(t, "repaired", testkit.Read(t, r.dir+"/cache/a.json"), "12")
		testkit.Write(t, r.dir+"/cache/a.json.last", `{"cut`)
		r.after(time.Minute, "12 12")
		testkit.Check(t, os.Remove(r.dir+"/cache/os_config_files.json"))
		r.after(time.Minute, "12 12 12")
		testkit.Check(t, os.RemoveAll(r.dir+"/cache"))
		r.after(time.Minute, "12 12 12 12")
	})
}

func TestSplayDelaysTheFirstPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, began, pollNow := &fake{name: "a", value: 1}, time.Now(), make(chan struct{})
		r := newRig(t, a)
		r.plan.Splay = 10_000 * time.Hour
		r.start(Controls{PollNow: pollNow}).after(time.Second, "")
		pollNow <- struct{}{}
		r.after(0, "1")
		a.set(func(f *fake) { testkit.Equal(t, "first poll", f.times[0].Sub(began), time.Second) })
	})
}

func TestTheWatchdogFiresOnlyForAStuckLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, heartbeat := &fake{name: "a", delay: time.Hour}, time.NewTicker(time.Minute)
		defer heartbeat.Stop()
		var beats atomic.Int32
		newRig(t, a).start(Controls{Heartbeat: heartbeat.C, Alive: func() { beats.Add(1) }})
		time.Sleep(time.Hour + time.Second)
		testkit.Equal(t, "beats during an outage", beats.Load(), 60)
		a.set(func(f *fake) { f.delay = -2 * time.Hour })
		time.Sleep(20 * time.Minute)
		beats.Store(0)
		time.Sleep(time.Hour)
		testkit.Equal(t, "beats while stuck", beats.Load(), 0)
	})
}

// number returns a source's documents when its value is n.
func number(name string, n int) []source.Document {
	return source.One(name, jsondoc.NewInt(n)).Documents
}
