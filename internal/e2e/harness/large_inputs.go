package harness

import (
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// A LargeInput is work whose memory has a target.
type LargeInput struct {
	Name string
	// target is the most that any one process may have resident, in MiB.
	Target int
	// slow leaves it out of the short form.
	Slow bool
	Work func(testing.TB, *Meter)
}

// LargeInputs returns the inputs that stress runs under a memory cap and that bench measures.
func LargeInputs() []LargeInput {
	const mebibyte = 1 << 20

	return []LargeInput{
		{Name: "60 MiB of deployments", Target: 200, Work: changing(manyDeployments, 60*mebibyte)},
		{Name: "60 MiB in one string", Target: 200, Slow: true, Work: changing(oneString, 60*mebibyte)},
		{Name: "60 MiB of small objects", Target: 200, Slow: true, Work: changing(smallObjects, 60*mebibyte)},
		{Name: "10 MB of deployments", Target: 50, Work: changing(manyDeployments, 10_000_000)},
		{Name: "250,000 numbers in 900 brackets", Target: 100, Work: deepAndWide},
		{Name: "a hook's 60 MB answer", Target: 200, Work: largeAnswer},
		{Name: "cfn-hup on 56 MiB of objects", Target: 256, Slow: true, Work: watching(smallObjects, 56*mebibyte)},
		{Name: "cfn-hup on 56 MiB in one string", Target: 256, Work: watching(oneString, 56*mebibyte)},
		{Name: "render on 56 MiB of objects", Target: 256, Slow: true, Work: rendering(smallObjects, 56*mebibyte)},
		{Name: "render on 56 MiB in one string", Target: 256, Work: rendering(oneString, 56*mebibyte)},
	}
}

// A Meter runs the agent, and keeps the largest peak of any of its processes.
type Meter struct {
	// prefix is a program that the agent is run through.
	Prefix []string
	// peaks are in MiB, one for each run.
	Peaks []float64
}

// once makes a one-shot run of the agent.
func (m *Meter) once(t testing.TB, g *guest.Guest, code int) guest.Result {
	return m.run(t, g, code, "collect", "--once", "--cfn-timeout=120", "cfn")
}

// run runs one command. GNU time starts it, since a child of ours would inherit our own peak.
func (m *Meter) run(t testing.TB, g *guest.Guest, code int, args ...string) guest.Result {
	g.Prefix = slices.Concat([]string{"/usr/bin/time", "-q", "-f", "%M", "-o", "peak"}, m.Prefix)
	r := g.Run(code, args...)
	m.add(t, g.Read("peak"))

	return r
}

// serve runs the service while it meets one change.
func (m *Meter) serve(t testing.TB, g *guest.Guest, heat *testkit.Heat, change string) {
	g.Prefix = m.Prefix
	runs := g.Runs()
	polls := heat.Polls()
	agent := g.Start("collect", "--cfn-timeout=120", "--min-polling-interval=0.5", "--polling-interval=0.5", "cfn")
	defer agent.Stop(syscall.SIGKILL)

	testkit.Eventually(t, "polls", func() bool { return heat.Polls() >= polls+2 })
	heat.SetMetadata(change)
	agent.Await("the command succeeded")
	testkit.Equal(t, "runs", g.Runs(), runs+1)

	_, peak, _ := strings.Cut(testkit.Read(t, fmt.Sprintf("/proc/%d/status", agent.PID())), "VmHWM:")
	m.add(t, peak)
}

func (m *Meter) add(t testing.TB, kibibytes string) {
	peak, err := strconv.ParseFloat(strings.Fields(kibibytes)[0], 64)
	testkit.Check(t, err)

	m.Peaks = append(m.Peaks, peak/1024)
}

// A shape returns about size bytes of metadata. Its versions differ only near the end.
type shape func(size, version int) string

// manyDeployments are in a group that the guest ignores, and each version replaces the last.
func manyDeployments(size, version int) string {
	script := "#!/bin/sh\n" + strings.Repeat("echo 'one step of many' >> /var/log/steps.log\n", 40)
	item := func(name string) string {
		text := heatsim.Deployment("https://heat.test", name, script)

		return strings.Replace(text, `"script"`, `"other"`, 1)
	}

	// Heat's XML makes it a little longer.
	var items []string
	for total := 0; total < size-size/20; total += len(items[0]) {
		items = append(items, item(fmt.Sprintf("d%06d", len(items))))
	}
	items = append(items, item(fmt.Sprint("last", version)))

	return `{"deployments": [` + strings.Join(items, ", ") + `]}`
}

func oneString(size, version int) string {
	return fmt.Sprintf(`{"text": "%s %d"}`, strings.Repeat(`one line\n`, size/10), version)
}

func smallObjects(size, version int) string {
	const item = `{"port": 8004, "up": true}, `

	return fmt.Sprintf(`{"list": [%s%d]}`, strings.Repeat(item, size/len(item)), version)
}

// changing returns the work of a first run, a run that finds a change, and a service that finds another.
func changing(metadata shape, size int) func(testing.TB, *Meter) {
	return func(t testing.TB, m *Meter) {
		heat := testkit.NewHeat(t, metadata(size, 1))
		g := guest.Of(t, Binary(t), heat, guest.Deploy)
		g.Write("os-collect-config.conf.d/ignore.conf", "[deploy]\nignore_groups = other\n")
		m.once(t, g, 0)

		heat.SetMetadata(metadata(size, 2))
		m.once(t, g, 0)
		testkit.Equal(t, "runs", g.Runs(), 2)

		m.serve(t, g, heat, metadata(size, 3))
	}
}

// watching returns the work of cfn-hup's first pass, and of a pass that finds a change and has a new hook.
func watching(metadata shape, size int) func(testing.TB, *Meter) {
	const hook = "[%s]\ntriggers = post.update\npath = Resources.%s.Metadata\nrunas = %s\naction = echo >> @/runs\n"

	return func(t testing.TB, m *Meter) {
		me, err := user.Current()
		testkit.Check(t, err)

		heat := testkit.NewHeat(t, metadata(size, 1))
		g := guest.Of(t, Binary(t), heat, guest.Count)
		g.Write("os-collect-config.conf.d/patient.conf", "[cfn]\ntimeout = 120\n")
		g.Write("cfn/keys", "AWSAccessKeyId="+heatsim.AccessKey+"\nAWSSecretKey="+testkit.Secret+"\n")
		g.Write("cfn/cfn-hup.conf", "[main]\nstack = "+heatsim.Stack+"\ncredential-file = @/cfn/keys\n")
		g.Write("cfn/hooks.d/first.conf", fmt.Sprintf(hook, "first", heatsim.Resource, me.Username))
		m.run(t, g, 0, "cfn", "hup", "-f")

		heat.SetMetadata(metadata(size, 2))
		g.Write("cfn/hooks.d/second.conf", fmt.Sprintf(hook, "second", heatsim.Resource, me.Username))
		m.run(t, g, 0, "cfn", "hup", "-f")

		testkit.Equal(t, "actions", g.Runs(), 3)
	}
}

// rendering returns the work of writing all the metadata to a file, and of replacing that file after a change.
func rendering(metadata shape, size int) func(testing.TB, *Meter) {
	return func(t testing.TB, m *Meter) {
		g := guest.New(t, Binary(t), "")
		g.Write("templates/all", "{{text}}{{#list}}{{.}}\n{{/list}}")
		boot := g.Write("boot.json", `{"boot": true}`)

		for _, version := range []int{1, 2} {
			data := g.Write("data.json", metadata(size, version))
			m.run(t, g, 0, "render", "--output", g.Path("out"), "--fallback-metadata", boot, "--metadata", data)

			text := strings.TrimSpace(g.Read("out/all"))
			testkit.Equal(t, "the file's end", text[len(text)-1:], strconv.Itoa(version))
		}
	}
}

func deepAndWide(t testing.TB, m *Meter) {
	numbers := strings.Repeat("0,", 250_000) + "0"
	heat := testkit.NewHeat(t, `{"a": `+strings.Repeat("[", 900)+numbers+strings.Repeat("]", 900)+"}")
	g := guest.Of(t, Binary(t), heat, guest.Count)

	r := m.once(t, g, 3)

	testkit.Contains(t, r.Stderr, "indenting it passes the limit of 64 MiB")
}

func largeAnswer(t testing.TB, m *Meter) {
	const hook = `#!/bin/sh
printf '{"deploy_status_code": 0, "deploy_stdout": "'
yes 'one line\n' | head -n 6000000 | tr -d '\n'
printf 'the end"}'
`
	heat := testkit.NewHeat(t, "{}")
	heat.SetMetadata(`{"deployments": [` + heatsim.Deployment(heat.URL, "large", "") + `]}`)
	g := guest.Of(t, Binary(t), heat, guest.Deploy)
	testkit.Check(t, syscall.Chmod(g.Write("hooks/script", hook), 0o700))

	m.once(t, g, 0)

	testkit.Equal(t, "signals", len(heat.Signals()), 1)
	testkit.Contains(t, fmt.Sprint(heat.Signals()), "too long for Heat", "the end")
}
