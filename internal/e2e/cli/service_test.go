package cli

import (
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// gated is a command that notes its start and its end, and between them waits for the file "go".
const gated = `echo $$$$ > pid; echo start >> trace; ` +
	`until [ -e go ] || [ ! -e trace ]; do sleep 0.02; done; echo end >> trace`

// hourly starts the settings of a service that polls only when it is told to.
const hourly = "[DEFAULT]\npolling_interval = 3600\nmin_polling_interval = 3600\n"

func awaitPolls(t *testing.T, heat *testkit.Heat, n int) {
	t.Helper()
	target := heat.Polls() + n
	testkit.Eventually(t, "more polls", func() bool { return heat.Polls() >= target })
}

func processIn(t *testing.T, g *guest.Guest, name string) process.ID {
	t.Helper()
	g.AwaitFile(name, "\n")
	pid, err := strconv.Atoi(strings.TrimSpace(g.Read(name)))
	testkit.Check(t, err)

	return process.Of(pid)
}

// times returns when each file and folder that the agent writes was last changed.
func times(t *testing.T, g *guest.Guest) string {
	var b strings.Builder
	for _, top := range []string{"cache", "backup"} {
		testkit.Check(t, filepath.Walk(g.Path(top), func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				fmt.Fprintln(&b, path, info.ModTime())
			}
			return err
		}))
	}

	return b.String()
}

func TestFaultsLeaveTheCacheAloneAndPollingGoesOn(t *testing.T) {
	heat := testkit.NewHeat(t, `{"n": 1}`)
	g := guest.Of(t, program(t), heat, guest.Count)
	agent := g.Start("collect", "--cfn-timeout=1", "--max-metadata-size=4KiB")
	g.Run(0, "status", "--wait")
	before := times(t, g)
	awaitPolls(t, heat, 5)

	cutOff := func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") }
	for says, fault := range map[string]http.HandlerFunc{
		"timed out":              testkit.Hang,
		"failed waiting":         func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"cut off":                cutOff,
		"HTML page":              testkit.Answer(200, testkit.Case(t, "replies/portal.html")),
		"503":                    testkit.Answer(503, testkit.Case(t, "replies/portal.html")),
		"AccessDenied":           testkit.Answer(403, testkit.Case(t, "replies/403.xml")),
		"Throttling: sample":     testkit.Answer(400, testkit.Case(t, "replies/throttle.xml")),
		"no Metadata field":      testkit.Answer(200, testkit.Case(t, "replies/no-metadata.xml")),
		"the limit of 4096 byte": testkit.Answer(200, strings.Repeat("x", 5000)),
	} {
		heat.Intercept(fault)
		agent.Await(says)
	}
	testkit.Contains(t, g.Run(0, "status").Stdout, "service: running", "last error", "command: succeeded")
	testkit.Equal(t, "the cache", times(t, g), before)

	heat.SetMetadata(`{"n": 2}`)
	heat.Intercept(nil)
	g.AwaitFile("cache/cfn.json.last", "2")
	testkit.Contains(t, agent.Log(), "cfn: recovered")
	testkit.Equal(t, "runs", g.Runs(), 2)
	testkit.Equal(t, "exit code", agent.Stop(syscall.SIGTERM).Code, 0)
	testkit.Contains(t, g.Run(1, "status", "--json").Stdout, `"service": "stopped"`, `"last_status": 0`)
}

func TestARestartDuringTheCommand(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(sig.String(), func(t *testing.T) {
			heat := testkit.NewHeat(t, "{}")
			g := guest.Of(t, program(t), heat, gated)
			first := g.Start()
			g.AwaitFile("trace", "start")
			testkit.Eventually(t, "status", func() bool {
				return strings.Contains(g.Try("status").Stdout, "command: running for")
			})

			first.Stop(sig)
			g.Start().Await("waiting for the command that an earlier agent left running")
			awaitPolls(t, heat, 3)
			testkit.Equal(t, "trace", g.Read("trace"), "start\n")

			g.Write("go", "")
			g.AwaitFile("cache/cfn.json.last", "{}")
			testkit.Equal(t, "trace", g.Read("trace"), "start\nend\nstart\nend\n")
		})
	}
}

func TestSIGINTAndTheTimeoutReachTheCommand(t *testing.T) {
	g := guest.Of(t, program(t), testkit.NewHeat(t, "{}"), gated)
	agent := g.Start("collect", "--once")
	command := processIn(t, g, "pid")
	testkit.Equal(t, "exit code", agent.Stop(syscall.SIGINT).Code, 130)
	testkit.Equal(t, "the command lives", command.Alive(), false)

	r := g.Run(4, "collect", "--once", "--command-timeout=1", "-c", "(trap '' TERM; sleep 600) & echo $! > child; wait")
	testkit.Contains(t, r.Stderr, "timed out after 1s")
	child := processIn(t, g, "child")
	testkit.Eventually(t, "the whole group to end", func() bool { return !child.Alive() })
}

func TestADaemonHoldsNoLock(t *testing.T) {
	g := guest.Of(t, program(t), testkit.NewHeat(t, "{}"), "sleep 600 & echo $! > daemon")
	g.Run(0, "collect", "--once")
	daemon := processIn(t, g, "daemon")

	g.Run(0, "--force", "-c", "true")
	testkit.Equal(t, "the daemon lives", daemon.Alive(), true)
	testkit.Check(t, syscall.Kill(daemon.PID, syscall.SIGKILL))
}

