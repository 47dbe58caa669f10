//go:build bench

package bench

import (
	"crypto/tls"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	listed "github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// metadataOf returns about size bytes of metadata, shaped like Heat's: deployments of 2 KB each.
func metadataOf(b *testing.B, size int) string {
	script := "#!/bin/sh\n" + strings.Repeat("[ -e \"$file\" ] && echo \"step <done>\" >> /var/log/café.log\n", 24)

	var items []string
	for total := 0; total < size; total += len(items[0]) {
		items = append(items, heatsim.Deployment("https://heat.test", fmt.Sprint("deployment-", len(items)), script))
	}

	return testkit.JSON(b, `{"deployments": [`+strings.Join(items, ",")+`]}`).Line()
}

// contestants returns guests that poll heat: Python's, ours with the CA configured, and ours with
// the CA in user_data, found by searching all the usual places.
func contestants(b *testing.B, heat *testkit.Heat) []*guest.Guest {
	config := "[DEFAULT]\ncommand = true\ncollectors = cfn\n" + testkit.Section(heat.URL)

	var guests []*guest.Guest
	for _, program := range []string{harness.PythonAgent, harness.Binary(b)} {
		g := guest.New(b, program, config+"ca_certificate = @/ca.pem\n")
		g.Write("ca.pem", heat.CA.PEM())
		guests = append(guests, g)
	}

	usualPlaces := "[tls]\nca_dirs = " + strings.Join(trust.ConventionalDirs(), "\nca_dirs = ") + "\n"
	searching := guest.New(b, harness.Binary(b), config+usualPlaces)
	searching.Boot(heat.CA.PEM(), "{}")

	return append(guests, searching)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// printRow prints one figure for each of the contestants.
func printRow(work, unit string, figures []float64) {
	theirs := figures[0]
	ours := figures[1]
	searching := figures[2]

	fmt.Printf("%-32s Python %8.2f %-4s ours %7.2f (%5.1f times less)   CA in user_data %7.2f (%5.1f times less)\n",
		work, theirs, unit, ours, theirs/ours, searching, theirs/searching)
}

// firstRun returns the processor time in milliseconds, with its children's, of a run on an empty
// cache. It is NaN if the run collected nothing, as the Python agent's does at 10 MB.
func firstRun(b *testing.B, g *guest.Guest, prefix ...string) float64 {
	for _, dir := range []string{"cache", "backup", "deployed"} {
		testkit.Check(b, os.RemoveAll(g.Path(dir)))
	}

	g.Prefix = prefix
	p := g.Start("--one-time", "cfn")
	r := p.Wait()

	collected := g.Has("cache/cfn.json.last")
	if !collected && g.Binary == harness.PythonAgent {
		return math.NaN()
	}
	if r.Code != 0 || !collected {
		b.Fatalf("%+v", r)
	}

	return (p.Cmd.ProcessState.UserTime() + p.Cmd.ProcessState.SystemTime()).Seconds() * 1000
}

// oneShots returns each guest's median firstRun and its peak memory. They take turns, so that a
// machine whose speed wanders treats them alike.
func oneShots(b *testing.B, times int, guests ...*guest.Guest) (milliseconds, mebibytes []float64) {
	runs := make([][]float64, len(guests))
	for range times {
		for i, g := range guests {
			runs[i] = append(runs[i], firstRun(b, g))
		}
	}

	for i, g := range guests {
		// GNU time starts this one, since a child started from here would inherit our own peak.
		kibibytes := firstRun(b, g, "/usr/bin/time", "-f", "%M", "-o", "peak")
		if !math.IsNaN(kibibytes) {
			kibibytes, _ = strconv.ParseFloat(strings.TrimSpace(g.Read("peak")), 64)
		}

		milliseconds = append(milliseconds, median(runs[i]))
		mebibytes = append(mebibytes, kibibytes/1024)
	}

	return milliseconds, mebibytes
}

func BenchmarkOneShot(b *testing.B) {
	for _, size := range []int{10_000, 100_000, 1_000_000, 10_000_000} {
		heat := testkit.NewHeat(b, metadataOf(b, size))
		cpu, peak := oneShots(b, 7, contestants(b, heat)...)

		printRow(fmt.Sprintf("one shot, %d KB, CPU", size/1000), "ms", cpu)
		printRow(fmt.Sprintf("one shot, %d KB, peak", size/1000), "MiB", peak)
	}
}

// field returns the first number after name in each of the process's files that match pattern, summed.
func field(b *testing.B, pid int, pattern, name string) (sum float64) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/%s", pid, pattern))
	for _, file := range files {
		_, rest, _ := strings.Cut(testkit.Read(b, file), name)
		n, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
		testkit.Check(b, err)
		sum += n
	}

	return sum
}

// A reading is what an agent has done and used since it started.
type reading struct {
	polls        float64
	nanoseconds  float64
	bytesWritten float64
}

// readAfter takes a reading once the agent has polled n more times.
func readAfter(b *testing.B, n int, agent *guest.Process, heat *testkit.Heat) reading {
	target := heat.Polls() + n
	testkit.Eventually(b, "polls", func() bool { return heat.Polls() >= target })

	return reading{
		polls:        float64(heat.Polls()),
		nanoseconds:  field(b, agent.PID(), "task/*/schedstat", ""),
		bytesWritten: field(b, agent.PID(), "io", "\nwrite_bytes:"),
	}
}

func BenchmarkAtRest(b *testing.B) {
	const (
		warmUp   = 100
		measured = 300
	)

	for _, size := range []int{10_000, 1_000_000} {
		heat := testkit.NewHeat(b, metadataOf(b, size))

		var cpu, private, written []float64
		for _, g := range contestants(b, heat) {
			agent := g.Start("--polling-interval=0.02", "--min-polling-interval=0.02", "cfn")
			before := readAfter(b, warmUp, agent, heat)
			after := readAfter(b, measured, agent, heat)

			polls := after.polls - before.polls
			cpu = append(cpu, (after.nanoseconds-before.nanoseconds)/1e6/polls)
			written = append(written, (after.bytesWritten-before.bytesWritten)/polls)
			private = append(private, field(b, agent.PID(), "status", "RssAnon:")/1024)
			agent.Stop(syscall.SIGKILL)
		}

		printRow(fmt.Sprintf("unchanged poll, %d KB, CPU", size/1000), "ms", cpu)
		fmt.Printf("%-32s Python %8.0f B    ours %7.0f; CA in user_data %.0f\n",
			"  written per poll", written[0], written[1], written[2])
		printRow(fmt.Sprintf("private memory at rest, %d KB", size/1000), "MiB", private)
	}
}

func BenchmarkDeployments(b *testing.B) {
	for _, n := range []int{10, 100, 1000} {
		heat := testkit.NewHeat(b, "{}")
		var items []string
		for i := range n {
			items = append(items, heatsim.Deployment(heat.URL, fmt.Sprint("d", i), "#!/bin/sh\necho $who\n"))
		}
		heat.SetMetadata(`{"deployments": [` + strings.Join(items, ",") + `]}`)

		cpu, peak := oneShots(b, 3, guest.Of(b, harness.Binary(b), heat, "os-collect-config deploy"))
		testkit.Equal(b, "signals", len(heat.Signals()), 4*n)

		fmt.Printf("%4d deployments, run and signalled: %8.1f ms of CPU with the scripts (%.2f each), peak %.1f MiB\n",
			n, cpu[0], cpu[0]/float64(n), peak[0])
	}
}

// respond answers the chain's five deployments, each at once, by watching the temporary URL.
func respond(b *testing.B, url string) {
	roots := trust.Parse(trust.Origin{}, []byte(harness.LabCA(b))).Pool()
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}

	answered := map[string]bool{}
	limit := time.Now().Add(5 * time.Minute)
	for len(answered) < 5 && time.Now().Before(limit) {
		reply, err := client.Get(url)
		testkit.Check(b, err)
		body, _ := io.ReadAll(reply.Body)
		reply.Body.Close()

		metadata, _ := jsondoc.Parse(body)
		for d := range metadata.Get("deployments").Items() {
			id := d.Get("id").Text()
			if !answered[id] {
				answered[id] = true
				signalSuccess(b, client, signal.TargetOf(listed.New(d)).URL)
			}
		}

		time.Sleep(50 * time.Millisecond)
	}
}

