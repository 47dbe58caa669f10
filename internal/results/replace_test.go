package results_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/results"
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
		testkit.Equal(t, "the old one has a marker", exists(r.Marker("old-1")), false)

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

	testkit.Contains(t, fmt.Sprint(r.notify(older)), "has replaced it")

	r.pollErr = errors.New("Heat is down")
	r.run(1, 1, older)
}

func TestATieIsHeldUnlessOneCameLater(t *testing.T) {
	a := item("a", "exit 1", forResource(1))
	b := item("b", "exit 2", forResource(1))

	together := newRig(t)
	together.run(2, 0, a, b)
	together.run(2, 0, a, b)
	for _, status := range together.show(a, b) {
		testkit.Equal(t, "state", fmt.Sprint(status.State, " ", status.Stuck), "tied true")
		testkit.Problem(t, status.Problem, problem.DeploymentTied)
	}
	together.run(0, 1, b)

	inTurn := newRig(t)
	inTurn.stopping = func() string { return "stopping" }
	inTurn.run(1, 0, b)
	inTurn.stopping = func() string { return "" }
	inTurn.run(0, 1, a, b)
	testkit.Equal(t, "statuses", inTurn.statuses(), "1")

	// The first release kept no order, but what it ran came first.
	upgraded := newRig(t)
	upgraded.leave("a", results.Record{State: results.Signalled})
	upgraded.run(0, 1, a, b)
}

func TestAnOldResourcesDeleteIsSignalledAfterItsSuccessor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var items []string
		for listed := range testkit.JSON(t, testkit.Case(t, "deployments/old-delete.json")).Get("deployments").Items() {
			items = append(items, listed.Compact())
		}

		r := newRig(t)
		r.useHook(func(hook.Job) {})
		r.run(0, 2, items...)
		testkit.Equal(t, "order", outputOf(r.sent[0])+" "+outputOf(r.sent[1]), "successor leaving")
	})
}

func TestAnotherProgramsConfigsAreRankedWithOurs(t *testing.T) {
	const theirs = `"group": "theirs"`

	r := newRig(t)
	ours, older := item("ours", counted, forResource(1)), item("older", "", theirs, forResource(2))
	newest := item("newest", "", theirs, forResource(3))

	r.run(0, 0, ours, older, newest)
	testkit.Equal(t, "runs", r.ran(), 0)
	testkit.Equal(t, "states", r.states(ours, older, newest), "replaced replaced ignored")

	testkit.Contains(t, r.notify(older).Error(), "replaced")
	testkit.Check(t, r.notify(newest))
	testkit.Check(t, r.notify(newest))
	testkit.Equal(t, "signals", len(r.sent), 1)
}
