package hook

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

const (
	// shutdownGrace lets our own SIGTERM catch up with the child's when the machine is going down.
	shutdownGrace = time.Second
	// killGrace is how long a process group has to end after SIGTERM.
	killGrace = 5 * time.Second
)

// An invocation is the process that a hook starts.
type invocation struct {
	job  Job
	argv []string
	env  []string
	// dir is its working folder, or "" for ours.
	dir   string
	stdin *os.File
	// keep is how much of its standard output stays in memory.
	keep int
}

// An ending is how a child ended.
type ending struct {
	status int
	signal syscall.Signal
	// cutShort says why we ended it, if we did.
	cutShort *deployment.Failure
	stdout   *ends
	stderr   *ends
}

// signalRemark returns a line that names the signal that ended who, if one did.
func (e *ending) signalRemark(who string) string {
	if e.signal == 0 {
		return ""
	}

	return deployment.Remark(who + " was ended by signal " + unix.SignalName(e.signal))
}

// failure returns cutShort with the output so far.
func (e *ending) failure() *deployment.Failure {
	e.cutShort.Stdout = e.stdout.forHeat()
	e.cutShort.Stderr = e.stderr.String()

	return e.cutShort
}

// run returns an error if the child cannot start, or if ctx ends first. The next deploy then finds
// the run cut short.
func (c invocation) run(ctx context.Context) (*ending, error) {
	if failure := c.job.stopped(); failure != nil {
		return &ending{cutShort: failure, stdout: &ends{}, stderr: &ends{}}, nil
	}

	logs, err := c.job.Logs.create()
	if err != nil {
		// The cause is not wrapped, so that it cannot pass for the kernel's word on the program.
		return nil, errors.New(err.Error())
	}
	defer logs.close()

	stdout, err := c.capture(logs.stdout, c.keep)
	if err != nil {
		return nil, err
	}
	defer stdout.finish()

	stderr, err := c.capture(logs.stderr, deployment.MaxResult)
	if err != nil {
		return nil, err
	}
	defer stderr.finish()

	cmd := &exec.Cmd{
		Path: c.argv[0],
		Args: c.argv,
		Env:  c.env,
		Dir:  c.dir,
		// No stream is left nil, which would need a /dev/null that a minimal root may lack.
		Stdin:  strings.NewReader(""),
		Stdout: stdout.output.Pipe,
		Stderr: stderr.output.Pipe,
		// Otherwise it stays in the command's group, which command_timeout and Ctrl-C end as a whole.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: c.job.Timeout > 0},
	}
	if c.stdin != nil {
		cmd.Stdin = c.stdin
	}
	if c.job.user != nil {
		if err := c.job.user.takeOver(cmd, stdout.output.Pipe, stderr.output.Pipe); err != nil {
			return nil, errors.New(err.Error())
		}
	}
	if err := cmd.Start(); err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	tree := process.Tree{Root: process.Of(cmd.Process.Pid), Pipes: []*os.File{stdout.output.Pipe, stderr.output.Pipe}}
	c.job.Started(cmd.Process.Pid)

	ended, err := c.wait(ctx, cmd, tree)
	if err != nil {
		return nil, err
	}
	ended.stdout = stdout.text
	ended.stderr = stderr.text

	return ended, nil
}

func (c invocation) capture(log sink, keep int) (*capture, error) {
	captured, err := newCapture(log, keep, deployment.SecretsOf(c.job.Deployment))
	// The reader that is left for a daemon can mask nothing.
	captured.dropsLater = len(deployment.SecretNames(c.job.Deployment)) > 0

	return captured, err
}

func (c invocation) wait(ctx context.Context, cmd *exec.Cmd, tree process.Tree) (*ending, error) {
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()

	var expired <-chan time.Time
	if c.job.Timeout > 0 {
		expired = time.After(c.job.Timeout)
	}

	var stop <-chan struct{}
	if c.job.Stop != nil {
		stop = c.job.Stop.Done()
	}

	select {
	case <-ctx.Done():
		if c.job.Timeout > 0 {
			// What ended us would have reached it too, had it not a group of its own.
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
		}

		return nil, context.Cause(ctx)

	case <-expired:
		EndGroup(cmd.Process.Pid)

		return &ending{cutShort: deployment.TimedOut(c.job.Timeout, "", "")}, nil

	case <-stop:
		if err := tree.Terminate(ctx, c.job.StopGrace); err != nil {
			return nil, err
		}

		return &ending{cutShort: c.job.stopped()}, nil

	case err := <-exited:
		if cmd.ProcessState == nil {
			return nil, err
		}
	}

	ended := &ending{status: cmd.ProcessState.ExitCode()}
	if status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		ended.signal = status.Signal()
		ended.status = 128 + int(ended.signal)
	}

	if EndedWithUs(ctx, ended.status, syscall.SIGTERM, syscall.SIGHUP) {
		return nil, context.Cause(ctx)
	}

	return ended, nil
}

// EndedWithUs reports whether a child's status is that of one of signals, and ctx ends too, as in a shutdown.
// Such a child has not failed. It goes by the status, since a shell may have turned the signal into one.
func EndedWithUs(ctx context.Context, status int, signals ...syscall.Signal) bool {
	mayBeStop := slices.Contains(signals, syscall.Signal(status-128))

	return mayBeStop && !retry.Sleep(ctx, shutdownGrace)
}

// EndGroup ends the process group that pid leads: with SIGTERM, and with SIGKILL what outlasts that.
func EndGroup(pid int) {
	_ = syscall.Kill(-pid, syscall.SIGTERM) // it fails only if the group has ended

	for limit := time.Now().Add(killGrace); time.Now().Before(limit); time.Sleep(20 * time.Millisecond) {
		if errors.Is(syscall.Kill(-pid, 0), syscall.ESRCH) {
			return
		}
	}

	_ = syscall.Kill(-pid, syscall.SIGKILL)
}
