// Package child runs the refresh command as a child that may outlive the agent.
package child

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// MaxVariable is the most that Linux lets one environment variable hold.
const MaxVariable = 128<<10 - 1

// grace is how long a command has to end after SIGINT or SIGTERM.
const grace = 5 * time.Second

// ErrInterrupt as the cause of a context's end means that the command is interrupted too. With
// any other cause it is left running, since it may be a deployment that is restarting the agent.
var ErrInterrupt = errors.New("interrupted")

// Streams are a command's standard streams. They should be files: then nothing depends on the
// agent's staying alive.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// A Command is one run of a shell command.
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

	var expired <-chan time.Time
	if c.Timeout > 0 {
		expired = time.After(c.Timeout)
	}

	select {
	case <-running.ended:
		return failureOf(running.cmd.ProcessState)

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
func (c Command) start() (*shell, error) {
	gateReader, gateWriter, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("cannot start the command: %w", err)
	}
	defer gateWriter.Close()

	cmd := c.shell(gateReader)
	err = cmd.Start()
	gateReader.Close()
	if err != nil {
		return nil, fmt.Errorf("cannot start the command: %w", err)
	}

	if err := c.Started(process.Of(cmd.Process.Pid)); err != nil {
		// With no line to read, the shell exits at the gate.
		gateWriter.Close()
		_ = cmd.Wait()

		return nil, err
	}
	_, _ = gateWriter.WriteString("\n") // fails only if the shell has ended, over a syntax error

	running := &shell{cmd: cmd, ended: make(chan struct{})}
	go running.wait()

	return running, nil
}

func (c Command) shell(gateReader *os.File) *exec.Cmd {
	cmd := exec.Command("/bin/sh", "-c", gate+c.Line)
	cmd.Env = c.Env
	cmd.Stdin = c.Stdin
	cmd.Stdout = c.Stdout
	cmd.Stderr = c.Stderr
	cmd.ExtraFiles = []*os.File{gateReader}

	// A daemon that the command leaves behind may hold a stream open for ever.
	cmd.WaitDelay = time.Second

	// Only the foreground group may read a terminal, so there the command stays in ours if it can.
	ownGroup := c.Timeout > 0 || !IsTerminal(c.Stdin)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: ownGroup}

	return cmd
}

// A shell is a command that has started.
type shell struct {
	cmd   *exec.Cmd
	ended chan struct{}
}

func (c *shell) wait() {
	_ = c.cmd.Wait() // ProcessState has the outcome
	close(c.ended)
}

// stop signals the command, with its group if it has its own, and gives it the grace to end.
func (c *shell) stop(signal syscall.Signal) {
	target := c.cmd.Process.Pid
	if c.cmd.SysProcAttr.Setpgid {
		target = -target
	}
	_ = syscall.Kill(target, signal)

	select {
	case <-c.ended:
	case <-time.After(grace):
	}
}

// failureOf returns the Failure that state describes, or nil if the command succeeded.
func failureOf(state *os.ProcessState) error {
	if state == nil {
		return &Failure{Status: 1, How: "ended, and its status was lost"}
	}

	status, _ := state.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return &Failure{Status: statusAfter(status.Signal()), How: "was ended by " + unix.SignalName(status.Signal())}
	}
	if code := status.ExitStatus(); code != 0 {
		return &Failure{Status: code, How: fmt.Sprintf("failed with exit status %d", code)}
	}

	return nil
}

func statusAfter(signal syscall.Signal) int {
	return 256 - int(signal)
}
