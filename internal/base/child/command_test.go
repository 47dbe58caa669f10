package child_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A shell is a command that remembers its process and its output.
type shell struct {
	child.Command
	id     process.ID
	output testkit.Buffer
}

func newShell(line string) *shell {
	s := &shell{}
	s.Line = line
	s.Stdout = &s.output
	s.Started = func(id process.ID) error {
		s.id = id

		return nil
	}

	return s
}

func failureOf(t *testing.T, err error) child.Failure {
	t.Helper()

	failure, ok := errors.AsType[*child.Failure](err)
	if !ok {
		t.Fatalf("got %v, want a Failure", err)
	}

	return *failure
}

func TestTheCommandGetsItsStreamsAndEnvironment(t *testing.T) {
	var stderr testkit.Buffer
	s := newShell(`read -r line; echo "$line $NAME $$"; echo warning >&2`)
	s.Env = []string{"NAME=value"}
	s.Stdin = strings.NewReader("input\n")
	s.Stderr = &stderr

	testkit.Check(t, s.Run(t.Context()))

	testkit.Equal(t, "stdout", s.output.String(), fmt.Sprintln("input value", s.id.PID))
	testkit.Equal(t, "stderr", stderr.String(), "warning\n")
}

func TestAFailureHasThePythonAgentsStatus(t *testing.T) {
	for line, want := range map[string]child.Failure{
		"exit 7":        {Status: 7, How: "failed with exit status 7"},
		"kill -KILL $$": {Status: 247, How: "was ended by SIGKILL"},
		"if (":          {Status: 2, How: "failed with exit status 2"},
	} {
		testkit.Equal(t, line, failureOf(t, newShell(line).Run(t.Context())), want)
	}
}

func TestACommandThatCannotBeRecordedDoesNotRun(t *testing.T) {
	s := newShell("echo ran")
	s.Started = func(process.ID) error { return io.ErrShortWrite }

	testkit.Equal(t, "error", s.Run(t.Context()), io.ErrShortWrite)
	testkit.Equal(t, "output", s.output.String(), "")
}

func TestATimeoutEndsTheWholeGroup(t *testing.T) {
	s := newShell("sleep 600")
	s.Timeout = time.Millisecond

	// The process that Started is told of leads the group, and has done nothing yet.
	var member *os.Process
	s.Started = func(id process.ID) (err error) {
		attributes := &os.ProcAttr{Sys: &unix.SysProcAttr{Setpgid: true, Pgid: id.PID}}
		member, err = os.StartProcess("/bin/sh", []string{"sh", "-c", "exec sleep 600"}, attributes)

		return err
	}

	want := child.Failure{Status: 241, How: "timed out after 1ms (command_timeout), and was ended"}
	testkit.Equal(t, "failure", failureOf(t, s.Run(t.Context())), want)

	state, err := member.Wait()
	testkit.Check(t, err)
	testkit.Contains(t, state.String(), "signal: ")
}

// cancelOnWrite ends a context as soon as the command prints.
type cancelOnWrite func()

func (cancel cancelOnWrite) Write(data []byte) (int, error) {
	cancel()

	return len(data), nil
}

func TestOnlyAnInterruptReachesTheCommand(t *testing.T) {
	for cause, survives := range map[error]bool{child.ErrInterrupt: false, context.Canceled: true} {
		t.Run(cause.Error(), func(t *testing.T) {
			stdin, holdOpen, err := os.Pipe()
			testkit.Check(t, err)
			defer stdin.Close()
			defer holdOpen.Close()

			// A test that runs in the background ignores SIGINT, and so would its children.
			signal.Notify(make(chan os.Signal, 1), os.Interrupt)
			defer signal.Reset(os.Interrupt)

			ctx, cancel := context.WithCancelCause(t.Context())
			s := newShell("echo ready; read -r line")
			s.Stdin = stdin
			s.Stdout = cancelOnWrite(func() { cancel(cause) })

			testkit.Equal(t, "error", s.Run(ctx), cause)
			testkit.Equal(t, "still running", s.id.Alive(), survives)
		})
	}
}

func TestOnATerminalTheCommandStaysInOurGroup(t *testing.T) {
	terminal, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	testkit.Check(t, err)
	defer terminal.Close()

	null, err := os.Open(os.DevNull)
	testkit.Check(t, err)
	defer null.Close()

	for name, test := range map[string]struct {
		stdin    io.Reader
		timeout  time.Duration
		ownGroup bool
	}{
		"a terminal":     {stdin: terminal},
		"with a timeout": {stdin: terminal, timeout: time.Hour, ownGroup: true},
		"another device": {stdin: null, ownGroup: true},
		"not a file":     {stdin: strings.NewReader(""), ownGroup: true},
	} {
		s := newShell("true")
		s.Stdin = test.stdin
		s.Timeout = test.timeout
		s.Started = func(id process.ID) error {
			group, err := unix.Getpgid(id.PID)
			testkit.Equal(t, name+": has its own group", group == id.PID, test.ownGroup)

			return err
		}

		testkit.Check(t, s.Run(t.Context()))
	}
}
