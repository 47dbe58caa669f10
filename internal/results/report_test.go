package results_test

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"

	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func newRefreshRig(t *testing.T) *rig {
	r := newRig(t)
	r.phases = &results.Phases{Reports: true}

	return r
}

// report ends phases whose deployments an installed script runs, and returns how many are pending.
func (r *rig) report(failure *deployment.Failure, items ...string) int {
	r.t.Helper()

	pending, err := r.session(r.list(items...), func(runner *deploy.Runner) error {
		return runner.Report(r.t.Context(), deploy.Report{Phases: *r.phases, Failure: failure, ReachedReport: true})
	})
	testkit.Check(r.t, err)

	return pending
}

// data returns a deployment that the phases apply.
func data(id string, more ...string) string {
	return item(id, "", append(more, `"group": "os-apply-config", "config": {}`)...)
}

func TestAReportIsNeverTakenForARunThatWasCutShort(t *testing.T) {
	r := newRefreshRig(t)
	r.answerWith(errors.New("no route"))
	testkit.Equal(t, "pending", r.report(nil, data("a")), 1)
	testkit.Equal(t, "state", r.states(data("a")), results.Unsent)

	// This is what a crash before the last write leaves.
	testkit.Check(t, os.Remove(r.Marker("a")))
	testkit.Equal(t, "state", r.states(data("a")), results.Pending)
}

func TestDeployDeliversWhatRefreshCouldNot(t *testing.T) {
	r := newRefreshRig(t)
	r.answerWith(errors.New("no route"))
	r.report(nil, data("a"))

	r.phases = nil
	r.answerWith(nil)
	r.run(0, 2, data("a"), data("b"))
	testkit.Equal(t, "states", r.states(data("a"), data("b")), "signalled pending")
}

func TestAnInstalledDeployStepKeepsItsDeployments(t *testing.T) {
	r := newRefreshRig(t)

	r.report(deployment.Fail(7, "a step failed"), item("a", counted), data("b"))
	testkit.Equal(t, "states", r.states(item("a", counted), data("b")), "pending signalled")
}

func TestWhatTripleOsScriptCannotSignalIsNamed(t *testing.T) {
	r := newRig(t)
	r.phases = &results.Phases{ReportScript: "/phases/99-refresh-completed"}
	byQueue := fmt.Sprintf(`"inputs": [%s, %s]`,
		input("deploy_queue_id", "q"), input("deploy_auth_url", "https://keystone.test"))

	statuses := r.show(data("by-url"), data("by-queue", byQueue))
	testkit.Equal(t, "a problem with a URL", statuses[0].Problem, nil)
	testkit.Problem(t, statuses[1].Problem, "deployment.unapplied", "/phases/99-refresh-completed")
}
