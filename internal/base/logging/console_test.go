package logging

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A machine has a console, a clock, and any number of processes that tell.
type machine struct {
	t      *testing.T
	opts   Options
	now    process.Moment
	stderr testkit.Buffer
}

func newMachine(t *testing.T) *machine {
	dir := t.TempDir()
	opts := Options{
		Console:      testkit.Write(t, dir+"/console", ""),
		ConsoleState: dir + "/run/console.json",
		Secrets:      []string{"a-long-secret"},
	}

	return &machine{t: t, opts: opts, now: process.Moment{Boot: "first", Uptime: time.Minute}}
}

// process returns the Log of a new process.
func (m *machine) process() *Log {
	log := New(&m.stderr)
	log.limiter.now = func() process.Moment { return m.now }
	log.Configure(m.opts)

	return log
}

// lines returns those that the console has got since the last call.
func (m *machine) lines() []string {
	text := testkit.Read(m.t, m.opts.Console)
	testkit.Write(m.t, m.opts.Console, "")

	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

func down(name string, code problem.Code) Notice {
	return Notice{Kind: "source", Name: name, Headline: name + " is down", Err: problem.New(code, "no").WithFix("mend")}
}

func cfnIsBack() Notice { return Notice{Kind: "source", Name: "cfn", Headline: "cfn is back"} }

func TestALineOnTheConsole(t *testing.T) {
	briefly := problem.New(problem.UnknownCA, "a long story").WithFix("add it")
	briefly.Brief = "a short one"

	for _, c := range []struct {
		name     string
		headline string
		err      error
		want     string
	}{
		{
			name: "the brief cause, and only the host",
			err:  fmt.Errorf("https://heat.test:8000/v1/signal/arn: %w", briefly),
			want: "[tls.unknown-ca]: https://heat.test:8000: a short one. Fix: add it",
		},
		{
			name: "no fix and no code",
			err:  os.ErrInvalid,
			want: "[resource.other]: invalid argument. Fix: look this code up on the manual's troubleshooting page",
		},
		{
			name:     "secrets",
			headline: "a-long-secret",
			err:      problem.New(problem.Rejected, "a-long-secret").WithFix("a-long-secret"),
			want:     "*** [resource.rejected]: ***. Fix: ***",
		},
		{
			name:     "text that would drive a terminal",
			headline: "a\nb\x1b[2J",
			err:      problem.New(problem.Rejected, "c\rd").WithFix("e"),
			want:     `a\nb\x1b[2J [resource.rejected]: c\rd. Fix: e`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMachine(t)
			m.process().ToConsole(Notice{Headline: c.headline, Err: c.err})

			line := strings.TrimPrefix(strings.Join(m.lines(), "|"), "os-collect-config: ")
			testkit.Equal(t, "the line", strings.TrimSpace(line), c.want)
		})
	}
}

func TestALongLineKeepsItsCodeAndItsFix(t *testing.T) {
	m := newMachine(t)
	long := strings.Repeat("x", 100_000)
	m.process().ToConsole(Notice{Headline: long, Err: problem.New(problem.Rejected, "%s", long).WithFix("do %s", long)})

	line := m.lines()[0]
	testkit.Contains(t, line, "[resource.rejected]", "Fix: do x")
	testkit.Equal(t, "is short", len(line) < 700, true)
}

func TestOnlyNewsIsToldWhicheverProcessHasIt(t *testing.T) {
	m := newMachine(t)
	service := m.process()

	for i, step := range []struct {
		by     *Log
		notice Notice
		isNews bool
	}{
		{by: service, notice: cfnIsBack()},
		{by: service, notice: down("cfn", problem.UnknownCA), isNews: true},
		{by: service, notice: down("cfn", problem.UnknownCA)},
		{by: m.process(), notice: down("cfn", problem.UnknownCA)},
		{by: service, notice: down("heat", problem.UnknownCA), isNews: true},
		{by: service, notice: down("cfn", problem.Expired), isNews: true},
		{by: m.process(), notice: cfnIsBack(), isNews: true},
		{by: service, notice: cfnIsBack()},
		{by: service, notice: down("cfn", problem.Expired), isNews: true},
	} {
		step.by.ToConsole(step.notice)
		testkit.Equal(t, fmt.Sprint("step ", i, " is told"), len(m.lines()) == 1, step.isNews)
	}

	m.now.Boot = "second"
	m.process().ToConsole(down("cfn", problem.Expired))
	testkit.Equal(t, "lines after a reboot", len(m.lines()), 1)
}

