package agent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAServiceFollowsItsSettings(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kept := &fake{name: "kept", value: 1}
		old := &fake{name: "other", value: 2}
		reload := make(chan struct{})
		r := newRig(t, kept, old).start(Controls{Reload: reload})
		r.after(time.Hour, "12")

		r.plan.Sources = []source.Spec{kept.spec(), (&fake{name: "other", value: 3}).spec()}
		r.reloadErr = errors.New("a typo")
		reload <- struct{}{}
		r.after(time.Hour, "12")
		testkit.Contains(t, r.logged.String(), "a typo")

		r.reloadErr = nil
		reload <- struct{}{}
		r.after(0, "12 13")
		old.pauses()
		r.after(time.Hour, "12 13")
		testkit.Equal(t, "polls of the source that was replaced", len(old.pauses()), 0)

		r.plan.Cache.Dir = r.dir + "/moved"
		reload <- struct{}{}
		testkit.Equal(t, "error", r.stop(), ErrMoved)
	})
}

// Neither kind of agent runs the command before it has the source that the metadata names.
func TestMetadataCanNameAnotherSource(t *testing.T) {
	for _, isService := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, &fake{name: "boot", value: 1}, &fake{name: "down", err: errors.New("down")})
			named := &fake{name: "named", value: 2, delay: time.Second}
			r.learn = func(name string) (Plan, bool) {
				testkit.Lacks(t, name, "down")
				if name != "boot" {
					return Plan{}, false
				}
				r.plan.Sources = append(slices.Clone(r.plan.Sources), named.spec())

				return r.plan, true
			}

			if isService {
				r.start(Controls{})
			} else {
				_, err := r.once(t.Context(), Apply)
				testkit.Check(t, err)
			}

			r.after(time.Minute, "12")
		})
	}
}

// A watched is a source that rings whenever a test says so.
type watched struct {
	fake
	news chan struct{}
}

func (w *watched) Watch(ctx context.Context, wake func()) {
	for {
		select {
		case <-w.news:
			wake()
		case <-ctx.Done():
			return
		}
	}
}

func TestARingIsAnsweredAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &watched{fake: fake{name: "w", value: 1}, news: make(chan struct{})}
		r := newRig(t)
		r.plan.Sources = []source.Spec{{Name: "w", Source: w}}
		r.start(Controls{}).after(time.Hour, "1")

		w.set(func(f *fake) { f.value = 2 })
		w.news <- struct{}{}

		r.after(0, "1 2")
	})
}

func TestTheControlsHearOfWorkAndNotOfRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var changes, rests atomic.Int32
		r := newRig(t, &fake{name: "a", value: 1})
		r.start(Controls{Changed: func() { changes.Add(1) }, Idle: func() { rests.Add(1) }}).after(time.Hour, "1")
		testkit.Equal(t, "told of changes", changes.Swap(0) > 0, true)
		testkit.Equal(t, "told of a rest", rests.Swap(0) > 0, true)

		r.after(time.Hour, "1")
		testkit.Equal(t, "calls at rest", changes.Load()+rests.Load(), 0)
	})
}

func TestAWarningAboutTheDocumentsIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &fake{name: "un:safe", value: 1}
		r := newRig(t)
		r.plan.Sources = []source.Spec{{Name: "a", Source: a}}
		r.start(Controls{}).after(time.Minute, "1")

		a.set(func(f *fake) { f.value = 2 })
		r.after(time.Minute, "1 2")

		testkit.Equal(t, "warnings", strings.Count(r.logged.String(), "cannot be a file name"), 1)
	})
}

func TestAStopDuringAPollIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, &fake{name: "a", value: 1}, &fake{name: "slow", delay: time.Hour})
		unlock, err := r.plan.Cache.Lock(t.Context())
		testkit.Check(t, err)
		defer unlock()

		r.start(Controls{}).after(10*time.Second, "")
		r.halt()

		testkit.Contains(t, r.logged.String(), "waiting for another agent")
		testkit.Lacks(t, r.logged.String(), " ERROR ")
	})
}

func TestAServiceAppliesNothingOlderThanAOneShotRunDid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &fake{name: "a", value: 1}
		reload := make(chan struct{})
		r := newRig(t, a).start(Controls{Reload: reload})
		r.after(time.Hour, "1")

		// The service's poll is answered with 2, but only after the one-shot run has applied 3.
		a.set(func(f *fake) {
			f.value = 2
			f.delay = 10 * time.Second
		})
		reload <- struct{}{}
		r.after(time.Second, "1")

		a.set(func(f *fake) {
			f.value = 3
			f.delay = 0
		})
		_, err := r.once(t.Context(), Apply)
		testkit.Check(t, err)

		reload <- struct{}{} // has the service compare what it holds, which is still 1
		r.after(time.Second, "1 3")
		r.after(time.Hour, "1 3")
	})
}
