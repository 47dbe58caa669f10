package deploy

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// rebootPatience is how long a machine may stay up, with no sign of stopping, once it was told to reboot.
const rebootPatience = 15 * time.Minute

// errRebooting is in the chain of the error of a deployment that waits for the machine to reboot.
var errRebooting = errors.New("it runs again after the reboot that it has asked for")

// asksForReboot reports whether result has the status that d's reboot_code option names.
func (s *session) asksForReboot(d deployment.Deployment, result jsondoc.Value) bool {
	option := d.Value.Get("options", "reboot_code")
	if !option.IsSet() || option.Kind() == jsondoc.Null {
		return false
	}

	code, err := strconv.ParseUint(option.Text(), 10, 8)
	if err != nil || code == 0 {
		s.Log.Warn(fmt.Sprintf("deployment %s: reboot_code is not a number from 1 to 255, and is ignored", d.Name))

		return false
	}

	return deployment.StatusOf(result) == strconv.FormatUint(code, 10)
}

// rebootFor answers a run that has ended with its reboot_code. An error means that d is pending.
func (s *session) rebootFor(ctx context.Context, d deployment.Deployment, r record, result jsondoc.Value) error {
	now := s.Now()
	r.Status = deployment.StatusOf(result)

	switch {
	case r.Reboots >= s.MaxReboots:
		s.failReboot(d, r, "it has had %d reboots, which is the limit ([deploy] max_reboots)", r.Reboots)

		return nil

	case now.Boot == "":
		s.failReboot(d, r, "without /proc the agent could not tell that the machine has rebooted")

		return nil
	}

	err := s.store.update(d.ID, func(kept *record) {
		kept.State = Rebooting
		kept.Status = r.Status
		kept.Ended = now
		kept.Reboots++
		kept.keepOutput(deployment.ForHeat(result, d))
		r = *kept
	})
	if err != nil {
		s.failReboot(d, r, "that cannot be recorded, so it would not run again: %v", err)

		return nil
	}

	return s.awaitReboot(ctx, d, r)
}

// awaitReboot has the machine rebooted for d, unless that is under way. It returns nil if no reboot is
// to come, because d has failed or is obsolete.
func (s *session) awaitReboot(ctx context.Context, d deployment.Deployment, r record) error {
	if err := s.judge.check(d); err != nil {
		return s.unlessObsolete(d, "has asked for a reboot and gets none", err)
	}

	switch {
	// A reboot must not take the place of a power-off, and an agent that is told to stop starts nothing.
	case s.holdForStop(ctx) != nil || ctx.Err() != nil:
		return errRebooting

	case r.RebootOrdered.IsZero():
		return s.orderReboot(ctx, d, r)

	case s.isAwaitingReboot(r):
		return errRebooting
	}

	s.failReboot(d, r, "the machine is still up %s after [deploy] reboot_command", rebootPatience)

	return nil
}

func (s *session) orderReboot(ctx context.Context, d deployment.Deployment, r record) error {
	s.Log.Warn(fmt.Sprintf("deployment %s has exited with its reboot_code, so the machine is rebooted", d.Name),
		"reboot", r.Reboots, "limit", s.MaxReboots)
	s.tell(d, "reboots the machine", s.rebootingProblem(r))

	err := s.Reboot(ctx, s.Env)
	if err == nil {
		// If the shutdown ends us before this is written, it is not needed.
		_ = s.store.update(d.ID, func(kept *record) { kept.RebootOrdered = s.Now() })

		return errRebooting
	}

	// The very shutdown may have ended the command, a moment before it reaches us.
	if !retry.Sleep(ctx, watchInterval) || s.holdForStop(ctx) != nil {
		return errRebooting
	}

	s.failReboot(d, r, "[deploy] reboot_command failed: %v", err)

	return nil
}

// failReboot fails d with the status and the output of the run that asked for a reboot.
func (s *session) failReboot(d deployment.Deployment, r record, format string, args ...any) {
	status, _ := strconv.Atoi(r.Status) // it is the reboot_code
	failure := deployment.Fail(max(status, deployment.StatusFailed), "it asked for a reboot, but "+format, args...)
	failure.Stdout, failure.Stderr = s.logsOf(d).Read()

	s.finish(d, s.resultOf(d, failure), delayed)
}

// isAwaitingReboot reports whether a reboot has been ordered for r, and may yet come.
func (r *Runner) isAwaitingReboot(kept record) bool {
	now := r.Now()
	isOrdered := kept.State == Rebooting && isSameBoot(kept.RebootOrdered, now)

	return isOrdered && now.Sub(kept.RebootOrdered) < rebootPatience
}

// hasRebooted reports whether the reboot that kept has asked for is over.
func (r *Runner) hasRebooted(kept record) bool {
	return kept.State == Rebooting && !isSameBoot(kept.Ended, r.Now())
}

func (r *Runner) rebootingProblem(kept record) error {
	return problem.New(problem.DeploymentRebooting, "it has asked for reboot %d of at most %d",
		kept.Reboots, r.MaxReboots).
		WithFix("wait: it runs again after the reboot, before any other deployment")
}
