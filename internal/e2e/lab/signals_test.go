//go:build lab

package lab

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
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
		stack  *harness.Stack
		signal string
		// running is the guest of a story in which the old script is running when it is replaced.
		running *guest.Guest
	}

	var stories []story
	for _, signal := range []string{"cfn", "heat"} {
		idle := harness.CreateWithin(
			t,
			1,
			harness.Server(signal, "hello"),
			harness.Deployment{Name: "app", Signal: signal}.String(),
		)
		busy := harness.CreateWithin(
			t,
			1,
			harness.Server(signal, "hello"),
			harness.Deployment{Name: "app", Signal: signal, Script: gate}.String(),
		)
		g := busy.Boot(guest.Deploy)
		g.Start()
		g.AwaitFile("started", "")

		stories = append(stories, story{stack: idle, signal: signal}, story{stack: busy, signal: signal, running: g})
	}

	for _, story := range stories {
		s := story.stack
		testkit.Contains(t, s.Await("CREATE_FAILED"), "Timed out")
		s.Update(
			harness.Server(story.signal, "hello"),
			harness.Deployment{Name: "app", Signal: story.signal, Script: "#!/bin/sh\nexit 7\n"}.String(),
		)
		s.AwaitListed(2)

		g := story.running
		if g == nil {
			g = s.Boot(guest.Deploy)
			g.Start()
		} else {
			g.AwaitFile("cache/.state/source-"+story.signal+".json", "exit 7")
			g.Write("go", "")
		}

		testkit.Contains(t, s.Await("UPDATE_FAILED"), "non-zero status code: 7")
		testkit.Equal(t, "runs of the old script, with no agent at first", g.Read("ran"), "")
		testkit.Contains(t, g.Run(0, "status", "--wait").Stdout, "app (script): replaced", "signalled, status 7")
	}
}

func TestParallelDeploymentsOverZaqar(t *testing.T) {
	t.Parallel()

	var resources string
	for n := range 8 {
		resources += harness.Deployment{Name: fmt.Sprint("step", n), Text: fmt.Sprint("n", n)}.String()
	}

	for round := range 10 {
		s := harness.Create(t, harness.Server("zaqar", "hello"), resources)
		// Half the time all of Heat's messages are waiting, and otherwise the agent reads them as they come.
		if round%2 == 0 {
			s.AwaitListed(8)
		}

		g := s.Boot(guest.Deploy)
		agent := g.Start()
		s.Await("CREATE_COMPLETE")
		testkit.Equal(t, "runs", strings.Count(g.Read("ran"), "CREATE"), 8)
		agent.Stop(syscall.SIGTERM)
	}
}

