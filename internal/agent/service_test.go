package agent

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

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
		signals := make(chan struct{}, 1)
		r.start(Controls{Requests: Requests{Signalled: signals}}).after(0, "1")
		signals <- struct{}{}
		r.after(time.Minute, "1")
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

		a.set(func(f *fake) {
			f.err = retry.Retryable(errors.New("busy"), 24*time.Hour)
			f.retries = nil
		})
		r.after(25*time.Minute, "1")
		near(t, a.pauses(), 30, 30, 30, 30, 30)

		a.set(func(f *fake) {
			testkit.Equal(t, "retries within the first polls", fmt.Sprint(f.retries[:3]), "[0 0 0]")
			f.err = nil
		})
		testkit.Equal(t, "summary", r.Report().Summary(), "a is down: busy")
		r.after(time.Minute, "1")
		testkit.Equal(t, "errors logged", strings.Count(r.logged.String(), " ERROR "), 3)
		testkit.Contains(t, r.logged.String(), "(repeated ", "a: recovered after ")
	})
}

func TestAHangingSourceDelaysNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &fake{name: "a", value: 1}
		slow := &fake{name: "slow", value: 7, delay: 3 * time.Second}
		hanging := &fake{name: "hanging", delay: time.Hour}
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
		a := &fake{name: "a", value: 1}
		b := &fake{name: "b", value: 7}
		r := newRig(t, a, b).start(Controls{})
		r.after(time.Minute, "17")
		r.halt()

		a.value = 2
		b.err = errors.New("down")
		r.start(Controls{}).after(time.Minute, "17 27")
		r.halt()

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

		r.halt()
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
		a := &fake{name: "a", value: 1}
		began := time.Now()
		pollNow := make(chan struct{})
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
		a := &fake{name: "a", delay: time.Hour}
		heartbeat := time.NewTicker(time.Minute)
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

func TestAReloadDisturbsNoPollThatIsUnderWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := &fake{name: "a", value: 1, delay: time.Minute}
		reload := make(chan struct{})
		r := newRig(t, slow).start(Controls{Reload: reload})

		time.Sleep(30 * time.Second)
		reload <- struct{}{}
		r.after(31*time.Second, "1")
	})
}

func TestAShorterIntervalAloneTakesEffectAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &fake{name: "a", value: 1}
		r := newRig(t, a)
		r.plan.MinInterval = time.Hour
		r.plan.Interval = time.Hour

		shorter := r.plan
		shorter.Interval = time.Minute
		r.learn = func(string) (Plan, bool) {
			r.plan = shorter

			return shorter, true
		}
		r.start(Controls{}).after(time.Second, "1")

		a.set(func(f *fake) { f.value = 2 })
		r.after(time.Minute, "1 2")
	})
}
