package results

import (
	"context"
	"fmt"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// longIntervals is how many polling intervals a run or a hold may last before the console is told of it.
const longIntervals = 20

const reasonCloudInit = "it is held until cloud-init has finished"

// A reading is what the machine last answered to one question, which takes too long to ask under the mutex.
type reading[T any] struct {
	value T
	at    time.Time
	busy  bool
}

// machineState is what is known of the rest of the guest.
type machineState struct {
	stopping  reading[string]
	cloudInit reading[CloudInit]
	// hasGivenUp says that the log has been told that the wait for cloud-init is over.
	hasGivenUp bool
}

// refresh asks again in the background if r is older than maxAge, and reports whether it is not.
func refresh[T any](m *Manager, r *reading[T], maxAge time.Duration, ask func(context.Context) T) (isFresh bool) {
	if expiry := r.at.Add(maxAge); time.Now().Before(expiry) {
		return true
	}

	if !r.busy {
		r.busy = true
		m.inBackground(func() func() {
			value := ask(m.ctx)

			return func() { *r = reading[T]{value: value, at: time.Now()} }
		})
	}

	return false
}

// lookAtMachine asks both questions now. The caller holds the mutex, which it gives up meanwhile.
func (m *Manager) lookAtMachine(ctx context.Context) {
	machine := m.Machine
	m.mu.Unlock()

	// cloud-init comes first, since its last act may be to start a shutdown.
	cloudInit := machine.CloudInit(ctx)
	stopping := machine.Stopping(ctx)

	m.mu.Lock()
	m.machine.cloudInit.value, m.machine.cloudInit.at = cloudInit, time.Now()
	m.machine.stopping.value, m.machine.stopping.at = stopping, time.Now()
}

// staysUp reports whether the system has just said that it is not stopping. If not, update is called again.
func (m *Manager) staysUp() bool {
	stopping := &m.machine.stopping
	if stopping.value == "" {
		return refresh(m, stopping, watchInterval, m.Machine.Stopping) && stopping.value == ""
	}

	if refresh(m, stopping, m.Interval, m.Machine.Stopping) {
		m.wakeAt(stopping.at.Add(m.Interval))
	}

	return false
}

// holdForStop says why nothing may start for s, which may be nil, or returns "". What starts would be cut short.
func (m *Manager) holdForStop(s *session) string {
	switch {
	case m.isStopping || s != nil && s.hasLostAgent(m.Machine):
		return "the agent has been told to stop"
	case m.machine.stopping.value != "":
		m.staysUp()
	}

	return m.machine.stopping.value
}

// holdForCloudInit lets cloud-init install packages, hooks and users before e needs them. Only the service holds
// everything, since cloud-init may be what waits for any other caller.
func (m *Manager) holdForCloudInit(e *entry, isUnderService bool) string {
	cloudInit := m.machine.cloudInit.value
	m.tellOfCloudInit(cloudInit)

	holdsAll := isUnderService && !cloudInit.Waiting
	if !cloudInit.Running || !holdsAll && !e.lacksHook {
		return ""
	}

	now := m.Machine.Now()
	if !isSameBoot(m.ledger.HeldSince, now) {
		m.ledger.HeldSince = now
		m.isLedgerUnsaved = true
	}

	held := now.Sub(m.ledger.HeldSince)
	if held >= m.CloudInitWait {
		if m.CloudInitWait > 0 && !m.machine.hasGivenUp {
			m.Log.Warn(fmt.Sprintf("cloud-init is still running after %s, so deployment %s waits no longer",
				m.CloudInitWait, e.d.Name))
		}
		m.machine.hasGivenUp = true

		return ""
	}

	if held >= min(longIntervals*m.Interval, m.CloudInitWait/6) {
		m.Tell(cloudInitNotice("deployment "+e.d.Name+" is held", problem.New(problem.DeploymentHeld,
			"cloud-init has been running for %s", held.Round(time.Second)).
			WithFix("see what it is doing with `cloud-init status --long`; deployments wait for at most %s",
				m.CloudInitWait)))
	}

	if holdsAll {
		return reasonCloudInit
	}

	return fmt.Sprintf("there is no hook for the group %.100q yet, and cloud-init may still install one", e.d.Group)
}

func (m *Manager) tellOfCloudInit(cloudInit CloudInit) {
	const fix = "read /var/log/cloud-init-output.log; deployments run all the same, and may lack what it was to set up"

	var headline string
	var fault error
	switch {
	case cloudInit.Died:
		headline = "cloud-init has died"
		fault = problem.New(problem.CloudInitDied, "systemd says that it has ended, and it left no result").WithFix(fix)
	case cloudInit.Errors > 0:
		headline = "cloud-init has failed"
		fault = problem.New(problem.CloudInitFailed, "its result has errors (%d)", cloudInit.Errors).WithFix(fix)
	default:
		return
	}

	logging.WarnOnce(m.Log, headline+": "+problem.Describe(fault))
	m.Tell(cloudInitNotice(headline, fault))
}

func cloudInitNotice(headline string, fault error) logging.Notice {
	return logging.Notice{Kind: "deployment", Name: "cloud-init", Headline: headline, Err: fault}
}