func signalSuccess(b *testing.B, client *http.Client, url string) {
	reply, err := client.Post(url, "application/json", strings.NewReader(`{"result": "x", "deploy_status_code": 0}`))
	testkit.Check(b, err)
	reply.Body.Close()
}

// chainWithNoAgent returns the seconds that Heat itself needs for the chain.
func chainWithNoAgent(b *testing.B) float64 {
	s := harness.Create(b, harness.Server("request", "hello"), harness.Chain(5))
	began := time.Now()

	respond(b, s.BootMetadata().Get("os-collect-config", "request", "metadata_url").Text())
	s.Await("CREATE_COMPLETE")

	return time.Since(began).Seconds()
}

// chainWithAgent returns the seconds that the chain takes with program as the agent.
func chainWithAgent(b *testing.B, program string) float64 {
	s := harness.Create(b, harness.Server("cfn", "hello"), harness.Chain(5))
	began := time.Now()

	config := "[DEFAULT]\ncommand = " + harness.Binary(b) + " deploy\n" +
		s.Section("cfn") + "ca_certificate = " + harness.LabFile("ca.pem") + "\n"
	g := guest.New(b, program, config)
	agent := g.Start("cfn")
	defer agent.Stop(syscall.SIGTERM)

	limit := time.Now().Add(5 * time.Minute)
	for strings.Count(g.Read("ran"), "\n") < 5 && time.Now().Before(limit) {
		time.Sleep(20 * time.Millisecond)
	}
	s.Await("CREATE_COMPLETE")

	return time.Since(began).Seconds()
}

// Each time runs from when the server exists to when the stack is complete. Debian has no hooks for
// the Python agent, so its command is our deploy.
func BenchmarkChain(b *testing.B) {
	var own, ours []float64
	for range 3 {
		own = append(own, chainWithNoAgent(b))
		ours = append(ours, chainWithAgent(b, harness.Binary(b)))
	}
	theirs := chainWithAgent(b, harness.PythonAgent)

	fmt.Printf("five dependent deployments: Heat's own %.1f s; ours %.1f s (%.2f times); "+
		"Python %.1f s (%.2f times); runs: %.1f and %.1f\n",
		median(own), median(ours), median(ours)/median(own), theirs, theirs/median(own), own, ours)
}

func BenchmarkInstalled(b *testing.B) {
	const sumOfPackages = `apt-cache depends --recurse --installed --important python3-os-collect-config |
		grep '^[a-z]' | sort -u |
		xargs dpkg-query -Wf '${Installed-Size}\n' 2>/dev/null | awk '{sum += $1} END {printf "%d", sum}'`
	kibibytes, _ := strconv.ParseFloat(testkit.Tool(b, "sh", "-c", sumOfPackages), 64)

	info, err := os.Stat(harness.Binary(b))
	testkit.Check(b, err)

	fmt.Printf("installed: Python %.0f MiB with its dependencies; ours %.2f MB\n",
		kibibytes/1024, float64(info.Size())/1e6)
}
