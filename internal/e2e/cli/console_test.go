package cli

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// withConsole gives the site a console, and returns the flag that names it.
func (s site) withConsole() string { return "--console=" + s.Write("console", "") }

// consoleLines counts those that are not about the service's start and stop.
func (s site) consoleLines() int {
	console := s.Read("console")

	return strings.Count(console, "\n") - strings.Count(console, "os-collect-config: version ")
}

func TestTheConsoleNamesAnUnknownCAAndThenTheRecovery(t *testing.T) {
	s := newSite(t)
	console := s.withConsole()
	testkit.Check(t, os.Remove(s.Path("certs/ca.pem")))

	agent := s.Start("collect", console)
	s.AwaitFile("console", "is down")
	testkit.Contains(t, s.Read("console"), "os-collect-config: cfn is down [tls.unknown-ca]: "+s.heat.URL+": ",
		`the CA "`+s.heat.CA.Cert.Subject.String()+`" is not trusted. Fix: put the cloud's CA in`)

	// A restart is no news, and does not lose the recovery.
	agent.Stop(syscall.SIGTERM)
	s.Start("collect", console).Await("tls")
	s.Write("certs/ca.pem", s.heat.CA.PEM())
	s.AwaitFile("console", "os-collect-config: cfn is back\n")
	testkit.Equal(t, "lines", s.consoleLines(), 2)
}

func TestTheConsoleHearsOfAFailedDeploymentWithoutItsOutput(t *testing.T) {
	s := newSite(t)
	s.list(
		s.config("good", "a", 1, "true"),
		s.config("bad", "b", 1, "echo private; echo private >&2; exit 7"),
		strings.Replace(s.config("odd", "c", 1, ""), `"script"`, `"unheard-of"`, 1),
	)

	s.Start("collect", s.withConsole())
	s.Run(0, "status", "--wait")

	testkit.Contains(t, s.Read("console"),
		"deployment bad failed [deployment.failed]: it ended with status 7. Fix: ",
		`deployment odd failed [deployment.failed]: there is no hook for the group "unheard-of"`)
	testkit.Lacks(t, s.Read("console"), "private", "good")
	testkit.Equal(t, "lines", s.consoleLines(), 2)
}

func TestTheConsoleHearsOnceOfAResultThatIsRefused(t *testing.T) {
	s := newSite(t)
	s.list(strings.Replace(s.config("a", "app", 1, "echo private"), `/app"`, `/app?Signature=hidden"`, 1))

	refusals := make(chan struct{}, 100)
	s.onSignal(func(w http.ResponseWriter, _ *http.Request) bool {
		if len(refusals) == 4 {
			return false
		}
		refusals <- struct{}{}
		testkit.Answer(http.StatusForbidden, `{"error": {"message": "you sent private"}}`)(w, nil)

		return true
	})

	s.Start("collect", s.withConsole())
	s.AwaitFile("console", "deployment a has now been signalled\n")

	testkit.Contains(t, s.Read("console"),
		"deployment a cannot be signalled [signal.refused]: ", "403 Forbidden. Fix: ")
	testkit.Lacks(t, s.Read("console"), "private", "hidden")
	testkit.Equal(t, "lines", s.consoleLines(), 2)
}

func TestTheConsoleHearsOnceThatTheAgentCannotStart(t *testing.T) {
	s := newSite(t)
	console := s.withConsole()
	mistake := s.Write("os-collect-config.conf.d/mistake.conf", "[DEFAULT]\nsplay = soon\n")

	for range 3 {
		s.Run(1, "collect", console)
	}
	testkit.Contains(t, s.Read("console"), "the agent cannot start [settings.invalid]: ", "mistake.conf:2")

	testkit.Check(t, os.Remove(mistake))
	s.Start("collect", console)
	s.AwaitFile("console", "the agent has now started\n")
	testkit.Equal(t, "lines", s.consoleLines(), 2)
}
