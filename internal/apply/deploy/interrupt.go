package deploy

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// What can be done about a run that was cut short. The first three are the choices of on_interrupt.
const (
	failAtOnce    = "fail"
	runAgain      = "rerun"
	waitForSignal = "wait"
	// failAfterGrace waits for a time, and then fails.
	failAfterGrace = "grace"
)

var errStillRunning = errors.New("it is still running, although the deploy that started it is gone")

// overseeOrphan holds a run that has outlived its deploy to its timeout.
func (s *session) overseeOrphan(d deployment.Deployment, r record) error {
	if r.Timeout == 0 || s.Now().Sub(r.Started) < r.Timeout {
		return errStillRunning
	}

	hook.EndGroup(r.Process.PID)
	stdout, stderr := s.logsOf(d).Read()
	s.finish(d, s.resultOf(d, deployment.TimedOut(r.Timeout, stdout, stderr)), delayed)

	return nil
}

// resume deals with a run that was cut short, and reports whether to start it again.
func (s *session) resume(d deployment.Deployment, r record) (start bool, err error) {
	if err := s.judge.check(d); err != nil {
		return false, s.unlessObsolete(d, "was cut short and is let be", err)
	}

	choice, valid := s.onInterrupt(d, r)
	if !valid {
		s.Log.Warn(fmt.Sprintf("deployment %s: on_interrupt is not fail, rerun or wait, and is ignored", d.Name))
	}

	how := howCutShort(r)
	switch choice {
	case runAgain:
		s.Log.Warn(fmt.Sprintf("deployment %s %s, and is run again", d.Name, how))
		err := durable.Remove(s.store.files(d.ID).marker())
		s.store.forget(d.ID)

		return err == nil, unusable(s.Dir, err)

	case waitForSignal:
		s.Log.Warn(fmt.Sprintf("deployment %s %s; nothing is sent, ", d.Name, how) +
			"so the stack waits until the deployment signals for itself")
		s.tell(d, "is abandoned", problem.New(problem.DeploymentAbandoned,
			"it %s, and the stack waits until it signals for itself", how).WithFix(abandonedFix))

		return false, s.store.update(d.ID, func(r *record) {
			r.State = Abandoned
			r.Noticed = s.Now()
		})

	case failAfterGrace:
		if err := s.awaitOwnSignal(d, r); err != nil {
			return false, err
		}
		how += fmt.Sprintf(", and did not signal for itself within %s", s.InterruptGrace)
	}

	failure := deployment.Fail(deployment.StatusFailed,
		"it %s: interrupted before it gave a result; its output so far is in %s",
		how, s.store.files(d.ID).log("*"))
	s.finish(d, s.resultOf(d, failure), delayed)

	return false, nil
}

// onInterrupt returns what to do about d, and whether its option of that name, if any, is valid.
func (s Settings) onInterrupt(d deployment.Deployment, r record) (choice string, valid bool) {
	option := d.Value.Get("options", "on_interrupt").Text()
	if option == failAtOnce || option == runAgain || option == waitForSignal {
		return option, true
	}

	valid = option == ""
	switch {
	case s.OnInterrupt != "":
		return s.OnInterrupt, valid
	case !r.Process.Rebooted():
		return failAtOnce, valid
	case wasPowerCut(r):
		return failAfterGrace, valid
	}

	// Scripts reboot on purpose, and signal afterwards.
	return waitForSignal, valid
}

// wasPowerCut reports whether the machine stopped with no warning. The first release did not record
// whether it had one.
func wasPowerCut(r record) bool { return r.Process.Rebooted() && !r.Orderly && !r.Started.IsZero() }

func howCutShort(r record) string {
	switch {
	case wasPowerCut(r):
		return "was cut short by a power cut, a crash or a forced reboot"
	case r.Process.Rebooted():
		return "was cut short by a reboot"
	}

	return "was cut short"
}

// awaitOwnSignal returns nil once a script that may have called `reboot -f` has had its time.
func (s *session) awaitOwnSignal(d deployment.Deployment, r record) error {
	if !signal.TargetOf(d).Wanted() {
		return nil
	}

	// Each boot gives it the whole time, since it may reboot more than once.
	if now := s.Now(); !isSameBoot(r.Noticed, now) {
		s.Log.Warn(fmt.Sprintf("deployment %s %s; it has %s to signal for itself",
			d.Name, howCutShort(r), s.InterruptGrace))
		s.tell(d, "is interrupted", s.interruptedProblem(d, r))
		r.Noticed = now
		if err := s.store.update(d.ID, func(kept *record) { kept.Noticed = now }); err != nil {
			return err
		}
	}

	left := s.InterruptGrace - s.Now().Sub(r.Noticed)
	if left <= 0 {
		return nil
	}

	return &wait{
		reason: fmt.Sprintf("it %s, and has %s left to signal for itself", howCutShort(r), left.Round(time.Second)),
		within: left,
		until:  []string{s.store.files(d.ID).notified()},
	}
}

// resend hands the courier a result that an earlier deploy did not deliver.
func (s *session) resend(d deployment.Deployment, r record) error {
	if r.State == Refused && !signal.TargetOf(d).Wanted() {
		return nil
	}

	result, err := cache.ReadDocument(s.store.files(d.ID).result())
	if _, unreadable := errors.AsType[*os.PathError](err); unreadable && !errors.Is(err, os.ErrNotExist) {
		return unusable(s.Dir, err)
	}
	if err != nil {
		result = s.resultOf(d, deployment.Fail(deployment.StatusFailed, "it ran, but its result was lost: %v", err))
	}

	s.store.rememberResult(d.ID, result)
	s.courier.deliver(d, result, delayed)

	return nil
}
