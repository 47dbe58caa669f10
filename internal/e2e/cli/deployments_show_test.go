package cli

import (
	"fmt"
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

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
