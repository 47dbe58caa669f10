package cli

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func TestTheServiceWaitsForCloudInit(t *testing.T) {
	for name, release := range map[string]func(site){
		"it ends":        func(s site) { s.Write("cloud-init/result.json", "{}") },
		"a one-shot run": func(s site) { s.Run(0, "collect", "--once") },
		"status --wait": func(s site) {
			// Whoever runs the tests may be logged in, which only root can undo.
			const logOut = "echo 4294967295 > /proc/self/loginuid || touch cloud-init/os-collect-config.awaited"
			s.Prefix = []string{"sh", "-c", logOut + `; exec "$@"`, "sh"}
			s.Run(0, "status", "--wait")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.Write("cloud-init/status.json", "{}")
			s.list(s.config("a", "app", 1, "true"))
			agent := s.Start("--polling-interval=3600", "--min-polling-interval=3600")
			testkit.Contains(t, s.awaitOutput("[deployment.held]", "status").Stdout, "until cloud-init has finished")
			s.Run(0, "doctor")

			s.Env = append(s.Env, "SSH_CONNECTION=someone")
			s.Run(1, "status", "--wait", "--timeout=1.5")
			s.Env = s.Env[:len(s.Env)-1]
			testkit.Equal(t, "signals", s.heard(), "")
			testkit.Lacks(t, agent.Log(), "ERROR", "error", "WARNING")

			release(s)
			s.awaitHeard("app=0")
		})
	}
}

func TestNothingStartsOnceTheAgentIsToldToStop(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "first", 1, untilGo), s.config("b", "second", 1, "true"))
	agent := s.Start()
	s.AwaitFile("started", "\n")

	agent.Stop(syscall.SIGTERM)
	s.Write("go", "")
	agent.Await("b is pending: the agent has been told to stop")
	testkit.Equal(t, "signals", s.heard(), "first=0")

	s.Start()
	s.awaitHeard("first=0 second=0")
}

func TestNothingStartsWhileAShutdownIsDue(t *testing.T) {
	s := newSite(t)
	s.Write(
		"systemd/shutdown/scheduled",
		fmt.Sprintf("USEC=%d\nMODE=reboot\n", time.Now().Add(5*time.Minute).UnixMicro()),
	)
	s.list(s.config("a", "app", 1, "true"))
	s.Start().Await("a shutdown is due")
	testkit.Equal(t, "signals", s.heard(), "")

	testkit.Check(t, os.Remove(s.Path("systemd/shutdown/scheduled")))
	s.awaitHeard("app=0")
}

// reboot ends the agent and then the command's whole group with sig, and makes their records look
// like those of an earlier boot.
func (s site) reboot(agent *guest.Process, sig syscall.Signal) {
	script := processIn(s.t, s.Guest, "started")
	group, err := syscall.Getpgid(script.PID)
	testkit.Check(s.t, err)
	s.AwaitFile("deployed/.state/a.json", fmt.Sprintf(`"pid":%d,`, script.PID))

	agent.Stop(sig)
	testkit.Check(s.t, syscall.Kill(-group, sig))
	testkit.Eventually(s.t, "the script to end", func() bool { return !script.Alive() })
	if sig == syscall.SIGTERM {
		s.AwaitFile("deployed/.state/a.json", "orderly")
	}

	s.Write("deployed/.state/a.json", strings.ReplaceAll(s.Read("deployed/.state/a.json"), script.Boot, "earlier"))
}

func TestAPowerCutFailsTheDeploymentAfterItsGrace(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "app", 1, untilGo))
	s.reboot(s.Start(), syscall.SIGKILL)

	agent := s.Start()
	s.awaitOutput("[deployment.interrupted] it was cut short by a power cut", "doctor")
	agent.Await("it has 10m0s to signal for itself")
	agent.Stop(syscall.SIGTERM)
	testkit.Equal(t, "signals", s.heard(), "")

	s.Start("--deploy-interrupt-grace=1")
	s.awaitHeard("app=1")
	testkit.Contains(t, s.heat.Signals()[0].Body, "power cut")
}

func TestAnOrderlyRebootLeavesTheDeploymentToSignalForItself(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "app", 1, untilGo))
	s.reboot(s.Start(), syscall.SIGTERM)

	s.Start("--deploy-interrupt-grace=0")
	testkit.Equal(t, "exit code", s.awaitOutput("[deployment.abandoned]", "doctor").Code, 3)
	s.Run(1, "status", "--wait", "--timeout=0.2")

	s.Run(0, "notify", "deployed/a.json")
	s.Run(0, "doctor")
	s.Run(0, "status", "--wait")
	testkit.Equal(t, "signals", s.heard(), "app=")
}

func TestDeployOutlivesItsLog(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "app", 1, "kill -PIPE $$"))

	// The pipe's reader has ended by the time that deploy starts.
	const awaitClosing = "sh -c 'while echo; do :; done'"
	s.Run(0, "collect", "--once", "-c", "("+awaitClosing+"; "+justDeploy+" 2>&1) | true")
	testkit.Equal(t, "signals", s.heard(), "app=141")
}

func TestADeployThatIsKilledIsCalledAgainWhateverTheCommandSays(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "app", 1, "kill -KILL $PPID"))

	s.Start("-c", justDeploy+"; true")
	s.awaitHeard("app=1")
}
