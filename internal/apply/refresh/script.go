package refresh

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"syscall"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

var errCannotStart = errors.New("cannot be started")

func (r *PhaseRunner) runScript(ctx context.Context, step Step, inPhase phaseEnv) error {
	// environment.d may have changed the working folder.
	path, err := filepath.Abs(step.Script)
	if err != nil {
		path = step.Script
	}

	r.Log.Info("running " + path)
	r.Starting(step)

	what := "the step " + step.Name
	script := inPhase.program(path)
	script.Shell = r.shell()
	err = r.runChild(ctx, what, script)

	if !errors.Is(err, errCannotStart) {
		return err
	}

	if step.Missing != "" {
		return deployment.Fail(deployment.StatusNotFound, "%s needs %.200q, which is not installed", what, step.Missing)
	}

	return deployment.Fail(deployment.StatusCannotStart, "%s %v", what, err)
}

// runChild runs program with our streams. It returns errCannotStart with the cause, or a *deployment.Failure with
// the program's output if it does not succeed.
func (r *PhaseRunner) runChild(ctx context.Context, what string, program child.Program) error {
	stdout := hook.NewHeadTail()
	stderr := hook.NewHeadTail()
	program.Stdin = r.Stdin
	program.Stdout = tee(stdout, r.Stdout)
	program.Stderr = tee(stderr, r.Stderr)
	program.Secrets = r.secrets()

	running, err := program.Start()
	if err != nil {
		return fmt.Errorf("%w: %w", errCannotStart, err)
	}

	err = r.wait(ctx, what, running)
	failure, hasFailed := errors.AsType[*deployment.Failure](err)
	if !hasFailed {
		// Heat gets none of this output, and a relay passes on whatever is still to come.
		running.Finish(0)

		return err
	}

	running.Finish(hook.Linger)
	failure.Stdout = stdout.String()
	failure.Stderr = stderr.String()

	return failure
}

// tee records the head and tail of a stream, and copies the stream to ours.
func tee(kept *hook.HeadTail, ours io.Writer) child.Output {
	later := func() (*os.File, int64) {
		file, _ := ours.(*os.File)

		return file, math.MaxInt64
	}

	return child.Output{Masked: io.MultiWriter(kept, ours), Later: later}
}

func (r *PhaseRunner) wait(ctx context.Context, what string, running *child.Process) error {
	select {
	case <-running.Exited():
	case <-ctx.Done():
		err := r.interruption(ctx, what)
		if errors.Is(context.Cause(ctx), errTimedOut) {
			running.Signal(syscall.SIGKILL) // without /proc, nothing else has
		}

		return err
	}

	exit := running.Exit()
	switch {
	case exit.Status == 0:
		return nil
	// A step is in our process group, so a terminal's interrupt reaches it too.
	case exit.IsShutdown(ctx, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT):
		return r.interruption(ctx, what)
	}

	return deployment.Fail(exit.Status, "%s %s", what, exit)
}
