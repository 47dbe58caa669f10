package agent

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/resultstest"
)

func (r *rig) setResults(change func(*resultstest.State)) { r.results.With(change) }

func TestTheResultsHearOfEachPollBeforeTheCommandRuns(t *testing.T) {
	for name, run := range map[string]func(*rig){
		"a service": func(r *rig) { r.start(Controls{}).after(500*time.Millisecond, "1 the-agent") },
		"a one-shot run": func(r *rig) {
			_, err := r.once(r.t.Context(), Apply)
			testkit.Check(r.t, err)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, &fake{name: "a", value: 1, delay: 100 * time.Millisecond})
			r.ends(`echo $OS_CONFIG_AGENT >> "$DIR/runs"`)
			run(r)

			calls := r.results.With(func(*resultstest.State) {}).Calls
			testkit.Contains(t, name+": "+strings.Join(calls, ", "),
				"follow 1, polled a in 100ms <nil>, starting, ended")
		})
	}
}

func TestADeploymentThatIsReadyRunsTheCommandOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := make(chan struct{}, 1)
		r := newRig(t, &fake{name: "a", value: 1})
		r.start(Controls{Requests: Requests{Run: run}}).after(time.Minute, "1")

		run <- struct{}{}
		r.after(time.Minute, "1")

		r.setResults(func(s *resultstest.State) { s.Ready = "it is ready" })
		run <- struct{}{}
		r.after(0, "1 1")
		r.after(time.Hour, "1 1")
		testkit.Contains(t, r.logged.String(), "running the command (it is ready)")
	})
}

func TestAHeldCommandIsNoFailureAndRunsAgainWhenAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := make(chan struct{}, 1)
		r := newRig(t, &fake{name: "a", value: 1})
		r.setResults(func(s *resultstest.State) { s.Hold, s.Waiting = "held", "cloud-init" })
		r.start(Controls{Requests: Requests{Run: run}}).after(time.Hour, "1")

		report := r.Report()
		testkit.Equal(t, "report", fmt.Sprint(report.Applied, " ", report.Pending, report.Command.LastError),
			"false cloud-init")
		testkit.Equal(t, "a restart would run it", r.plan.Cache.Unfinished(), true)

		r.setResults(func(s *resultstest.State) { *s = resultstest.State{Ready: "released"} })
		run <- struct{}{}
		r.after(0, "1 1")
		testkit.Equal(t, "applied", r.Report().Applied, true)
	})
}

func TestAFailureThatTheCommandHidesIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, &fake{name: "a", value: 1})
		r.setResults(func(s *resultstest.State) { s.Failure = "deploy was killed" })
		r.start(Controls{}).after(0, "1")
		testkit.Contains(t, r.Report().Command.LastError, "deploy was killed")

		r.setResults(func(s *resultstest.State) { s.Failure = "" })
		r.after(time.Hour, "1 1")
	})
}

func TestAppliedDoesNotWaitForASourceThatIsNotNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfn := &fake{name: "cfn", value: 1, delay: 2 * time.Second}
		r := newRig(t, &fake{name: "ec2", err: errors.New("down")}, cfn)
		r.plan.Sources[1].Transport = true
		r.start(Controls{}).after(time.Second, "")
		testkit.Equal(t, "age during the first poll", r.Report().Sources[1].Age, nil)

		r.after(1500*time.Millisecond, "1")
		report := r.Report()
		testkit.Equal(t, "applied", report.Applied, true)
		testkit.Equal(t, "needed", fmt.Sprint(report.Sources[0].Needed, report.Sources[1].Needed), "false true")
		testkit.Equal(t, "age", *report.Sources[1].Age, 2.5)
	})
}

func TestAPollIsNotShownAsSuccessfulUntilItIsSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, &fake{name: "a", value: 1})
		unlock, err := r.plan.Cache.LockState(t.Context())
		testkit.Check(t, err)

		r.start(Controls{}).after(time.Second, "")
		testkit.Equal(t, "age", r.Report().Sources[0].Age, nil)

		unlock()
		r.after(100*time.Millisecond, "1")
		testkit.Equal(t, "age", *r.Report().Sources[0].Age, 1.1)
	})
}
