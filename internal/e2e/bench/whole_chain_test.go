//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// A wholeChain is a guest that collects, renders two templates, runs a script and signals its result.
type wholeChain struct {
	b       *testing.B
	heat    *testkit.Heat
	guest   *guest.Guest
	changes int
	// published counts the changes that Heat has. Polls wait unless one is unsignalled, so that idle ones count against
	// nobody.
	published atomic.Int64
}

func newWholeChain(b *testing.B, agent, command string) *wholeChain {
	c := &wholeChain{b: b, heat: testkit.NewHeat(b, "{}")}
	c.heat.Intercept(c.serve)

	config := "[DEFAULT]\ncollectors = cfn\ncommand = " + command + "\n" +
		testkit.Section(c.heat.URL) + "ca_certificate = @/ca.pem\ntimeout = 60\n"
	c.guest = guest.New(b, agent, config)
	c.guest.Write("ca.pem", c.heat.CA.PEM())

	// Templates are written under /, so their paths lead back into the guest.
	templates := "templates" + c.guest.Path("out")
	c.guest.Write(templates+"/deployments", "{{deployments}}\n")
	c.guest.Write(templates+"/app.conf", "change = {{change}}\n{{#peers}}\npeer = {{.}}\n{{/peers}}\n")

	return c
}

// newPythonChain has Debian's three programs. Debian has no heat-agents, so the command line runAndSignal
// takes the place of its 55-heat-config.
func newPythonChain(b *testing.B, runAndSignal string) *wholeChain {
	c := newWholeChain(b, harness.PythonAgent, "/usr/bin/os-refresh-config --lockfile @/lock")
	c.guest.Write("phases/configure.d/20-os-apply-config", "#!/bin/sh\nexec /usr/bin/os-apply-config\n")
	c.guest.Write("phases/configure.d/55-heat-config", "#!/bin/sh\nexec "+runAndSignal+"\n")

	return c
}

func (c *wholeChain) serve(w http.ResponseWriter, r *http.Request) {
	for int64(len(c.heat.Signals())) >= c.published.Load() {
		if !retry.Sleep(r.Context(), time.Millisecond) {
			return
		}
	}

	c.heat.Heat.ServeHTTP(w, r)
}

// change publishes a new deployment, and a new value for a template.
func (c *wholeChain) change() {
	c.changes++
	deployment := heatsim.Deployment(c.heat.URL, fmt.Sprint("d", c.changes), "#!/bin/sh\necho $who\n")
	metadata := fmt.Sprintf(`{"change": "<%d>", "peers": ["a", "b"], "deployments": [%s]}`, c.changes, deployment)
	c.heat.SetMetadata(metadata)

	c.published.Add(1)
}

// awaitApplied waits until the agent has finished with the change, and checks that all the work was done.
func (c *wholeChain) awaitApplied() {
	value := fmt.Sprintf("<%d>", c.changes)
	c.guest.AwaitFile("cache/cfn.json.last", value)

	testkit.Equal(c.b, "rendered", c.guest.Read("out/app.conf"), "change = "+value+"\npeer = a\npeer = b\n")

	signals := c.heat.Signals()
	if len(signals) != c.changes {
		c.b.Fatalf("%d signals after %d changes", len(signals), c.changes)
	}
	testkit.Contains(c.b, signals[c.changes-1].Body, "world")
}

// oneShot returns the milliseconds of a run that applies one change.
func (c *wholeChain) oneShot() float64 {
	c.change()
	agent := c.guest.Start("--one-time", "cfn")
	testkit.Equal(c.b, "exit code", agent.Wait().Code, 0)
	c.awaitApplied()

	return (agent.Cmd.ProcessState.UserTime() + agent.Cmd.ProcessState.SystemTime()).Seconds() * 1000
}

// spent returns the milliseconds that a running agent and its finished children have used.
func spent(b *testing.B, agent *guest.Process) float64 {
	const millisecondsPerTick = 10

	// The children's user and system times are the 14th and 15th fields after the program's name.
	_, stat, _ := strings.Cut(testkit.Read(b, fmt.Sprintf("/proc/%d/stat", agent.PID())), ") ")
	total := field(b, agent.PID(), "task/*/schedstat", "") / 1e6
	for _, text := range strings.Fields(stat)[13:15] {
		ticks, err := strconv.ParseFloat(text, 64)
		testkit.Check(b, err)
		total += ticks * millisecondsPerTick
	}

	return total
}

// asServices returns each chain's mean milliseconds for a change, with an agent that is already running.
func asServices(b *testing.B, changes int, chains ...*wholeChain) []float64 {
	var agents []*guest.Process
	var before []float64
	for _, c := range chains {
		agent := c.guest.Start("--polling-interval=0.02", "--min-polling-interval=0.02", "cfn")
		c.change()
		c.awaitApplied()

		agents = append(agents, agent)
		before = append(before, spent(b, agent))
	}

	for range changes {
		for _, c := range chains {
			c.change()
			c.awaitApplied()
		}
	}

	var means []float64
	for i, agent := range agents {
		means = append(means, (spent(b, agent)-before[i])/float64(changes))
		agent.Stop(syscall.SIGKILL)
	}

	return means
}

// hideSystemLogs gives this goroutine's children an empty /var/log, where os-apply-config insists on writing.
func hideSystemLogs(b *testing.B) {
	runtime.LockOSThread() // for good: the thread, and its mounts, end with the goroutine

	testkit.Check(b, syscall.Unshare(syscall.CLONE_NEWNS))
	testkit.Check(b, syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""))
	testkit.Check(b, syscall.Mount("scratch", "/var/log", "tmpfs", 0, ""))
}

// asOneShots returns each chain's median milliseconds for a change, with an agent that starts for it.
func asOneShots(changes int, chains ...*wholeChain) []float64 {
	runs := make([][]float64, len(chains))
	for range changes {
		for i, c := range chains {
			runs[i] = append(runs[i], c.oneShot())
		}
	}

	var medians []float64
	for _, milliseconds := range runs {
		medians = append(medians, median(milliseconds))
	}

	return medians
}

func printChainRow(work string, milliseconds []float64) {
	ours := milliseconds[0]
	theirs := milliseconds[1]
	mixed := milliseconds[2]

	fmt.Printf("%-32s Python %8.2f ms   ours %7.2f (%5.1f times less)   Python with our deploy %7.2f (%4.1f times)\n",
		work, theirs, ours, theirs/ours, mixed, mixed/ours)
}

// The chains take turns, so that a machine whose speed wanders treats them alike. The last one shows
// what Debian's three programs cost by themselves.
func BenchmarkWholeChain(b *testing.B) {
	hideSystemLogs(b)

	standIn := testkit.Repo(b, "testdata/lab/run_and_signal.py")
	chains := []*wholeChain{
		newWholeChain(b, harness.Binary(b), "os-collect-config refresh"),
		newPythonChain(b, "/usr/bin/python3 "+standIn+" out/deployments ca.pem"),
		newPythonChain(b, harness.Binary(b)+" deploy"),
	}

	printChainRow("whole chain, one shot, CPU", asOneShots(9, chains...))
	printChainRow("whole chain, service, CPU", asServices(b, 20, chains...))
}
