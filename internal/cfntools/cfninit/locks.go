package cfninit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
)

// errLocked is in the chain of the error of a package manager whose lock stayed taken.
var errLocked = errors.New("another program holds the package manager's lock")

// reportsLock reports whether a package manager's output says that one of its locks is taken. The managers' own
// options to wait cover only some of their locks, or have no limit.
func reportsLock(output string) bool {
	for line := range strings.Lines(output) {
		says := func(words string) bool { return strings.Contains(line, words) }

		if says("transaction lock") && !says("Permission denied") && !says("Read-only") { // rpm, and dnf 5
			return true
		}
		if slices.ContainsFunc([]string{
			"Could not get lock",          // apt: dpkg's two locks, the lists and the archives
			"locked by another process",   // dpkg and debconf
			"holding the yum lock",        // yum
			"already locked by",           // dnf: the metadata, the downloads and the database
			"System management is locked", // zypper
		}, says) {
			return true
		}
	}

	return false
}

// inEnglish selects English messages, which are parsed, and leaves the locale that a package's scripts see.
func inEnglish(env process.Env) process.Env { return env.With("LANGUAGE", "C") }

// callManager runs a package manager, and again while another program holds one of its locks.
func (r *run) callManager(ctx context.Context, env process.Env, args ...string) error {
	policy := retry.Policy{Retries: math.MaxInt32, MaxWait: 5 * time.Second}

	for attempt := 0; ; attempt++ {
		began := time.Now()
		result, err := Program{Args: args, Env: inEnglish(env)}.Run(ctx)
		if err != nil {
			return err
		}

		err = result.Err(args[0], r.Secrets)
		if err == nil || !reportsLock(result.Output) {
			return err
		}

		left := r.LockTimeout - r.lockWait
		if left <= 0 {
			return problem.New(problem.CFNStepFailed, "%w after %s: %w", errLocked, r.LockTimeout, err).
				WithFix("end that program, or raise [cfntools] lock_timeout")
		}
		if attempt == 0 {
			r.Log.Info(fmt.Sprintf("wait up to %s for a lock: %s", left.Round(time.Second), err))
		}

		wait, _ := policy.Wait(attempt, 0)
		if !retry.Sleep(ctx, min(wait, left)) {
			return context.Cause(ctx)
		}
		r.lockWait += time.Since(began)
	}
}
