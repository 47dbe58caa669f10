package main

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

func TestTheDayAfterAFailure(t *testing.T) {
	s := newSite(t)
	testkit.Equal(t, "before anything", s.Run(0, "deployments", "--json").Stdout, "[]\n")

	old := s.config("old", "web", 1, "echo begun; printf 'no \\033[2Jdisk' >&2; exit 7")
	old = withInput(old, "password", `"hunter2"`)
	old = withInput(old, "deploy_action", `"CREATE"`)
	s.list(s.config("z", "db", 1, ""), old)
	s.Run(0, "collect", "--once")

	failed := s.runs()[1]
	testkit.Equal(t, "the failed run", fmt.Sprint(failed.Resource, failed.Action, failed.Current), "webCREATEtrue")
	testkit.Equal(t, "has its times", failed.Started != nil && failed.Duration != nil, true)

	shown := s.Run(0, "deployments", "show", "web").Stdout
	testkit.Contains(t, shown, "--- stdout\nbegun\n--- stderr\nno \\x1b[2Jdisk\n", "old (script): signalled, status 7")
	testkit.Lacks(t, shown+s.Run(0, "deployments", "--json").Stdout, "hunter2", s.heat.URL)

	s.list(s.config("z", "db", 1, ""), old, s.config("skipped", "web", 2, ""), s.config("new", "web", 3, "echo mended"))
	s.Run(0, "collect", "--once")
	testkit.Equal(t, "history", s.history(), "skipped replaced, z signalled 0, old replaced 7, new signalled 0")

	// The old config leaves the list, and its marker goes.
	s.list(s.config("new", "web", 3, "echo mended"))
	s.Run(0, "collect", "--once")
	testkit.Equal(t, "history", s.history(), "z signalled 0, old replaced 7, new signalled 0")
	testkit.Contains(t, s.Run(0, "deployments").Stdout, "STARTED", "replaced   7       CREATE  web")
	testkit.Contains(t, s.Run(0, "deployments", "show", "old").Stdout, "begun")
	testkit.Contains(t, s.Run(0, "deployments", "show", "web").Stdout, "mended")

	testkit.Contains(t, s.Run(1, "deployments", "rerun", "old").Stderr, "a newer config has replaced it")
	testkit.Contains(t, s.Run(1, "deployments", "rerun", "z").Stderr, "Heat no longer lists it")
	testkit.Contains(t, s.Run(1, "deployments", "show", "nothing").Stderr, "no deployment has the name")
	s.Run(2, "deployments", "show")
	testkit.Equal(t, "signals", s.heardSorted(), "db=0 web=0 web=7")
}

func TestWhatHeatAgentsRanIsListedAndShown(t *testing.T) {
	s := newSite(t)
	s.Write("deployed/a.json", withInput(s.config("a", "web", 1, ""), "deploy_password", `"hunter2"`))
	s.Write("deployed/a.notify.json", `{"deploy_stdout": "password=hunter2", "deploy_status_code": 3}`)
	s.Write("deployed/empty.json", "")

	testkit.Equal(t, "history", s.history(), "a deployed 3, empty deployed")
	testkit.Contains(t, s.Run(0, "deployments", "show", "web").Stdout, "password=***\n")
}

func TestFollowShowsOutputWhileItIsPrinted(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "web", 1, "echo first; "+untilGo+"echo last; kill -9 $$"), s.config("b", "db", 1, ""))
	s.Start()
	s.awaitOutput("first", "deployments", "show", "a")
	testkit.Equal(t, "history", s.history(), "a running, b pending")
	testkit.Contains(t, s.Run(1, "deployments", "rerun", "a").Stderr, "it is still running")

	follower := s.Command("deployments", "show", "a", "--follow")
	out, err := os.Create(s.Path("followed"))
	testkit.Check(t, err)
	defer out.Close()
	follower.Stdout = out
	testkit.Check(t, follower.Start())

	s.AwaitFile("followed", "first")
	s.Write("go", "")
	testkit.Check(t, follower.Wait())
	testkit.Contains(t, s.Read("followed"), "first\nlast\n--- stderr\n", "ended by signal SIGKILL", "status 137")
}

func TestTheLogsOfAnInstalledHookAreNotShown(t *testing.T) {
	s := newSite(t)
	s.Write("hooks/script", "#!/bin/sh\ncat >&2; "+untilGo+`echo '{"deploy_stdout": "applied"}'`)
	s.list(withInput(s.config("a", "web", 1, ""), "password", `"hunter2"`))
	s.Start()
	s.AwaitFile("deployed/a.stderr.log", "hunter2")
	testkit.Lacks(t, s.Run(0, "deployments", "show", "a").Stdout, "hunter2")

	follower := s.Start("deployments", "show", "a", "--follow")
	s.Write("go", "")
	shown := follower.Wait().Stdout
	testkit.Contains(t, shown, "applied")
	testkit.Lacks(t, shown, "hunter2")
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
	// rm fails if the record of its script's process is written while it is at work.
	const wipe = `until grep -q ":$$," $HOME/deployed/.state/a.json; do sleep 0.01; done; rm -r $HOME/deployed`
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

func TestSecretsReachNeitherTheLogsNorHeat(t *testing.T) {
	const script = `set -x; env; echo "$token" >&2; printf %s "$token" >$heat_outputs_path.result`

	s := newRefreshSite(t)
	config := strings.Replace(s.config("a", "web", 1, script), `web"}]`, `web?Signature=c2lnbmVk%3D"}]`, 1)
	config = withInput(withInput(config, "token", `"it's-s3cr3t"`), "deploy_password", `"hunter2&"`)
	config = withOptions(config, `"secret_inputs": ["token"], "timeuot": 5`)
	s.list(strings.Replace(config, "{", `{"outputs": [{"name": "result"}], `, 1))
	log := s.Run(0, "collect", "--once", "--debug").Stderr

	printed := s.told("web", "deploy_stdout") + s.told("web", "deploy_stderr")
	testkit.Contains(t, printed, "token=***\n", "deploy_password=***\n", "deploy_signal_id=***\n")
	testkit.Lacks(t, log+printed+s.Read("deployed/a.stdout.log")+s.Read("deployed/a.stderr.log"),
		"s3cr3t", "hunter2", "c2lnbmVk")
	testkit.Equal(t, "an output that the template asks for", s.told("web", "result"), "it's-s3cr3t")

	testkit.Contains(t, log, `has no option "timeuot"`, "did you mean timeout?")
	testkit.Contains(t, s.Try("doctor").Stdout, "[deployment.option]", "did you mean timeout?")
}

func TestAFailedPhaseTellsHeatNoSecret(t *testing.T) {
	s := newRefreshSite(t)
	s.step("pre-configure.d/10-dump", "cat $OS_CONFIG_FILES; exit 1")
	s.list(s.config("a", "web", 1, ""), withInput(s.config("b", "db", 1, ""), "deploy_password", `"hunter2"`))

	s.Run(4, "collect", "--once")

	printed := s.told("web", "deploy_stdout")
	testkit.Contains(t, printed, "deploy_password")
	testkit.Lacks(t, printed, "hunter2")
}
