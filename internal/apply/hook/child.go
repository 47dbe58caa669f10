package hook

import (
	"context"
	"errors"
	"io"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// Linger is how long the output for Heat may go on after a child has ended, as through `exec > >(tee ...)`.
const Linger = 500 * time.Millisecond

// A childResult is a finished child's exit status and output.
type childResult struct {
	child.Exit
	stdout *HeadTail
	stderr *HeadTail
}

// signalRemark returns a line that names the signal that ended who, if one did.
func (r childResult) signalRemark(who string) string {
	if r.Signal == 0 {
		return ""
	}

	return deployment.Remark(who + " was ended by signal " + unix.SignalName(r.Signal))
}

// run runs program with the job's user, logs, secrets and limits. If response is not nil, response gets the standard
// output unmasked, to be parsed.
//
// The error is a *deployment.Failure, which names the child as who, if the child cannot start, times out or is
// stopped. If ctx ends first, the error is its cause, and the next deploy finds the run interrupted.
func (j Job) run(ctx context.Context, who string, program child.Program, response *HeadTail) (childResult, error) {
	if failure := j.stopped(); failure != nil {
		return childResult{}, failure
	}

	logs, err := j.Logs.create()
	if err != nil {
		return childResult{}, deployment.Fail(deployment.StatusCannotStart, "cannot start %s: %v", who, err)
	}
	defer logs.close()

	ended := childResult{stdout: NewHeadTail(), stderr: NewHeadTail()}
	program.Secrets = deployment.SecretsOf(j.Deployment)
	program.Stdout = j.output("stdout", logs.stdout, ended.stdout)
	program.Stderr = j.output("stderr", logs.stderr, ended.stderr)
	if response != nil {
		program.Stdout.Raw = response
	}
	program.OwnGroup = j.Timeout > 0
	program.Started = j.Started

	running, err := j.start(program)
	if err != nil {
		return childResult{}, startFailure(who, program, err)
	}

	ended.Exit, err = j.wait(ctx, running)
	running.Finish(Linger)

	if failure, ok := errors.AsType[*deployment.Failure](err); ok {
		failure.Stdout = ended.stdout.String()
		failure.Stderr = ended.stderr.String()
	}

	return ended, err
}

// output returns where one of a child's streams goes.
func (j Job) output(stream string, log *logFile, kept *HeadTail) child.Output {
	return child.Output{Masked: io.MultiWriter(log, kept, watcher{watch: j.Watch, stream: stream}), Later: log.handOver}
}

type watcher struct {
	watch  func(stream string, text []byte)
	stream string
}

func (w watcher) Write(text []byte) (int, error) {
	if w.watch != nil {
		w.watch(w.stream, text)
	}

	return len(text), nil
}

func (j Job) start(program child.Program) (*child.Process, error) {
	if j.user != nil {
		program.User = &j.user.Credential
		if err := j.user.chownTree(j.user.dir); err != nil {
			return nil, err
		}
	}

	return program.Start()
}

func startFailure(who string, program child.Program, err error) *deployment.Failure {
	interpreter, isMissing := child.MissingInterpreter(program.Args[0], program.Env)
	if isMissing && errors.Is(err, syscall.ENOENT) {
		return deployment.Fail(deployment.StatusNotFound, "%s's interpreter %.200q is not installed", who, interpreter)
	}

	return deployment.Fail(deployment.StatusCannotStart, "cannot start %s: %v", who, err)
}

func (j Job) wait(ctx context.Context, running *child.Process) (child.Exit, error) {
	var expired <-chan time.Time
	if j.Timeout > 0 {
		expired = time.After(j.Timeout)
	}

	var stop <-chan struct{}
	if j.Stop != nil {
		stop = j.Stop.Done()
	}

	select {
	case <-ctx.Done():
		if j.Timeout > 0 {
			// The child has a process group of its own, so the signal that stopped this process missed it.
			running.Signal(syscall.SIGTERM)
		}

		return child.Exit{}, context.Cause(ctx)

	case <-expired:
		_ = running.Terminate(context.WithoutCancel(ctx), child.Grace) // it fails only when its context ends

		return child.Exit{}, deployment.TimedOut(j.Timeout, "", "")

	case <-stop:
		if err := running.Terminate(ctx, j.StopGrace); err != nil {
			return child.Exit{}, err
		}

		return child.Exit{}, j.stopped()

	case <-running.Exited():
	}

	exit := running.Exit()
	if exit.IsShutdown(ctx, syscall.SIGTERM, syscall.SIGHUP) {
		return child.Exit{}, context.Cause(ctx)
	}

	return exit, nil
}
