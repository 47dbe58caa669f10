package refresh

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

func (r *Runner) runScript(ctx context.Context, step Step, within surroundings) error {
	// environment.d may have changed the working folder.
	path, err := filepath.Abs(step.Script)
	if err != nil {
		path = step.Script
	}

	r.Log.Info("running " + path)
	r.Starting(step)

	what := "the step " + step.Place
	err = r.runChild(ctx, what, within.command(path))
	// The kernel will not run a script with no #! line.
	if errors.Is(err, syscall.ENOEXEC) {
		err = r.runChild(ctx, what, within.command(r.shell(), path))
	}

	if failure, ok := errors.AsType[*deployment.Failure](err); ok && r.Excuses != nil && r.Excuses(failure.Status) {
		return nil
	}
	if _, ok := errors.AsType[syscall.Errno](err); !ok {
		return err
	}

	if step.Missing != "" {
		return deployment.Fail(deployment.StatusNotFound, "%s needs %.200q, which is not installed", what, step.Missing)
	}

	return deployment.Fail(deployment.StatusCannotStart, "%s cannot be started: %v", what, err)
}

// runChild runs cmd with our streams. It returns the kernel's error if cmd cannot start, and a
// *deployment.Failure, with its output, if it does not succeed.
func (r *Runner) runChild(ctx context.Context, what string, cmd *exec.Cmd) error {
	stdout, err := hook.NewTee(r.Stdout)
	if err != nil {
		return deployment.Fail(deployment.StatusCannotStart, "%s cannot be started: %v", what, err)
	}

	stderr, err := hook.NewTee(r.Stderr)
	if err != nil {
		stdout.Finish()

		return deployment.Fail(deployment.StatusCannotStart, "%s cannot be started: %v", what, err)
	}

	cmd.Stdin = r.Stdin
	cmd.Stdout = stdout.Pipe()
	cmd.Stderr = stderr.Pipe()
	err = r.startAndWait(ctx, what, cmd)

	printed := stdout.Finish()
	complained := stderr.Finish()
	if failure, ok := errors.AsType[*deployment.Failure](err); ok {
		failure.Stdout = printed
		failure.Stderr = complained
	}

	return err
}

func (r *Runner) startAndWait(ctx context.Context, what string, cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return cmp.Or(errors.Unwrap(err), err)
	}

	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		close(exited)
	}()

	select {
	case <-exited:
		return r.failureOf(ctx, what, cmd.ProcessState)

	case <-ctx.Done():
		err := r.cutShort(ctx, what)
		if errors.Is(context.Cause(ctx), errTimedOut) {
			_ = cmd.Process.Kill() // without /proc, nothing else has
		}

		return err
	}
}

// failureOf returns nil if state is that of a success.
func (r *Runner) failureOf(ctx context.Context, what string, state *os.ProcessState) error {
	if state == nil {
		return deployment.Fail(deployment.StatusFailed, "%s ended, and its status was lost", what)
	}
	if state.Success() {
		return nil
	}

	failure := deployment.Fail(state.ExitCode(), "%s failed with exit status %d", what, state.ExitCode())
	if status, _ := state.Sys().(syscall.WaitStatus); status.Signaled() {
		failure = deployment.Fail(128+int(status.Signal()), "%s was ended by %s", what, unix.SignalName(status.Signal()))
	}

	// A step is in our process group, so a terminal's interrupt reaches it too.
	if hook.EndedWithUs(ctx, failure.Status, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT) {
		return r.cutShort(ctx, what)
	}

	return failure
}