func TestTheConsoleIsRateLimitedAcrossProcesses(t *testing.T) {
	m := newMachine(t)
	for i := range 100 {
		m.process().ToConsole(down(fmt.Sprint(i), problem.UnknownCA))
	}

	lines := m.lines()
	testkit.Equal(t, "lines", len(lines), burst+1)
	testkit.Contains(t, lines[burst], "too many lines about sources")

	service := m.process()
	service.ToConsole(Notice{Kind: "deployment", Err: os.ErrInvalid})
	testkit.Equal(t, "lines of another kind", len(m.lines()), 1)

	// What was held back is still news.
	for _, want := range []int{0, 1, 0} {
		service.ToConsole(down("99", problem.UnknownCA))
		testkit.Equal(t, "lines a minute later", len(m.lines()), want)
		m.now.Uptime += spacing
	}
}

func TestASourceThatFlapsForADayGetsALineAMinute(t *testing.T) {
	m := newMachine(t)
	m.opts.ConsoleState = m.opts.Console + "/unusable"
	service := m.process()

	for range 24 * 60 * 2 {
		service.ToConsole(down("cfn", problem.UnknownCA))
		service.ToConsole(cfnIsBack())
		m.now.Uptime += 30 * time.Second
	}

	testkit.Equal(t, "lines", len(m.lines()), burst+1+24*60-1)
}

func TestAtRestTheConsoleCostsNoFile(t *testing.T) {
	m := newMachine(t)
	service := m.process()
	service.ToConsole(cfnIsBack())

	dir := strings.TrimSuffix(m.opts.ConsoleState, "/console.json")
	testkit.Check(t, os.RemoveAll(dir))
	service.ToConsole(cfnIsBack())

	_, err := os.Stat(dir)
	testkit.Equal(t, "is untouched", os.IsNotExist(err), true)
}

func TestAConsoleThatIsMissingIsNotMade(t *testing.T) {
	m := newMachine(t)
	testkit.Check(t, os.Remove(m.opts.Console))

	service := m.process()
	service.ToConsole(down("cfn", problem.UnknownCA))
	service.ToConsole(cfnIsBack())
	service.Close()

	_, err := os.Stat(m.opts.Console)
	testkit.Equal(t, "is missing", os.IsNotExist(err), true)
	testkit.Equal(t, "warnings", strings.Count(m.stderr.String(), "the console cannot be told"), 1)
}

func TestAConsoleThatTakesNothingBlocksNothing(t *testing.T) {
	m := newMachine(t)
	m.opts.Console += ".pipe"
	testkit.Check(t, syscall.Mkfifo(m.opts.Console, 0o600))

	pipe, err := syscall.Open(m.opts.Console, syscall.O_RDWR|syscall.O_NONBLOCK, 0)
	testkit.Check(t, err)
	defer syscall.Close(pipe)

	for err == nil {
		_, err = syscall.Write(pipe, make([]byte, 4096))
	}

	service := m.process()
	service.ToConsole(down("cfn", problem.UnknownCA))
	service.ToConsole(cfnIsBack())

	// Both calls have returned, and the lines arrive once there is room.
	var got []byte
	testkit.Eventually(t, "the lines", func() bool {
		part := make([]byte, 1<<20)
		size, _ := syscall.Read(pipe, part)
		got = append(got, part[:max(size, 0)]...)

		return strings.HasSuffix(string(got), "cfn is back\n")
	})
}
