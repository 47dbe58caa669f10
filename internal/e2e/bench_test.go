//go:build bench

package e2e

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

	"github.com/oscollectconfig/os-collect-config/internal/apply/notify"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	listed "github.com/oscollectconfig/os-collect-config/internal/source/deployment"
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
func contestants(b *testing.B, heat *testkit.Heat) (guests []*guest.Guest) {
	config := "[DEFAULT]\ncommand = true\ncollectors = cfn\n" + testkit.Section(heat.URL)
	for _, program := range []string{python, binary(b)} {
		g := guest.New(b, program, config+"ca_certificate = @/ca.pem\n")
		g.Write("ca.pem", heat.CA.PEM())
		guests = append(guests, g)
	}
	g := guest.New(b, binary(b), config+"[tls]\nca_dirs = "+strings.Join(trust.ConventionalDirs(), "\nca_dirs = ")+"\n")
	g.Boot(heat.CA.PEM(), "{}")
	return append(guests, g)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func row(work, unit string, v []float64) {
	fmt.Printf("%-32s Python %8.2f %-4s ours %7.2f (%5.1f times less)   CA in user_data %7.2f (%5.1f times less)\n",
		work, v[0], unit, v[1], v[0]/v[1], v[2], v[0]/v[2])
}

// firstRun returns the processor time in milliseconds, with its children's, of a run on an empty
// cache. It is NaN if the run collected nothing, as the Python agent's does at 10 MB.
func firstRun(b *testing.B, g *guest.Guest, prefix ...string) float64 {
	for _, dir := range []string{"cache", "backup", "deployed"} {
		testkit.Check(b, os.RemoveAll(g.Path(dir)))
	}
	g.Prefix = prefix
	p := g.Start("--one-time", "cfn")
	if r := p.Wait(); !g.Has("cache/cfn.json.last") && g.Binary == python {
		return math.NaN()
	} else if r.Code != 0 || !g.Has("cache/cfn.json.last") {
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
		milliseconds, mebibytes = append(milliseconds, median(runs[i])), append(mebibytes, kibibytes/1024)
	}
	return milliseconds, mebibytes
}

func BenchmarkOneShot(b *testing.B) {
	for _, size := range []int{10_000, 100_000, 1_000_000, 10_000_000} {
		cpu, peak := oneShots(b, 15, contestants(b, testkit.NewHeat(b, metadataOf(b, size)))...)
		row(fmt.Sprintf("one shot, %d KB, CPU", size/1000), "ms", cpu)
		row(fmt.Sprintf("one shot, %d KB, peak", size/1000), "MiB", peak)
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

func BenchmarkAtRest(b *testing.B) {
	const warmUp, polls = 100, 300
	for _, size := range []int{10_000, 1_000_000} {
		heat := testkit.NewHeat(b, metadataOf(b, size))
		var cpu, resident, written []float64
		for _, g := range contestants(b, heat) {
			agent := g.Start("--polling-interval=0.02", "--min-polling-interval=0.02", "cfn")
			after := func(n int) (count, nanoseconds, bytes float64) {
				target := heat.Polls() + n
				testkit.Eventually(b, "polls", func() bool { return heat.Polls() >= target })
				return float64(heat.Polls()), field(b, agent.PID(), "task/*/schedstat", ""), field(b, agent.PID(), "io", "\nwrite_bytes:")
			}
			n0, cpu0, bytes0 := after(warmUp)
			n1, cpu1, bytes1 := after(polls)
			cpu, written = append(cpu, (cpu1-cpu0)/1e6/(n1-n0)), append(written, (bytes1-bytes0)/(n1-n0))
			resident = append(resident, field(b, agent.PID(), "status", "VmRSS:")/1024)
			agent.Stop(syscall.SIGKILL)
		}
		row(fmt.Sprintf("unchanged poll, %d KB, CPU", size/1000), "ms", cpu)
		fmt.Printf("%-32s Python %8.0f B    ours %7.0f; CA in user_data %.0f\n", "  written per poll", written[0], written[1], written[2])
		row(fmt.Sprintf("resident at rest, %d KB", size/1000), "MiB", resident)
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
		cpu, peak := oneShots(b, 3, guest.Of(b, binary(b), heat, "os-collect-config deploy"))
		testkit.Equal(b, "signals", len(heat.Signals()), 4*n)
		fmt.Printf("%4d deployments, run and signalled: %8.1f ms of CPU with the scripts (%.2f each), peak %.1f MiB\n", n, cpu[0], cpu[0]/float64(n), peak[0])
	}
}

// respond answers the chain's five deployments, each at once, by watching the temporary URL.
func respond(b *testing.B, url string) {
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trust.Parse(trust.Origin{}, []byte(labCA(b))).Pool()}}}
	answered := map[string]bool{}
	for limit := time.Now().Add(5 * time.Minute); len(answered) < 5 && time.Now().Before(limit); time.Sleep(50 * time.Millisecond) {
		reply, err := client.Get(url)
		testkit.Check(b, err)
		body, _ := io.ReadAll(reply.Body)
		reply.Body.Close()
		metadata, _ := jsondoc.Parse(body)
		for d := range metadata.Get("deployments").Items() {
			if id := d.Get("id").Text(); !answered[id] {
				answered[id] = true
				reply, err := client.Post(notify.TargetOf(listed.New(d)).URL, "application/json", strings.NewReader(`{"result": "x", "deploy_status_code": 0}`))
				testkit.Check(b, err)
				reply.Body.Close()
			}
		}
	}
}

