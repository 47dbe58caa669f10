package deploy

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func newRefreshRig(t *testing.T) *rig {
	r := newRig(t)
	r.Phases = Phases{Deploys: true, Reports: true}

	return r
}

// data returns a deployment that the phases apply.
func data(id string, more ...string) string {
	return item(id, "", append(more, `"group": "os-apply-config", "config": {}`)...)
}

// report ends phases that did not reach the deployments, and returns how many are pending.
func (r *rig) report(failure *deployment.Failure, items ...string) int {
	r.t.Helper()
	given := r.list(items...)
	r.with(func() { r.seen = given })

	outcome, err := r.Report(r.t.Context(), given, Report{Failure: failure, Began: r.now()})
	testkit.Check(r.t, err)

	return outcome.Pending
}

func TestAFailureWaitsAMomentForItsCure(t *testing.T) {
	for name, c := range map[string]struct {
		cureAfter time.Duration
		pending   int
		statuses  string
	}{
		"it comes in time": {cureAfter: 7 * time.Second, pending: 2},
		"it comes late":    {cureAfter: 9 * time.Second, statuses: "7 7"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRefreshRig(t)
				r.Service = true
				r.MinPause = time.Second
				items := []string{item("a", counted), data("b")}
				cured := r.list(append(items, data("c"))...)
				defer time.AfterFunc(c.cureAfter, func() { r.with(func() { r.seen = cured }) }).Stop()

				testkit.Equal(t, "pending", r.report(deployment.Fail(7, "a step failed"), items...), c.pending)
				testkit.Equal(t, "statuses", r.statuses(), c.statuses)
			})
		})
	}
}

func TestAReportIsNeverTakenForARunThatWasCutShort(t *testing.T) {
	r := newRefreshRig(t)
	r.answerWith(errors.New("no route"))
	testkit.Equal(t, "pending", r.report(nil, data("a")), 1)
	testkit.Equal(t, "state", r.states(data("a")), Unsent)

	// This is what a crash before the last write leaves.
	testkit.Check(t, os.Remove(r.files("a").marker()))
	testkit.Equal(t, "state", r.states(data("a")), Pending)
	testkit.Equal(t, "the phases must run again", r.HasWork(r.list(data("a")).Deployments), true)
}

func TestAReplacementIsRememberedThoughThePhasesCrash(t *testing.T) {
	r := newRefreshRig(t)
	old := data("old", forResource(1))
	both := r.list(old, data("new", forResource(2)))
	r.Observe(t.Context(), both)

	// A stale list comes next.
	r.unseen = &both
	r.report(nil, old)
	testkit.Equal(t, "signals", r.statuses(), "")
}

func TestDeployDeliversWhatRefreshCouldNot(t *testing.T) {
	r := newRefreshRig(t)
	r.answerWith(errors.New("no route"))
	r.report(nil, data("a"))

	r.Phases = Phases{}
	r.answerWith(nil)
	r.run(0, 2, data("a"), data("b"))
	testkit.Equal(t, "states", r.states(data("a"), data("b")), "signalled ignored")
}

func TestAnInstalledDeployStepKeepsItsDeployments(t *testing.T) {
	r := newRefreshRig(t)
	r.Phases.Deploys = false

	r.report(deployment.Fail(7, "a step failed"), item("a", counted), data("b"))
	testkit.Equal(t, "states", r.states(item("a", counted), data("b")), "pending signalled")
	testkit.Equal(t, "there is work", r.HasWork(r.list(item("a", counted), data("b")).Deployments), false)
}

func TestWhatTripleOsScriptCannotSignalIsNamed(t *testing.T) {
	r := newRig(t)
	r.Phases = Phases{Deploys: true, ReportScript: "/phases/99-refresh-completed"}
	byQueue := fmt.Sprintf(`"inputs": [%s, %s]`,
		input("deploy_queue_id", "q"), input("deploy_auth_url", "https://keystone.test"))

	statuses := r.Statuses(r.list(data("by-url"), data("by-queue", byQueue)).Deployments)
	testkit.Equal(t, "a problem with a URL", statuses[0].Problem, nil)
	testkit.Problem(t, statuses[1].Problem, "deployment.unapplied", "/phases/99-refresh-completed")
}
