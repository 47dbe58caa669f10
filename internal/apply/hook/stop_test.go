package hook

import (
	"context"
	"os/exec"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestStopEndsEveryDescendantAndKeepsTheOutput(t *testing.T) {
	const orphan = `(sh -c 'echo $$ > "$DIR/sleeper"; exec sleep 600' &)`

	for commands, grace := range map[string]time.Duration{
		"setsid " + sleeper + " & wait":          time.Hour,
		orphan + "; sleep 600":                   time.Hour,
		"(trap '' TERM; " + sleeper + ") & wait": time.Millisecond,
	} {
		for h, job := range eachKind(t, "echo so far\n"+commands) {
			stop, cancel := context.WithCancelCause(t.Context())
			var descendant process.ID
			job.Stop = stop
			job.StopGrace = grace
			job.Started = func(process.ID) {
				descendant = awaitProcess(t, job.WorkDir+"/sleeper")
				cancel(errStopped)
			}

			_, err := Run(t.Context(), h, job)

			failure := asFailure(t, err)
			testkit.Equal(t, "reason", failure.Reason, errStopped.Error())
			testkit.Equal(t, "stdout", failure.Stdout, "so far\n")
			testkit.Equal(t, commands+" is alive", descendant.Alive(), false)
		}
	}
}

func TestAStoppedJobStartsNothing(t *testing.T) {
	job := scriptJob(t, "#!/bin/sh\n")
	stop, cancel := context.WithCancelCause(t.Context())
	cancel(errStopped)
	job.Stop = stop
	job.Started = func(process.ID) { t.Error("a process was started") }

	testkit.Equal(t, "status", deployment.StatusOf(resultOf(t, script{}, job)), "143")
}

func TestAProcessThatIgnoresSIGTERMHasItsGrace(t *testing.T) {
	job := scriptJob(t, "")
	root := exec.Command("/bin/sh", "-c", "(trap '' TERM; "+sleeper+") & wait")
	root.Env = job.Env
	testkit.Check(t, root.Start())
	descendant := awaitProcess(t, job.WorkDir+"/sleeper")

	reused := process.Of(root.Process.Pid)
	reused.Start = "1"
	testkit.Check(t, reused.Terminate(t.Context(), 0))
	testkit.Equal(t, "another process with that number is alive", descendant.Alive(), true)

	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		testkit.Check(t, process.Of(root.Process.Pid).Terminate(t.Context(), time.Minute))
		testkit.Equal(t, "it waited", time.Since(began) >= time.Minute, true)
	})

	testkit.Contains(t, root.Wait().Error(), "terminated")
	awaitEnd(t, descendant)
}

func TestTerminateEndsWhatALeaderLeftInItsGroup(t *testing.T) {
	job := scriptJob(t, "")
	leader := exec.Command("/bin/sh", "-c", sleeper+" &")
	leader.Env = job.Env
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	testkit.Check(t, leader.Start())
	id := process.Of(leader.Process.Pid)
	testkit.Check(t, leader.Wait())
	left := awaitProcess(t, job.WorkDir+"/sleeper")

	testkit.Check(t, id.Terminate(t.Context(), time.Hour))

	testkit.Equal(t, "it is alive", left.Alive(), false)
}