// Each time runs from when the server exists to when the stack is complete. Debian has no hooks for
// the Python agent, so its command is our deploy.
func BenchmarkChain(b *testing.B) {
	timed := func(transport string, work func(*stack) (stop func())) float64 {
		s := create(b, server(transport, "hello"), chain(5))
		began := time.Now()
		defer work(s)()
		s.await("CREATE_COMPLETE")
		return time.Since(began).Seconds()
	}
	agent := func(program string) func(*stack) func() {
		return func(s *stack) func() {
			g := guest.New(b, program, "[DEFAULT]\ncommand = "+binary(b)+" deploy\n"+s.section("cfn")+"ca_certificate = "+labFile("ca.pem")+"\n")
			p := g.Start("cfn")
			for limit := time.Now().Add(5 * time.Minute); strings.Count(g.Read("ran"), "\n") < 5 && time.Now().Before(limit); {
				time.Sleep(20 * time.Millisecond)
			}
			return func() { p.Stop(syscall.SIGTERM) }
		}
	}
	var own, ours []float64
	for range 5 {
		own = append(own, timed("request", func(s *stack) func() {
			respond(b, s.bootMetadata().Get("os-collect-config", "request", "metadata_url").Text())
			return func() {}
		}))
		ours = append(ours, timed("cfn", agent(binary(b))))
	}
	theirs := timed("cfn", agent(python))
	fmt.Printf("five dependent deployments: Heat's own %.1f s; ours %.1f s (%.2f times); Python %.1f s (%.2f times); runs: %.1f and %.1f\n",
		median(own), median(ours), median(ours)/median(own), theirs, theirs/median(own), own, ours)
}

func BenchmarkInstalled(b *testing.B) {
	info, err := os.Stat(binary(b))
	testkit.Check(b, err)
	kibibytes := testkit.Tool(b, "sh", "-c", `apt-cache depends --recurse --installed --important python3-os-collect-config | grep '^[a-z]' | sort -u |
		xargs dpkg-query -Wf '${Installed-Size}\n' 2>/dev/null | awk '{sum += $1} END {printf "%d", sum}'`)
	size, _ := strconv.ParseFloat(kibibytes, 64)
	fmt.Printf("installed: Python %.0f MiB with its dependencies; ours %.2f MB\n", size/1024, float64(info.Size())/1e6)
}
