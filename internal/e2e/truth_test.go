//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// gate is a script that says that it has started, and then waits for the file "go".
const gate = "#!/bin/sh\ntouch $HOME/started\nuntil [ -e $HOME/go ] || [ ! -e $HOME ]; do sleep 0.1; done\n"

// keystone runs `lab keystone`.
func keystone(t *testing.T, args ...string) {
	testkit.Tool(t, testkit.Repo(t, "testdata/lab/lab"), append([]string{"keystone"}, args...)...)
}

func restoreKeystone(t *testing.T) { t.Cleanup(func() { keystone(t, "up") }) }

// Both stories wait for a stack to time out, so all four stacks do that together.
func TestAReplacedConfigDoesNotAnswerForItsSuccessor(t *testing.T) {
	t.Parallel()

	type story struct {
		stack  *stack
		signal string
		// running is the guest of a story in which the old script is running when it is replaced.
		running *guest.Guest
	}

	var stories []story
	for _, signal := range []string{"cfn", "heat"} {
		idle := createWithin(t, 1, server(signal, "hello"), deployment{name: "app", signal: signal}.String())
		busy := createWithin(
			t,
			1,
			server(signal, "hello"),
			deployment{name: "app", signal: signal, script: gate}.String(),
		)
		g := busy.boot(guest.Deploy)
		g.Start()
		g.AwaitFile("started", "")

		stories = append(stories, story{stack: idle, signal: signal}, story{stack: busy, signal: signal, running: g})
	}

	for _, story := range stories {
		s := story.stack
		testkit.Contains(t, s.await("CREATE_FAILED"), "Timed out")
		s.update(
			server(story.signal, "hello"),
			deployment{name: "app", signal: story.signal, script: "#!/bin/sh\nexit 7\n"}.String(),
		)
		s.awaitListed(2)

		g := story.running
		if g == nil {
			g = s.boot(guest.Deploy)
			g.Start()
		} else {
			g.AwaitFile("cache/.state/source-"+story.signal+".json", "exit 7")
			g.Write("go", "")
		}

		testkit.Contains(t, s.await("UPDATE_FAILED"), "non-zero status code: 7")
		testkit.Equal(t, "runs of the old script, with no agent at first", g.Read("ran"), "")
		testkit.Contains(t, g.Run(0, "status", "--wait").Stdout, "app (script): replaced", "signalled, status 7")
	}
}

func TestParallelDeploymentsOverZaqar(t *testing.T) {
	t.Parallel()

	var resources string
	for n := range 8 {
		resources += deployment{name: fmt.Sprint("step", n), text: fmt.Sprint("n", n)}.String()
	}

	for round := range 10 {
		s := create(t, server("zaqar", "hello"), resources)
		// Half the time all of Heat's messages are waiting, and otherwise the agent reads them as they come.
		if round%2 == 0 {
			s.awaitListed(8)
		}

		g := s.boot(guest.Deploy)
		agent := g.Start()
		s.await("CREATE_COMPLETE")
		testkit.Equal(t, "runs", strings.Count(g.Read("ran"), "CREATE"), 8)
		agent.Stop(syscall.SIGTERM)
	}
}

