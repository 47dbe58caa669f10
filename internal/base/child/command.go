package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// MaxVariable is the most that Linux lets one environment variable hold.
const MaxVariable = 128<<10 - 1

// ErrInterrupt as the cause of a context's end means that the command is interrupted too. With
// any other cause it is left running, since it may be a deployment that is restarting the agent.
var ErrInterrupt = errors.New("interrupted")

// Streams are a command's standard streams. They should be files: then nothing depends on the
// agent's staying alive.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// A Command is one run of a shell command that may outlive the agent.
type Command struct {
	Line string
	Env  []string
	Streams
	// Timeout, if not 0, ends the command's whole process group.
	Timeout time.Duration
	// Started is told the command's process before the command does anything. If it fails, or the
	// agent dies first, the command does not run.
	Started func(process.ID) error
}

// A Failure is a command that ran and did not succeed.
type Failure struct {
	// Status is the exit status, or 256-N after signal N, which is what the Python agent exits with.
	Status int
	How    string
}

func (f *Failure) Error() string { return "the command " + f.How }

// gate goes before the command, on its first line, and waits for a line on descriptor 3.
const gate = `read -r _ <&3 || exit; exec 3<&-; `

// Run runs c to its end, or until ctx ends.
func (c Command) Run(ctx context.Context) error {
	running, err := c.start()
	if err != nil {
		return err
	}
	defer running.Finish(0)

	var expired <-chan time.Time
	if c.Timeout > 0 {
		expired = time.After(c.Timeout)
	}

	select {
	case <-running.Exited():
		return failureOf(running.Exit())

	case <-expired:
		// The second signal is for what the shell left behind, even if the shell itself has ended.
		running.stop(syscall.SIGTERM)
		running.stop(syscall.SIGKILL)

		return &Failure{
			Status: statusAfter(syscall.SIGTERM),
			How:    fmt.Sprintf("timed out after %s (command_timeout), and was ended", c.Timeout),
		}

	case <-ctx.Done():
		if errors.Is(context.Cause(ctx), ErrInterrupt) {
			running.stop(syscall.SIGINT)
		}

		return context.Cause(ctx)
	}
}

// start starts the shell, and opens the gate once Started has accepted it.
func (c Command) start() (*Process, error) {
	gateReader, gateWriter, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("cannot start the command: %w", err)
	}
	defer gateWriter.Close()

	shell := Program{
		Args:   []string{"/bin/sh", "-c", gate + c.Line},
		Env:    c.Env,
		Stdin:  c.Stdin,
		Stdout: Output{Direct: c.Stdout},
		Stderr: Output{Direct: c.Stderr},
		Files:  []*os.File{gateReader},
		// Only the foreground group may read a terminal, so there the command stays in ours if it can.
		OwnGroup: c.Timeout > 0 || !IsTerminal(c.Stdin),
	}
	running, err := shell.Start()
	gateReader.Close()
	if err != nil {
		return nil, fmt.Errorf("cannot start the command: /bin/sh: %w", err)
	}

	if err := c.Started(running.ID); err != nil {
		// With no line to read, the shell exits at the gate.
		gateWriter.Close()
		<-running.Exited()
		running.Finish(0)

		return nil, err
	}
	_, _ = gateWriter.WriteString("\n") // fails only if the shell has ended, over a syntax error

	return running, nil
}

// failureOf returns the Failure that exit describes, or nil if the command succeeded.
func failureOf(exit Exit) error {
	switch {
	case exit.Signal != 0:
		return &Failure{Status: statusAfter(exit.Signal), How: exit.String()}
	case exit.Status != 0:
		return &Failure{Status: exit.Status, How: exit.String()}
	}

	return nil
}

func statusAfter(signal syscall.Signal) int {
	return 256 - int(signal)
}
