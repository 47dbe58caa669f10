package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func (s site) runs() []results.Run {
	var runs []results.Run
	testkit.Check(s.t, json.Unmarshal([]byte(s.Run(0, "deployments", "--json").Stdout), &runs))

	return runs
}

// history returns the name, state and status of each deployment.
func (s site) history() string {
	var lines []string
	for _, run := range s.runs() {
		lines = append(lines, strings.TrimSpace(run.Name+" "+run.State+" "+run.StatusCode))
	}

	return strings.Join(lines, ", ")
}

// withInput adds an input, whose value is JSON, to a config.
func withInput(config, name, value string) string {
	return strings.Replace(config, `"inputs": [`, fmt.Sprintf(`"inputs": [{"name": %q, "value": %s}, `, name, value), 1)
}

func withOptions(config, options string) string {
	return strings.Replace(config, "{", `{"options": {`+options+`}, `, 1)
}

func TestRerunBesideTheService(t *testing.T) {
	const script = `echo web >>$HOME/trace; cat "$OS_CONFIG_CA_BUNDLE" $OS_CONFIG_FILES >/dev/null && cat $HOME/mended`

	s := newSite(t)
	s.list(s.config("a", "web", 1, script), s.config("b", "db", 1, "echo db >>$HOME/trace"))
	s.Start()
	s.Run(0, "status", "--wait")

	testkit.Contains(t, s.Run(4, "deployments", "rerun", "web").Stdout, "status 1", "already settled", "stack update")

	s.Write("mended", "all is well\n")
	testkit.Contains(t, s.Run(0, "deployments", "rerun", "a").Stdout, "all is well", "status 0", "stack update")

	s.Run(0, "status", "--wait")
	testkit.Equal(t, "runs", s.trace(), "web db web web")
	testkit.Equal(t, "history", s.history(), "b signalled 0, a signalled 0")
}

func TestRerunAsksHeatFirst(t *testing.T) {
	s := newSite(t)
	old := s.config("old", "web", 1, traced)
	s.list(old)
	s.Run(0, "collect", "--once")

	s.list(old, s.config("new", "web", 2, ""))
	testkit.Contains(t, s.Run(1, "deployments", "rerun", "web").Stderr, "a newer config has replaced it")
	testkit.Equal(t, "runs", s.trace(), "deployment")
	testkit.Equal(t, "signals", s.heard(), "web=0")
	testkit.Equal(t, "the marker stays", s.Has("deployed/old.json"), true)
}

func TestRerunGivesHeatTheResultThatItStillWaitsFor(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "web", 1, "cat $HOME/mended"))
	s.refuseSignals(403)
	s.Run(4, "collect", "--once")
	testkit.Lacks(t, s.Run(3, "deployments", "rerun", "a").Stdout, "settled")

	s.heat.Intercept(nil)
	s.Write("mended", "")
	testkit.Lacks(t, s.Run(0, "deployments", "rerun", "a").Stdout, "settled")
	testkit.Equal(t, "signals", s.heard(), "web=0")
}

func TestASecondResultIsNeverLeftWhereItWouldSettleTheNextUpdate(t *testing.T) {
	s := newSite(t)
	s.list(strings.Replace(s.config("a", "web", 1, traced), `web"}]`, `web?temp_url_sig=0123"}]`, 1))
	s.Run(0, "collect", "--once")

	s.Run(0, "deployments", "rerun", "a")
	testkit.Check(t, os.Remove(s.Path("deployed/a.json")))
	s.Run(0, "collect", "--once")

	testkit.Equal(t, "runs", s.trace(), "deployment deployment deployment")
	testkit.Equal(t, "signals", len(strings.Fields(s.heard())), 1)
}

func TestTheServiceFinishesARerunThatIsKilled(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "web", 1, "[ ! -e $HOME/slow ] || { echo again; "+untilGo+"}"))
	s.Start()
	s.Run(0, "status", "--wait")

	s.Write("slow", "")
	rerun := s.Start("deployments", "rerun", "a")
	s.AwaitFile("deployed/a.stdout.log", "again")
	testkit.Check(t, syscall.Kill(rerun.PID(), syscall.SIGKILL))
	s.Write("go", "")

	testkit.Eventually(t, "the run to be failed", func() bool { return s.history() == "a signalled 1" })
}

func TestARerunThatDeletesTheMarkersRunsNothingElseAgain(t *testing.T) {
	s := newSite(t)

	const wipe = "rm -r $HOME/deployed"
	s.list(s.config("a", "web", 1, wipe), s.config("b", "db", 1, traced))
	s.Run(0, "collect", "--once")

	s.Run(0, "deployments", "rerun", "a")
	s.Run(0, "collect", "--once", "--force")

	testkit.Equal(t, "runs", s.trace(), "deployment")
}

func TestRemovingAMarkerRunsThatDeploymentAgain(t *testing.T) {
	s := newRefreshSite(t)
	s.list(s.config("a", "web", 1, "echo a >>$HOME/trace"), s.config("b", "db", 1, "echo b >>$HOME/trace"))
	agent := s.Start()
	s.Run(0, "status", "--wait")

	for _, want := range []string{"a b a", "a b a a"} {
		testkit.Check(t, os.Remove(s.Path("deployed/a.json")))
		testkit.Eventually(t, want, func() bool { return s.trace() == want })
		s.Run(0, "status", "--wait")
	}
	testkit.Contains(t, agent.Log(), "the marker of deployment a has been removed", "(deployment a is ready to start)")
}

func TestLosingAllMarkersRunsNothing(t *testing.T) {
	for _, removal := range []string{"rm -r deployed", "rm deployed/*"} {
		t.Run(removal, func(t *testing.T) {
			s := newRefreshSite(t)
			s.list(s.config("a", "web", 1, traced), s.config("b", "db", 1, ""), s.settings("data", 1, "red"))
			s.Start()
			s.Run(0, "status", "--wait")

			testkit.Tool(t, "env", "-C", s.Dir, "sh", "-c", removal)
			polls := s.heat.Polls()
			testkit.Eventually(t, "more polls", func() bool { return s.heat.Polls() > polls+20 })
			s.Run(0, "collect", "--once")

			testkit.Equal(t, "runs", s.trace(), "deployment")
		})
	}
}

func TestACommandThatNeverDeploysRunsOnceForARemovedMarker(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "web", 1, ""))
	s.Run(0, "collect", "--once")

	s.Start("collect", "--command=echo ran >>$HOME/trace")
	testkit.Check(t, os.Remove(s.Path("deployed/a.json")))
	s.AwaitFile("trace", "ran")

	polls := s.heat.Polls()
	testkit.Eventually(t, "more polls", func() bool { return s.heat.Polls() > polls+20 })
	testkit.Equal(t, "runs", s.trace(), "ran")
}
