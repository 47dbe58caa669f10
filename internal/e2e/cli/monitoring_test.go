package cli

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func (s site) version() string { return strings.Fields(s.Run(0, "--version").Stdout)[2] }

func TestStatusCheck(t *testing.T) {
	s := newSite(t)
	awaitCheck := func(code int, says string) {
		t.Helper()
		r := s.awaitOutput(says, "status", "--check")
		testkit.Equal(t, "the exit code", r.Code, code)
		testkit.Equal(t, "lines", strings.Count(r.Stdout, "\n"), 1)
	}

	awaitCheck(1, "failed: [service.stopped]")

	// A deployment that has failed is not stuck, and nothing needs ec2.
	s.list(s.config("a", "app", 1, "exit 3"))
	s.Start("collect", "--ec2-metadata-url", testkit.ClosedURL(t), "ec2", "cfn")
	s.awaitHeard("app=3")
	awaitCheck(0, "ok: version "+s.version())
	testkit.Equal(t, "version", testkit.JSON(t, s.Run(0, "status", "--json").Stdout).Get("version").Text(), s.version())

	s.heat.Intercept(testkit.Answer(http.StatusForbidden, ""))
	awaitCheck(1, "is down")

	s.refuseSignals(http.StatusForbidden)
	s.list(s.config("b", "app", 2, "true"))
	awaitCheck(1, "failed: [signal.refused] deployment b")
	s.Run(1, "status", "--check", "--json")
}

func TestDoctorFailsOnlyForASourceThatIsNeeded(t *testing.T) {
	s := newSite(t)
	closed := "--ec2-metadata-url=" + testkit.ClosedURL(t)

	for _, command := range []string{"doctor", "doctor --poll-only"} {
		run := func(code int, collectors ...string) string {
			return s.Run(code, append(strings.Fields(command+" "+closed), collectors...)...).Stdout
		}

		testkit.Contains(t, run(0, "ec2", "cfn", "heat"), "warning  connection", "[settings.incomplete]", "0 errors")
		testkit.Contains(t, run(3, "ec2"), "error    connection")
	}

	testkit.Contains(t, s.Run(3, "doctor", "--poll-only", "local").Stdout, "no transport has given Heat's metadata")
}

func TestTheConsoleHearsOfTheStartAndTheStop(t *testing.T) {
	s := newSite(t)
	agent := s.Start("collect", s.withConsole())
	s.AwaitFile("console", "\n")
	agent.Stop(syscall.SIGTERM)

	prefix := "os-collect-config: version " + s.version()
	expiry := s.heat.CA.Cert.NotAfter.UTC().Format(time.DateOnly)
	testkit.Equal(t, "the console", s.Read("console"),
		prefix+` has started; its CA "CN=Test CA" expires on `+expiry+"\n"+prefix+" has stopped\n")
}

func TestTheConsoleGetsTheProgressOfAScriptThatFloods(t *testing.T) {
	s := newSite(t)
	withOptions := func(config, options string) string {
		config = strings.Replace(config, `"inputs": [`, `"inputs": [{"name": "key", "value": "private"}, `, 1)

		return strings.Replace(config, `"group"`, `"options": `+options+`, "group"`, 1)
	}

	const flood = `n=0; until [ -e "$HOME/go" ] || [ ! -e "$HOME" ]; do
		n=$((n + 1)); yes "$(printf 'step %s \033[2J%s' $n $key)" | head -n 20000; sleep 0.05; done; sleep 3`
	s.list(
		withOptions(s.config("loud", "a", 1, flood), `{"progress": true, "secret_inputs": ["key"]}`),
		withOptions(s.config("next", "b", 1, "echo other; sleep 3"), `{"progress": true}`),
	)

	began := time.Now()
	s.Start("collect", s.withConsole())
	s.AwaitFile("console", "deployment loud: ")
	testkit.Equal(t, "signals", s.heard(), "")

	s.Write("go", "")
	s.awaitHeard("a=0 b=0")

	testkit.Lacks(t, s.Read("console"), "private", "\x1b")
	lines := strings.Count(s.Read("console"), "loud: ") + strings.Count(s.Read("console"), "next: ")
	if lines > 1+int(time.Since(began)/(30*time.Second)) {
		t.Errorf("the console has too many lines:\n%s", s.Read("console"))
	}
}

func TestAGroupsDeploymentIsKnownByTheGroupsName(t *testing.T) {
	s := newSite(t)
	inStack := func(id, stack string) string {
		return strings.Replace(s.config(id, "1", 1, "echo from "+id), "demo/1", stack+"/5f0c", 1)
	}

	s.list(inStack("a", "my-demo-every_where-4kq2mzvdl7xh"), inStack("b", "my-demo-start-app-wq3hn5e2rbdk"))
	s.Run(0, "collect", "--once")

	testkit.Contains(t, s.Run(0, "deployments").Stdout, " every_where ", " app ")
	testkit.Contains(t, s.Run(0, "deployments", "--json").Stdout,
		`"resource": "1"`, `"deployment_group": "every_where"`)
	testkit.Contains(t, s.Run(0, "deployments", "show", "every_where").Stdout, "from a")
	testkit.Contains(t, s.Run(0, "deployments", "show", "start-app").Stdout, "from b")
	testkit.Contains(t, s.Run(1, "deployments", "show", "where").Stderr, "no deployment has")
}
