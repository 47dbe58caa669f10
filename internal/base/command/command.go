// Package command runs the refresh command as a child that may outlive the agent.
package command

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
	waiting, release, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("cannot start the command: %w", err)
	}
	defer release.Close()
	cmd := exec.Command("/bin/sh", "-c", gate+c.Line)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = c.Env, c.Stdin, c.Stdout, c.Stderr, []*os.File{waiting}
	cmd.WaitDelay = time.Second
	// Only the foreground group may read a terminal, so there the command stays in ours if it can.
	ownGroup := c.Timeout > 0 || !IsTerminal(c.Stdin)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: ownGroup}
	err = cmd.Start()
	if waiting.Close(); err != nil {
		return fmt.Errorf("cannot start the command: %w", err)
	}
	target := cmd.Process.Pid
	if err = c.Started(process.Of(target)); err == nil {
		_, _ = release.WriteString("\n") // fails only if the shell has ended, over a syntax error
	}
	if release.Close(); err != nil {
		_ = cmd.Wait()
		return err
	}
	if ownGroup {
		target = -target
	}
	return c.wait(ctx, cmd, target)
}

func (c Command) wait(ctx context.Context, cmd *exec.Cmd, target int) error {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = cmd.Wait() // ProcessState has the outcome
	}()
	signal := func(sig syscall.Signal) {
		_ = syscall.Kill(target, sig)
		select {
		case <-ended:
		case <-time.After(grace):
		}
	}
	var expired <-chan time.Time
	if c.Timeout > 0 {
		expired = time.After(c.Timeout)
	}
	select {
	case <-ended:
		return outcome(cmd.ProcessState)
	case <-expired:
		signal(syscall.SIGTERM)
		signal(syscall.SIGKILL)
		return &Failure{256 - int(syscall.SIGTERM), fmt.Sprintf("timed out after %s (command_timeout), and was ended", c.Timeout)}
	case <-ctx.Done():
		if errors.Is(context.Cause(ctx), ErrInterrupt) {
			signal(syscall.SIGINT)
		}
		return context.Cause(ctx)
	}
}

func outcome(state *os.ProcessState) error {
	if state == nil {
		return &Failure{1, "ended, and its status was lost"}
	}
	switch status, _ := state.Sys().(syscall.WaitStatus); {
	case status.Signaled():
		return &Failure{256 - int(status.Signal()), "was ended by " + unix.SignalName(status.Signal())}
	case status.ExitStatus() != 0:
		return &Failure{status.ExitStatus(), fmt.Sprintf("failed with exit status %d", status.ExitStatus())}
	}
	return nil
}