// Keystone's limit is lowered to one minute, which is the least that it takes.
func TestSignalsAfterTheirURLsHaveExpired(t *testing.T) {
	restoreKeystone(t)
	keystone(t, "up", "--url-minutes=1")

	slow := deployment{name: "slow", script: gate + "printf late > $heat_outputs_path.result\n"}.String()
	withKey := create(t, server("cfn", "hello"), slow, `  handle:
    type: OS::Heat::WaitConditionHandle
    properties: {signal_transport: CFN_SIGNAL}
  condition: {type: OS::Heat::WaitCondition, properties: {handle: {get_resource: handle}, timeout: 600}}
`)
	withoutKey := create(t, server("heat", "hello"), slow)

	var guests []*guest.Guest
	var agents []*guest.Process
	for _, s := range []*stack{withKey, withoutKey} {
		g := s.boot(guest.Deploy)
		guests = append(guests, g)
		agents = append(agents, g.Start())
		g.AwaitFile("started", "")
	}
	withKey.awaitResource("condition", "CREATE_IN_PROGRESS")
	handleURL := testkit.JSON(t, withKey.attribute("handle", "signal")).Get("alarm_url").Text()

	// The set is unknown, so cfn-init fetches the metadata and applies none of it to this machine.
	web := createWebStack(t, "hello")
	slowInit := guest.New(t, binary(t), "")
	slowInit.Write("certs/ca.pem", labCA(t))
	slowInit.Write("hint", "https://127.0.0.1:28000/v1/")
	fetched := slowInit.Run(1, "cfn", "init", "-c", "unknown", "-s", web.name, "-r", "Server",
		"--access-key", web.accessKey(), "--secret-key", web.attribute("Keys", "SecretAccessKey"))
	testkit.Contains(t, fetched.Stderr, "no configSets")

	// It is Keystone's clock that must advance.
	time.Sleep(65 * time.Second)
	for _, g := range guests {
		g.Write("go", "")
	}

	withKey.awaitResource("slow", "CREATE_COMPLETE")
	testkit.Equal(t, "result", withKey.output("slow", "result"), "late")
	testkit.Contains(t, agents[0].Log(), "signed afresh")

	testkit.Contains(t, guests[0].Run(0, "signal", "--id=n", "--data=up", handleURL).Stderr, "signed afresh")
	withKey.await("CREATE_COMPLETE")
	testkit.Equal(t, "data", withKey.attribute("condition", "data"), `{"n": "up"}`)

	testkit.Contains(t, guests[1].Run(3, "cfn", "signal", web.handleURL()).Stderr, "give cfn-init the keys")
	testkit.Contains(t, slowInit.Run(0, "cfn", "signal", web.handleURL()).Stderr, "signed afresh")
	web.await("CREATE_COMPLETE")

	// With no key, the server's own login takes the result to the native API.
	withoutKey.await("CREATE_COMPLETE")
	testkit.Equal(t, "result", withoutKey.output("slow", "result"), "late")
}

func TestANativeHandleWithACFNSignalCountsEachServer(t *testing.T) {
	t.Parallel()

	s := create(t, `  handle:
    type: OS::Heat::WaitConditionHandle
    properties: {signal_transport: CFN_SIGNAL}
  condition: {type: OS::Heat::WaitCondition, properties: {handle: {get_resource: handle}, timeout: 600, count: 2}}
`)
	s.awaitResource("condition", "CREATE_IN_PROGRESS")
	handleURL := testkit.JSON(t, s.attribute("handle", "signal")).Get("alarm_url").Text()

	// These servers have one host name.
	for _, name := range []string{"one", "two"} {
		g := guest.New(t, binary(t), "")
		g.Boot(labCA(t), `{"server": "`+name+`"}`)
		g.Run(0, "signal", "--data", name, handleURL)
	}

	s.await("CREATE_COMPLETE")
	testkit.Contains(t, s.attribute("condition", "data"), `"one"`, `"two"`)
}

func TestAKeystoneOutageDuringASignal(t *testing.T) {
	restoreKeystone(t)

	var stacks []*stack
	var guests []*guest.Guest
	var agents []*guest.Process
	for _, signal := range []string{"cfn", "heat"} {
		script := gate + strings.TrimPrefix(echo, "#!/bin/sh\n")
		s := create(t, server(signal, "hello"), deployment{name: "step", signal: signal, script: script}.String())
		g := s.boot(guest.Deploy)
		stacks = append(stacks, s)
		guests = append(guests, g)
		agents = append(agents, g.Start())
		g.AwaitFile("started", "")
	}

	keystone(t, "down")
	for i, g := range guests {
		g.Write("go", "")
		agents[i].Await("step is pending: its result could not be sent")
		testkit.Contains(t, g.Run(3, "doctor", "--deadline=2").Stdout, "its result has not reached Heat")
	}

	// One of the agents is also restarted in the middle.
	agents[0].Stop(syscall.SIGKILL)
	guests[0].Start()
	keystone(t, "up")

	for i, s := range stacks {
		s.await("CREATE_COMPLETE")
		testkit.Equal(t, "result", s.output("step", "result"), "x+")
		testkit.Equal(t, "runs", guests[i].Read("ran"), "CREATE x\n")
	}
}

func TestATimeoutFailsTheStackWithTheOutputSoFar(t *testing.T) {
	t.Parallel()

	s := create(
		t,
		server("cfn", "hello"),
		deployment{name: "step", script: "#!/bin/sh\necho so far\nsleep 600\n"}.String(),
	)
	s.boot(guest.Deploy).Start("--deploy-run-timeout=1")

	testkit.Contains(t, s.await("CREATE_FAILED"), "non-zero status code: 124")
	testkit.Equal(t, "output", s.output("step", "deploy_stdout"), "so far\n")
}
