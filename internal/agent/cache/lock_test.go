package cache

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// waits reports whether lock is still waiting after a minute, of virtual time.
func waits(t *testing.T, lock func(context.Context) (func(), error)) bool {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	unlock, err := lock(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		testkit.Lacks(t, err.Error(), "the cache cannot be used")
		return true
	}
	testkit.Check(t, err)
	unlock()

	return false
}

func TestWhichLocksExcludeEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		lockService := func(ctx context.Context) (func(), error) { return f.LockService(ctx, func() {}) }
		locks := map[string]func(context.Context) (func(), error){
			"service": lockService,
			"apply":   f.Lock,
			"state":   f.LockState,
		}

		for held, hold := range locks {
			unlock, err := hold(t.Context())
			testkit.Check(t, err)

			for wanted, lock := range locks {
				// Sweeping must not take away a temporary file that is being written.
				want := wanted == held || wanted == "apply" && held == "state"
				testkit.Equal(t, wanted+" waits for "+held, waits(t, lock), want)
			}
			unlock()
		}
		testkit.Contains(t, f.logged.String(), "waiting for another agent")
	})
}

func TestTheLockWaitsForACommandThatWasLeftRunning(t *testing.T) {
	cmd := exec.Command("cat")
	input, err := cmd.StdinPipe()
	testkit.Check(t, err)
	testkit.Check(t, cmd.Start())
	defer input.Close()

	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		testkit.Check(t, f.CommandStarted(process.Of(cmd.Process.Pid)))
		f.write("cache/.state/handover.json", "what a released version left")
		f.write("cache/.a.json1234567890", "")
		f.write("cache/.state/.pending.json1234567890", "")

		testkit.Equal(t, "running", f.CommandRunning(), true)
		testkit.Equal(t, "waits", waits(t, f.Lock), true)
		testkit.Contains(t, f.files("cache/.state"), "handover.json")
		testkit.Contains(t, f.logged.String(), "an earlier agent left running")

		input.Close()
		testkit.Check(t, cmd.Wait())
		testkit.Equal(t, "running", f.CommandRunning(), false)
		testkit.Equal(t, "waits", waits(t, f.Lock), false)
		testkit.Equal(t, "what is left", f.files("cache")+f.files("cache/.state"), "apply.lock state.lock")
	})
}

func TestTheCommandCannotWaitForItself(t *testing.T) {
	f := newFixture(t)
	testkit.Check(t, f.CommandStarted(process.Of(os.Getppid())))

	_, err := f.Lock(t.Context())

	testkit.Equal(t, "error", err, errNested)
}

func TestALockThatCannotBeTakenIsAnError(t *testing.T) {
	for _, name := range []string{applyLock, stateLock, commandFile} {
		f := newFixture(t)
		f.block("cache/.state/" + name)

		_, err := f.Lock(t.Context())
		testkit.Problem(t, err, problem.CacheUnusable, name)
	}

	c := Cache{Dir: testkit.Write(t, t.TempDir()+"/file", "")}
	testkit.Problem(t, c.Save(t.Context(), source.Spec{Name: "s"}, nil), problem.CacheUnusable)
	testkit.Problem(t, c.SaveSettings(t.Context(), Settings{}), problem.CacheUnusable)
}
