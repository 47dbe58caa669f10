package agent

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// newCandidateRig returns a rig that polls old, with next on candidate.
func newCandidateRig(t *testing.T, old, next *fake) *rig {
	r := newRig(t, old)
	r.plan.Candidate = Candidate{Replaces: old.name, Sources: []source.Spec{next.spec()}}

	return r
}

func TestACandidateAddsNoPollsAndEndsWhenItWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := &fake{name: "a", value: 1}
		next := &fake{name: "a", value: 2, err: errors.New("wrong")}
		r := newCandidateRig(t, old, next).start(Controls{})
		r.after(10*time.Minute, "1")
		old.pauses()
		next.pauses()

		r.after(time.Hour, "1")
		near(t, old.pauses(), 60, 60, 60, 60, 60)
		near(t, next.pauses(), 60, 60, 60, 60, 60)
		testkit.Contains(t, r.Report().Summary(), "the metadata is applied; the new settings", "a: wrong")
		testkit.Equal(t, "few errors", strings.Count(r.logged.String(), " ERROR ") <= 8, true)

		next.set(func(f *fake) { f.err = nil })
		r.after(2*time.Minute, "1 2")
		old.pauses()

		r.after(time.Hour, "1 2")
		testkit.Equal(t, "polls with the old settings", len(old.pauses()), 0)
		testkit.Equal(t, "summary", r.Report().Summary(), "the metadata is applied")
	})
}

func TestACandidateThatHangsDelaysNothingForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := &fake{name: "a", value: 1}
		r := newCandidateRig(t, old, &fake{name: "a", delay: time.Hour}).start(Controls{})
		r.after(4*time.Second, "")
		r.after(2*time.Second, "1")

		old.set(func(f *fake) { f.value = 2 })
		r.after(10*time.Second, "1 2")
	})
}

func TestAPollThatIsAskedForTriesBoth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := &fake{name: "a", value: 1}
		next := &fake{name: "a", err: errors.New("wrong")}
		pollNow := make(chan struct{})
		r := newCandidateRig(t, old, next).start(Controls{PollNow: pollNow})
		r.after(10*time.Minute, "1")
		old.pauses()
		next.pauses()

		for range 3 {
			pollNow <- struct{}{}
			r.after(0, "1")
		}

		testkit.Equal(t, "polls", len(old.pauses()), 3)
		testkit.Equal(t, "tries", len(next.pauses()), 3)
	})
}

func TestTheCommandWaitsForACandidateThatWorks(t *testing.T) {
	for _, isService := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := newCandidateRig(t, &fake{name: "a", value: 1}, &fake{name: "a", value: 2, delay: time.Second})

			if isService {
				r.start(Controls{})
			} else {
				_, err := r.once(t.Context(), Apply)
				testkit.Check(t, err)
			}

			r.after(time.Minute, "2")
		})
	}
}
