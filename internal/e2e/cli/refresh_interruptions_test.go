package cli

import (
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAConfigThatIsReplacedDuringThePhasesSendsNothing(t *testing.T) {
	s := newRefreshSite(t)
	s.template()
	s.step("configure.d/30-slow", untilGo+`test "$(cat "$HOME/colour")" = green`)
	s.list(s.settings("old", 1, "red"))
	s.Start()
	s.AwaitFile("started", "\n")
	testkit.Contains(t, s.Run(0, "doctor").Stdout, "[refresh.running]", "configure.d/30-slow")

	s.list(s.settings("old", 1, "red"), s.settings("new", 2, "green"))
	s.awaitSaved("green")
	s.Write("go", "")
	s.awaitHeard("settings=0")
}

func TestARefusedSignalRunsNoPhaseAgain(t *testing.T) {
	s := newRefreshSite(t)
	refusals := s.refuseSignals(http.StatusForbidden)
	s.step("configure.d/30-own", "")
	s.list(s.config("a", "app", 1, traced), s.settings("b", 1, "red"))

	s.Start()
	testkit.Eventually(t, "more attempts", func() bool { return refusals.Load() >= 8 })
	testkit.Contains(t, s.Run(3, "doctor").Stdout, "deployment b", "[signal.refused]")
	testkit.Equal(t, "steps", s.trace(), "30-own deployment")

	// New data does run them.
	s.list(s.config("a", "app", 1, traced), s.settings("c", 2, "green"))
	s.AwaitFile("deployed/c.json", "green")
	s.heat.Intercept(nil)
	s.Run(0, "status", "--wait")
	testkit.Equal(t, "signals", s.heardSorted(), "app=0 settings=0")
	testkit.Equal(t, "steps", s.trace(), "30-own deployment 30-own")
}

func TestACrashBeforeTheReportRunsThePhasesAgain(t *testing.T) {
	s := newRefreshSite(t)
	s.step("migration.d/10-crash", `mkdir "$HOME/crashed" && kill -9 $PPID; true`)
	s.list(s.config("a", "app", 1, traced), s.settings("b", 1, "red"))

	// The command hides the exit code.
	s.Start("-c", justRefresh+"; true")
	s.awaitHeard("app=0 settings=0")
	testkit.Equal(t, "steps", s.trace(), "deployment 10-crash 10-crash")
}

func TestThePhasesWaitForCloudInit(t *testing.T) {
	s := newRefreshSite(t)
	s.Write("cloud-init/status.json", "{}")
	s.step("configure.d/30-own", `test -e "$HOME/cloud-init/result.json"`)
	s.list(s.settings("b", 1, "red"))

	s.Start()
	s.awaitOutput("[deployment.held]", "doctor")
	s.Write("cloud-init/result.json", "{}")
	s.awaitHeard("settings=0")
	testkit.Equal(t, "steps", s.trace(), "30-own")
}

func TestAStepThatFailsDuringAShutdownFailsNothing(t *testing.T) {
	s := newRefreshSite(t)
	s.step("configure.d/30-own",
		`cd && mkdir -p systemd/shutdown && echo "USEC=$(date +%s)000000" > systemd/shutdown/scheduled; false`)
	s.list(s.config("a", "app", 1, traced), s.settings("b", 1, "red"))

	s.Run(4, "collect", "--once")
	testkit.Contains(t, s.Run(4, "collect", "--once").Stderr, "the phases are held")
	testkit.Equal(t, "steps", s.trace(), "30-own")
	testkit.Equal(t, "signals", s.heard(), "")

	testkit.Check(t, os.RemoveAll(s.Path("systemd")))
	s.step("configure.d/30-own", "")
	s.Run(0, "collect", "--once")
	testkit.Equal(t, "signals", s.heard(), "app=0 settings=0")
}

func TestRefreshInsideADeployment(t *testing.T) {
	const script = justDeploy + " && " + justRefresh + `; echo "new=$?"; os-refresh-config; echo "old=$?"`

	for command, want := range map[string]string{justRefresh: "new=0\nold=11\n", justDeploy: "new=0\nold=0\n"} {
		t.Run(command, func(t *testing.T) {
			s := newRefreshSite(t)
			s.list(s.config("a", "app", 1, traced+script))

			s.Run(0, "collect", "--once", "-c", command)
			testkit.Equal(t, "exit codes", s.told("app", "deploy_stdout"), want)
			testkit.Equal(t, "runs", s.trace(), "deployment")
			testkit.Equal(t, "signals", s.heard(), "app=0")
		})
	}
}

func TestAHeldLockIsNamedAndOutlasted(t *testing.T) {
	s := newRefreshSite(t)
	s.step("configure.d/30-slow", untilGo)
	holder := s.Start("refresh")
	s.AwaitFile("started", "\n")
	testkit.Contains(t, s.Run(11, "refresh").Stderr, "as process "+strconv.Itoa(holder.PID()))

	s.list(s.settings("b", 1, "red"))
	testkit.Contains(t, s.Run(4, "collect", "--once").Stderr, "exit status 11")
	testkit.Contains(t, s.Run(3, "doctor").Stdout, "[refresh.running]")

	// A command that hides the exit code is called again too.
	s.Start("-c", justRefresh+"; true").Await("another refresh is running")
	testkit.Equal(t, "signals", s.heard(), "")

	s.Write("go", "")
	s.awaitHeard("settings=0")
}

func TestAScriptInPlaceOfTheDeployStep(t *testing.T) {
	s := newRefreshSite(t)
	refusals := s.refuseSignals(http.StatusForbidden)
	s.step("configure.d/55-heat-config", "exec "+justDeploy)
	s.list(s.config("a", "app", 1, ""), s.settings("b", 1, "red"))

	// The inner deploy's exit status of 3 is no failure, and its recall is not lost.
	s.Start()
	testkit.Eventually(t, "more attempts", func() bool { return refusals.Load() >= 4 })
	s.heat.Intercept(nil)
	s.Run(0, "status", "--wait")
	testkit.Equal(t, "signals", s.heardSorted(), "app=0 settings=0")
}

func TestTheTimeoutOfRefresh(t *testing.T) {
	const hang = `echo so far; sleep 600 & echo $! > "$HOME/started"; wait`

	for name, c := range map[string]struct{ step, deployment string }{
		"in a script":     {step: hang},
		"in a deployment": {deployment: hang},
	} {
		t.Run(name, func(t *testing.T) {
			s := newRefreshSite(t)
			s.step("configure.d/30-own", c.step)
			s.step("error.d/10-handler", "")
			s.list(s.config("a", "app", 1, c.deployment), s.config("b", "next", 1, ""), s.settings("c", 1, "red"))

			s.Run(4, "collect", "--once", "-c", justRefresh+" --timeout 5")
			testkit.Equal(t, "signals", s.heardSorted(), "app=124 next=124 settings=124")
			testkit.Equal(t, "output", s.told("app", "deploy_stdout"), "so far\n")
			testkit.Equal(t, "steps", s.trace(), "30-own 10-handler")

			pid, _ := strconv.Atoi(strings.TrimSpace(s.Read("started")))
			testkit.Equal(t, "the grandchild lives", process.Of(pid).Alive(), false)
		})
	}
}

func TestADaemonOfAPhaseScriptLivesOn(t *testing.T) {
	s := newRefreshSite(t)
	s.step("configure.d/30-own", "("+untilGo+"echo still here >&2) &")

	refresh := s.Start("refresh")
	testkit.Equal(t, "exit code", refresh.Wait().Code, 0)
	s.Write("phases/configure.d/30-own", "")
	s.Run(0, "refresh") // the daemon has not kept the lock

	s.Write("go", "")
	refresh.Await("still here")
}

func TestAStoppedRefreshReportsNothing(t *testing.T) {
	s := newRefreshSite(t)
	s.step("configure.d/30-slow", untilGo)
	s.list(s.settings("b", 1, "red"))
	s.Run(0, "collect", "--once", "-c", "true")

	refresh := s.Start("refresh")
	s.AwaitFile("started", "\n")
	testkit.Equal(t, "exit code", refresh.Stop(syscall.SIGTERM).Code, 143)
	testkit.Equal(t, "signals", s.heard(), "")

	// The metadata counts as applied, but Heat is waiting.
	s.Write("go", "")
	s.Start()
	s.awaitHeard("settings=0")
}