func TestTwoAgentsAtOnce(t *testing.T) {
	heat := testkit.NewHeat(t, `{"n": 1}`)
	g := guest.Of(t, program(t), heat, gated)
	first := g.Start()
	g.AwaitFile("trace", "start")

	second := g.Start()
	once := g.Start("--force")
	second.Await("another agent is already running")
	once.Await("waiting for another agent")
	testkit.Contains(t, g.Run(1, "collect", "--once", "--deadline=0.1").Stderr, "the deadline passed")

	g.Write("go", "")
	testkit.Equal(t, "exit code", once.Wait().Code, 0)

	first.Stop(syscall.SIGKILL)
	heat.SetMetadata(`{"n": 2}`)
	g.AwaitFile("cache/cfn.json.last", "2")
	testkit.Equal(t, "trace", g.Read("trace"), strings.Repeat("start\nend\n", 3))
}

func TestACacheThatIsUnusableAtFirst(t *testing.T) {
	g := guest.Of(t, program(t), testkit.NewHeat(t, "{}"), guest.Count)
	g.Write("cache", "a file in the way")

	g.Start().Await("the cache cannot be used")
	testkit.Check(t, os.Remove(g.Path("cache")))
	g.Run(0, "status", "--wait")
	testkit.Equal(t, "runs", g.Runs(), 1)
}

func TestStatusDoesNotWaitForANamedEC2ThatIsDown(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	g := guest.Of(t, program(t), heat, guest.Count)
	g.Start("collect", "--ec2-metadata-url="+testkit.ClosedURL(t), "ec2", "cfn").Await("ERROR ec2")

	shown := g.Run(0, "status", "--wait", "--json").Stdout

	testkit.Contains(t, shown, `"failing": true`, `"needed": false`, `"needed": true`)
}

func TestZaqarMessagesAreSavedBeforeTheyAreConsumed(t *testing.T) {
	cloud := testkit.NewCloud(t)
	g := guest.New(t, program(t), hourly+"collectors = zaqar\ncommand = "+guest.Count+"\n"+cloud.Section("zaqar"))
	queued := func(want int) {
		t.Helper()
		_, got := cloud.State()
		testkit.Equal(t, "messages", got, want)
	}

	cloud.Post(t, `{"n": 1}`)
	g.Run(0, "--print")
	g.Run(0, "collect", "--once", "--dry-run")
	g.Run(0, "doctor")
	testkit.Check(t, os.MkdirAll(g.Path("cache/.state/source-zaqar.json"), 0o700))
	g.Run(3, "collect", "--once")
	queued(1)

	testkit.Check(t, os.Remove(g.Path("cache/.state/source-zaqar.json")))
	g.Run(4, "collect", "--once", "-c", "false")
	queued(0)

	agent := g.Start()
	g.AwaitFile("cache/zaqar.json.last", "1")
	cloud.Post(t, `{"n": 2}`)
	g.Run(0, "collect", "--once") // takes the message from under the service
	agent.Signal(syscall.SIGHUP)
	agent.Await("reloaded")
	g.Run(0, "status", "--wait")
	testkit.Contains(t, g.Read("cache/zaqar.json"), "2")
	testkit.Equal(t, "runs", g.Runs(), 2)
}

func TestThePythonAgentsCacheIsAdoptedOnlyIfItIsThisServers(t *testing.T) {
	for queue, runs := range map[string]int{"q": 0, "another": 1} {
		section := testkit.NewCloud(t).Section("zaqar")
		g := guest.New(t, program(t), "[DEFAULT]\ncollectors = zaqar\ncommand = "+guest.Count+"\n"+section)
		for _, suffix := range []string{"", ".orig", ".last"} {
			g.Write("cache/zaqar.json"+suffix, `{"os-collect-config": {"zaqar": {"queue_id": "`+queue+`"}}}`)
		}
		g.Write("cache/os_config_files.json", `["`+g.Path("cache/zaqar.json")+`"]`)

		g.Run(0, "--one-time")
		testkit.Equal(t, "runs", g.Runs(), runs)
		testkit.Lacks(t, g.Read("runs"), "zaqar.json")
	}
}

func TestSystemdIsToldReadyBeforeHeatAnswers(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	heat.Intercept(testkit.Hang)
	g := guest.Of(t, program(t), heat, "env > env")

	socket, err := net.ListenPacket("unixgram", "@"+g.Dir[max(len(g.Dir)-80, 0):])
	testkit.Check(t, err)
	defer socket.Close()

	var told testkit.Buffer
	go func() {
		message := make([]byte, 4096)
		for {
			n, _, err := socket.ReadFrom(message)
			if err != nil {
				return
			}
			fmt.Fprintf(&told, "%s\n", message[:n])
		}
	}()

	g.Env = append(g.Env, "NOTIFY_SOCKET="+socket.LocalAddr().String(), "WATCHDOG_USEC=100000")
	waiter := g.Start("status", "--wait")
	g.Start("--cfn-timeout=1")
	await := func(text string) {
		testkit.Eventually(t, text, func() bool { return strings.Contains(told.String(), text) })
	}
	await("READY=1")
	await("WATCHDOG=1")
	await("STATUS=cfn is down")
	testkit.Contains(t, g.Run(1, "status", "--wait", "--timeout=0.1").Stderr, "timed out")

	heat.Intercept(nil)
	await("STATUS=the metadata is applied")
	testkit.Equal(t, "status --wait", waiter.Wait().Code, 0)
	testkit.Lacks(t, g.Read("env"), "NOTIFY_SOCKET", "WATCHDOG")
}

func TestAClosedLogPipeEndsTheService(t *testing.T) {
	cmd := guest.Of(t, program(t), testkit.NewHeat(t, "{}"), "true").Command("--debug")
	pipe, err := cmd.StderrPipe()
	testkit.Check(t, err)
	testkit.Check(t, cmd.Start())

	pipe.Close()
	testkit.Contains(t, fmt.Sprint(cmd.Wait()), "broken pipe")
}
