package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestOnlyTheNewestConfigOfAResourceRuns(t *testing.T) {
	var items []string
	for listed := range testkit.JSON(t, testkit.Case(t, "deployments/replaced.json")).Get("deployments").Items() {
		items = append(items, listed.Compact())
	}

	for _, states := range []string{"signalled replaced", "replaced signalled"} {
		r := newRig(t)
		r.run(0, 1, items...)
		testkit.Equal(t, "statuses", r.statuses(), "7")
		testkit.Equal(t, "states", r.states(items...), states)
		testkit.Equal(t, "the old one has a marker", exists(r.files("old-1").marker()), false)

		slices.Reverse(items)
	}
}

func TestARollbackRevivesTheOlderConfig(t *testing.T) {
	r := newRig(t)
	older := item("old", "exit 1", forResource(1))
	newer := item("new", "exit 2", forResource(2))

	r.run(0, 1, older, newer)
	r.run(0, 2, older)
	testkit.Equal(t, "statuses", r.statuses(), "2 1")
}

func TestAStaleListRevivesNothing(t *testing.T) {
	r := newRig(t)
	older := item("old", counted, forResource(1))
	newer := item("new", "", forResource(2))
	r.run(0, 1, newer)

	r.unseen = new(r.list(newer))
	r.run(0, 1, older)
	testkit.Equal(t, "runs", r.ran(), 0)

	r.seen = r.list(older)
	testkit.Contains(
		t,
		fmt.Sprint(r.Notify(t.Context(), r.seen.Deployments[0], jsondoc.NewObject())),
		"has replaced it",
	)

	r.pollErr = errors.New("Heat is down")
	r.run(1, 1, older)
}

func TestATieIsHeldUnlessOneCameLater(t *testing.T) {
	a := item("a", "exit 1", forResource(1))
	b := item("b", "exit 2", forResource(1))

	together := newRig(t)
	together.run(2, 0, a, b)
	together.run(2, 0, a, b)
	for _, status := range together.Statuses(together.list(a, b).Deployments) {
		testkit.Equal(t, "state", fmt.Sprint(status.State, " ", status.Stuck), "tied true")
		testkit.Problem(t, status.Problem, problem.DeploymentTied)
	}
	together.run(0, 1, b)

	inTurn := newRig(t)
	inTurn.AgentStopping = func() bool { return true }
	inTurn.run(1, 0, b)
	inTurn.AgentStopping = func() bool { return false }
	inTurn.run(0, 1, a, b)
	testkit.Equal(t, "statuses", inTurn.statuses(), "1")

	// The first release kept no order, but what it ran came first.
	upgraded := newRig(t)
	upgraded.leave("a", record{State: Signalled})
	upgraded.run(0, 1, a, b)
}

func TestATieThatArisesDuringALongRunIsSettled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		long := item("long", "")
		a := item("a", "", forResource(1))
		b := item("b", "", forResource(1))

		r.useHook(func(job hook.Job) {
			if job.Deployment.ID == "long" {
				r.with(func() { r.seen = r.list(long, b) })
				time.Sleep(time.Minute)
				r.with(func() { r.seen = r.list(long, a, b) })
			}
		})

		r.run(0, 1, long)
		r.run(0, 2, long, a, b)
		testkit.Equal(t, "states", r.states(long, a, b), "signalled signalled replaced")
	})
}

func TestWhatChangesDuringARun(t *testing.T) {
	r := newRig(t)
	running := item("running", "", forResource(1))
	waiting := item("waiting", "")
	successor := item("successor", "", forResource(2))

	var runs []string
	r.useHook(func(job hook.Job) {
		runs = append(runs, job.Deployment.ID)
		r.with(func() { r.seen = r.list(running, successor) })
	})

	r.run(0, 0, running, waiting)
	testkit.Equal(t, "runs", fmt.Sprint(runs), "[running]")
	testkit.Contains(
		t,
		r.logged.String(),
		"n-running is not signalled",
		"has replaced it",
		"n-waiting is not run",
		"has left",
	)
	testkit.Equal(t, "states", r.states(running, successor), "replaced pending")
	testkit.Equal(t, "polls", r.polls, 0)

	// A rollback makes its result wanted again.
	r.run(0, 1, running)
	testkit.Equal(t, "runs", fmt.Sprint(runs), "[running]")
}

func TestAResultWaitsForAPollIfTheListIsOld(t *testing.T) {
	a := item("a", counted, forResource(1))

	replaced := newRig(t)
	replaced.stale = true
	replaced.unseen = new(replaced.list(a, item("b", "", forResource(2))))
	replaced.run(0, 0, a)

	down := newRig(t)
	down.stale = true
	down.pollErr = errors.New("Heat is down")
	down.run(1, 0, a)
	down.pollErr = nil
	down.run(0, 1, a)
	testkit.Equal(t, "runs and polls", fmt.Sprint(down.ran(), down.polls), "1 2")
}

func TestAURLIsSignedAfreshOnlyAfterAPoll(t *testing.T) {
	a := item("a", "", forResource(1))
	successor := item("b", "", forResource(2))

	for name, c := range map[string]struct {
		polled []string
		want   error
	}{
		"current":   {polled: []string{a}},
		"replaced":  {polled: []string{a, successor}, want: errObsolete},
		"withdrawn": {polled: []string{}, want: errObsolete},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.unseen = new(r.list(c.polled...))
			r.answer = func(ctx context.Context, signal signal.Signal) error {
				err := signal.BeforeRenewal(ctx)
				testkit.Equal(t, fmt.Sprint(err), errors.Is(err, c.want), true)

				return err
			}

			r.run(0, 1, a)

			r.seen = r.list(a)
			err := r.Notify(t.Context(), r.seen.Deployments[0], jsondoc.NewObject())
			testkit.Equal(t, fmt.Sprint(err), errors.Is(err, c.want), true)
			testkit.Equal(t, "polls", r.polls, 2)
		})
	}
}

func TestNotifySendsNothingForAReplacedConfig(t *testing.T) {
	r := newRig(t)
	old := r.list(item("a", "", forResource(1))).Deployments[0]

	r.seen = r.list(item("b", "", forResource(2)))
	testkit.Contains(t, fmt.Sprint(r.Notify(t.Context(), old, jsondoc.NewObject())), "has replaced it")
	testkit.Equal(t, "signals", len(r.sent), 0)

	// The cache may well be older than the config.
	r.seen = r.list()
	testkit.Check(t, r.Notify(t.Context(), old, jsondoc.NewObject()))
	testkit.Equal(t, "signals", len(r.sent), 1)
	testkit.Lacks(t, r.logged.String(), "level=WARN")
}
