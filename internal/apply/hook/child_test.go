package hook

import (
	"context"
	"errors"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// sleeper writes its number to $DIR/sleeper, and then holds none of the job's streams.
const sleeper = `sh -c 'echo $$ > "$DIR/sleeper"; exec sleep 600' >&- 2>&-`

var errStopped = errors.New("told to stop")

// eachKind returns a script and an installed hook that run the same commands, with a job for each.
func eachKind(t *testing.T, commands string) map[Hook]Job {
	return map[Hook]Job{
		script{}:                     scriptJob(t, "#!/bin/sh\n"+commands),
		install(t, "tool", commands): scriptJob(t, ""),
	}
}

func TestATimeoutEndsTheGroupAndKeepsTheOutput(t *testing.T) {
	const commands = "echo out; echo err >&2; trap 'wait; echo last words; exit 0' TERM\n" + sleeper + " & wait"

	for h, job := range eachKind(t, commands) {
		var invocation process.ID
		job.Timeout = time.Millisecond
		// The time counts from when this returns.
		job.Started = func(process.ID) { invocation = awaitProcess(t, job.WorkDir+"/sleeper") }

		result := resultOf(t, h, job)

		testkit.Equal(t, "status", deployment.StatusOf(result), "124")
		testkit.Equal(t, "stdout", stdoutOf(result), "out\nlast words\n")
		testkit.Contains(t, stderrOf(result), "err\n", "os-collect-config deploy: it timed out after 1ms")
		testkit.Equal(t, "the child is alive", invocation.Alive(), false)
	}
}

func TestOnlyARunWithATimeoutHasAGroupOfItsOwn(t *testing.T) {
	for _, timeout := range []time.Duration{0, time.Hour} {
		job := scriptJob(t, "#!/bin/sh\n")
		job.Timeout = timeout

		group := 0
		job.Started = func(id process.ID) { group, _ = syscall.Getpgid(id.PID) }

		testkit.Equal(t, "status", deployment.StatusOf(resultOf(t, script{}, job)), "0")
		testkit.Equal(t, "it is in our group", group == syscall.Getpgrp(), timeout == 0)
	}
}

func awaitEnd(t *testing.T, id process.ID) {
	t.Helper()
	testkit.Eventually(t, "the process to end", func() bool { return !id.Alive() })
}

func TestARunThatIsCutShortHasNoResult(t *testing.T) {
	for _, timeout := range []time.Duration{0, time.Hour} {
		for h, job := range eachKind(t, "exec "+sleeper) {
			ctx, stop := context.WithCancelCause(t.Context())
			var running process.ID
			job.Timeout = timeout
			job.Started = func(process.ID) {
				running = awaitProcess(t, job.WorkDir+"/sleeper")
				stop(errStopped)
			}

			_, err := h.Run(ctx, job)

			testkit.Equal(t, "error", err, errStopped)
			if timeout == 0 {
				testkit.Equal(t, "a run in our own group is left alone", running.Alive(), true)
			} else {
				awaitEnd(t, running)
			}
		}
	}
}

func TestAStopReachesTheWholeGroupOfARunWithATimeout(t *testing.T) {
	job := scriptJob(t, sleeper+" & wait")
	job.Timeout = time.Hour

	ctx, stop := context.WithCancel(t.Context())
	var invocation process.ID
	job.Started = func(process.ID) {
		invocation = awaitProcess(t, job.WorkDir+"/sleeper")
		stop()
	}

	_, err := script{}.Run(ctx, job)

	testkit.Equal(t, "error", err, context.Canceled)
	awaitEnd(t, invocation)
}

// A laterStop is a context that ends once it has been waited on twice: by then the child has ended.
type laterStop struct {
	context.Context
	stop  context.CancelCauseFunc
	waits int
}

func (c *laterStop) Done() <-chan struct{} {
	c.waits++
	if c.waits == 2 {
		c.stop(errStopped)
	}

	return c.Context.Done()
}

func TestAScriptThatAShutdownEndsHasNotFailed(t *testing.T) {
	for text, want := range map[string]error{
		"kill -TERM $$": errStopped,
		"exit 143":      errStopped,
		"exit 129":      errStopped,
		"exit 15":       nil,
		"exit 130":      nil,
	} {
		ctx, stop := context.WithCancelCause(t.Context())

		_, err := script{}.Run(&laterStop{Context: ctx, stop: stop}, scriptJob(t, "#!/bin/sh\n"+text))

		testkit.Equal(t, text, err, want)
		stop(nil)
	}
}

func TestWithNoShutdownSIGTERMIsAFailure(t *testing.T) {
	t.Parallel()

	result := resultOf(t, script{}, scriptJob(t, "#!/bin/sh\nkill -TERM $$"))

	testkit.Equal(t, "status", deployment.StatusOf(result), "143")
	testkit.Contains(t, stderrOf(result), "the script was ended by signal SIGTERM")
}