// Keystone's limit is lowered to one minute, which is the least that it takes.
func TestSignalsAfterTheirURLsHaveExpired(t *testing.T) {
	restoreKeystone(t)
	keystone(t, "up", "--url-minutes=1")

	slow := harness.Deployment{Name: "slow", Script: gate + "printf late > $heat_outputs_path.result\n"}.String()
	withKey := harness.Create(t, harness.Server("cfn", "hello"), slow, `  handle:
    type: OS::Heat::WaitConditionHandle
    properties: {signal_transport: CFN_SIGNAL}
  condition: {type: OS::Heat::WaitCondition, properties: {handle: {get_resource: handle}, timeout: 600}}
`)
	withoutKey := harness.Create(t, harness.Server("heat", "hello"), slow)

	var guests []*guest.Guest
	var agents []*guest.Process
	for _, s := range []*harness.Stack{withKey, withoutKey} {
		g := s.Boot(guest.Deploy)
		guests = append(guests, g)
		agents = append(agents, g.Start())
		g.AwaitFile("started", "")
	}
	withKey.AwaitResource("condition", "CREATE_IN_PROGRESS")
	handleURL := testkit.JSON(t, withKey.Attribute("handle", "signal")).Get("alarm_url").Text()

	// The set is unknown, so cfn-init fetches the metadata and applies none of it to this machine.
	web := harness.CreateWebStack(t, "hello")
	slowInit := guest.New(t, harness.Binary(t), "")
	slowInit.Write("certs/ca.pem", harness.LabCA(t))
	slowInit.Write("hint", "https://127.0.0.1:28000/v1/")
	fetched := slowInit.Run(1, "cfn", "init", "-c", "unknown", "-s", web.Name, "-r", "Server",
		"--access-key", web.AccessKey(), "--secret-key", web.Attribute("Keys", "SecretAccessKey"))
	testkit.Contains(t, fetched.Stderr, "no configSets")

	// It is Keystone's clock that must advance.
	time.Sleep(65 * time.Second)
	for _, g := range guests {
		g.Write("go", "")
	}

	withKey.AwaitResource("slow", "CREATE_COMPLETE")
	testkit.Equal(t, "result", withKey.Output("slow", "result"), "late")
	testkit.Contains(t, agents[0].Log(), "signed afresh")

	testkit.Contains(t, guests[0].Run(0, "signal", "--id=n", "--data=up", handleURL).Stderr, "signed afresh")
	withKey.Await("CREATE_COMPLETE")
	testkit.Equal(t, "data", withKey.Attribute("condition", "data"), `{"n": "up"}`)

	testkit.Contains(t, guests[1].Run(3, "cfn", "signal", web.HandleURL()).Stderr, "give cfn-init the keys")
	testkit.Contains(t, slowInit.Run(0, "cfn", "signal", web.HandleURL()).Stderr, "signed afresh")
	web.Await("CREATE_COMPLETE")

	// With no key, the server's own login takes the result to the native API.
	withoutKey.Await("CREATE_COMPLETE")
	testkit.Equal(t, "result", withoutKey.Output("slow", "result"), "late")
}

func TestANativeHandleWithACFNSignalCountsEachServer(t *testing.T) {
	t.Parallel()

	s := harness.Create(t, `  handle:
    type: OS::Heat::WaitConditionHandle
    properties: {signal_transport: CFN_SIGNAL}
  condition: {type: OS::Heat::WaitCondition, properties: {handle: {get_resource: handle}, timeout: 600, count: 2}}
`)
	s.AwaitResource("condition", "CREATE_IN_PROGRESS")
	handleURL := testkit.JSON(t, s.Attribute("handle", "signal")).Get("alarm_url").Text()

	// These servers have one host name.
	for _, name := range []string{"one", "two"} {
		g := guest.New(t, harness.Binary(t), "")
		g.Boot(harness.LabCA(t), `{"server": "`+name+`"}`)
		g.Run(0, "signal", "--data", name, handleURL)
	}

	s.Await("CREATE_COMPLETE")
	testkit.Contains(t, s.Attribute("condition", "data"), `"one"`, `"two"`)
}

func TestAKeystoneOutageDuringASignal(t *testing.T) {
	restoreKeystone(t)

	var stacks []*harness.Stack
	var guests []*guest.Guest
	var agents []*guest.Process
	for _, signal := range []string{"cfn", "heat"} {
		script := gate + strings.TrimPrefix(harness.Echo, "#!/bin/sh\n")
		s := harness.Create(
			t,
			harness.Server(signal, "hello"),
			harness.Deployment{Name: "step", Signal: signal, Script: script}.String(),
		)
		g := s.Boot(guest.Deploy)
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
		s.Await("CREATE_COMPLETE")
		testkit.Equal(t, "result", s.Output("step", "result"), "x+")
		testkit.Equal(t, "runs", guests[i].Read("ran"), "CREATE x\n")
	}
}

func TestATimeoutFailsTheStackWithTheOutputSoFar(t *testing.T) {
	t.Parallel()

	s := harness.Create(
		t,
		harness.Server("cfn", "hello"),
		harness.Deployment{Name: "step", Script: "#!/bin/sh\necho so far\nsleep 600\n"}.String(),
	)
	s.Boot(guest.Deploy).Start("--deploy-run-timeout=1")

	testkit.Contains(t, s.Await("CREATE_FAILED"), "non-zero status code: 124")
	testkit.Equal(t, "output", s.Output("step", "deploy_stdout"), "so far\n")
}
