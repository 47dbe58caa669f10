package results

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// headStart is how long the next deployment waits for the last one's signal. It may be one that cuts the network.
const headStart = 2 * time.Second

// A Start asks whether a deployment may run now.
type Start struct {
	ID string
	// LacksHook says that it can only fail, for want of something that may yet be installed.
	LacksHook bool
	// Wrapped says that an installed hook runs it.
	Wrapped bool
	// Again asks for a deployment that has run before.
	Again bool
}

// A Grant answers a Start.
type Grant struct {
	// Refusal, if not "", says why the deployment is not to run now.
	Refusal string
	// Reboots counts those that it has asked for so far.
	Reboots int
}

// A Progress is news of a run. Only its ID is always set.
type Progress struct {
	ID string
	// Script is a process that the hook has started, which must end after Timeout if that is not 0.
	Script  process.ID
	Timeout time.Duration
	// Claim is a file that the hook is about to write. It is removed when the config is gone.
	Claim string
	// Stopped says that the caller has been told to stop.
	Stopped bool
}

// A Result is a deployment's result as it is handed over.
type Result struct {
	ID string
	// JSON has been through deployment.ForHeat.
	JSON string
	// Reason, if not "", says why the deployment gave no result of its own. It holds no output.
	Reason string
	// AsksReboot says that the run has ended with its reboot_code.
	AsksReboot bool
}

// begin starts a run, if now is the time. No run starts until its marker is on disk.
func (m *Manager) begin(ctx context.Context, r request[Start]) (Grant, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.updateSoon()

	s, err := m.sessionOf(r.From)
	if err != nil {
		return Grant{}, err
	}
	if err := m.awaitTurn(ctx, s, r.Arg); err != nil {
		return Grant{}, err
	}

	e := m.byID[r.Arg.ID]
	if e == nil {
		return Grant{Refusal: errorFor(deployment.Withdrawn).Error()}, nil
	}
	e.awaitsRerun = false

	if e.State == Running && e.Deploy == s.Process {
		return Grant{Reboots: e.Reboots}, nil // our answer was lost with another host
	}
	if refusal := m.refusal(s, e, r.Arg); refusal != "" {
		return Grant{Refusal: refusal}, nil
	}

	if err := m.mark(s, e, r.Arg); err != nil {
		m.tell(e, "run", "is held", err)

		return Grant{}, err
	}

	return Grant{Reboots: e.Reboots}, nil
}

// awaitTurn waits for all that a start should follow, and then looks at the machine.
func (m *Manager) awaitTurn(ctx context.Context, s *session, start Start) error {
	// A result that waits for the next batch gets no head start.
	if !s.isSlow && !m.isSpacing {
		limited, cancel := context.WithTimeout(ctx, headStart)
		defer cancel()

		s.isSlow = m.await(limited, func() bool { return !m.waiting.hasFirstAttempts || m.isSpacing }) != nil
	}

	isAnothers := func(e *entry) bool { return e.State == Running && !e.isOrphan && e.Deploy != s.Process }
	isFree := func() bool { return !slices.ContainsFunc(m.entries, isAnothers) }

	// Each of these steps gives up the mutex, so another caller may have begun by the end.
	for {
		if err := m.confirmStart(ctx, start); err != nil {
			return err
		}
		m.lookAtMachine(ctx)
		if isFree() {
			return context.Cause(ctx)
		}

		m.Log.Info("waiting for another deploy")
		if err := m.await(ctx, isFree); err != nil {
			return err
		}
	}
}

// rerunTimeout is how long a rerun waits for Heat before it goes by the list that we have.
const rerunTimeout = 30 * time.Second

// confirmStart polls for a rerun, and for a config that has come back after its successor: a stale list looks just
// like a rollback.
func (m *Manager) confirmStart(ctx context.Context, start Start) error {
	e := m.byID[start.ID]

	switch {
	case e == nil || !e.isPolled || e.isObsolete():

	case start.Again:
		limited, cancel := context.WithTimeout(ctx, rerunTimeout)
		defer cancel()

		if err := m.awaitPoll(limited); err != nil && ctx.Err() == nil {
			m.Log.Warn("going by the last list that the agent saw, since " + problem.Describe(err))
		}

	case m.ledger.Leaders.Outdate(*e.d):
		return m.awaitPoll(ctx)
	}

	return nil
}

// refusal says why e is not to run now, or returns "".
func (m *Manager) refusal(s *session, e *entry, start Start) string {
	if e.State == Pending && exists(e.files.marker()) {
		m.read(e)
	}
	if e.isObsolete() {
		m.logObsolete(e, "is not run")

		return errorFor(e.standing).Error()
	}

	// A rerun is judged as the pending deployment that it would be.
	asked := *e
	if start.Again && e.State != Running && e.State != Rebooting {
		asked.record = e.forRerun()
	}

	now := m.startSituation()
	if now.active == e && !start.Again {
		now.active = nil
	}

	next := now.nextRun(&asked)
	if next.action != doStart && next.code == "" {
		return "it has been dealt with"
	}

	e.lacksHook = start.LacksHook
	hold := m.holdForStop(s)
	if next.action != doStart {
		hold = now.explain(&asked, next).Error()
	} else if hold == "" {
		hold = m.holdForCloudInit(e, s.isUnderService)
	}

	e.held = hold
	e.offered = hold == ""
	if hold != "" && s.isUnderService {
		m.Log.Info(fmt.Sprintf("deployment %s is pending: %s", e.d.Name, hold))
	}

	return hold
}

// mark records that e is about to run.
func (m *Manager) mark(s *session, e *entry, start Start) error {
	if start.Again {
		if err := m.unmark(e); err != nil {
			return err
		}
	}

	// An earlier run's result must not pass for this one's.
	if err := durable.Remove(e.files.result()); err != nil {
		return m.unusable(err)
	}

	before := e.record
	e.record = m.newRecord(s, e)
	e.State = Running
	e.Deploy = s.Process
	e.Process = s.Process
	e.Wrapped = start.Wrapped
	e.run = supervision{}
	e.isOrphan = false
	m.isBackupStale = true

	err := m.lock()
	if err == nil {
		e.unsaved |= unsavedRecord | unsavedMarker
		err = m.unusable(m.write(e))
	}
	if err != nil {
		e.record = before
		e.unsaved = unsavedRecord
	}

	return err
}

func (m *Manager) newRecord(s *session, e *entry) record {
	r := e.forRerun()
	r.label = labelOf(*e.d)
	r.Started = m.Machine.Now()
	r.Document = m.list.Document
	if !e.isPolled {
		r.Document = s.ownList.Document
	}

	return r
}

// progress records news of a run.
func (m *Manager) progress(_ context.Context, r request[Progress]) (struct{}, error) {
	m.mu.Lock()
	defer m.mu.Unlock()

	news := r.Arg
	e := m.byID[news.ID]
	if e == nil || e.State != Running {
		return struct{}{}, nil
	}

	if news.Script != (process.ID{}) {
		e.Process = news.Script
		e.Timeout = news.Timeout
	}
	if news.Claim != "" && !slices.Contains(e.Claimed, news.Claim) {
		e.Claimed = append(slices.Clip(e.Claimed), news.Claim)
	}
	e.Orderly = e.Orderly || news.Stopped

	// A new file in the folder could fail a script that is removing the folder.
	if e.unsaved == 0 && m.updateRecord(e) {
		return struct{}{}, nil
	}

	return struct{}{}, m.save(e, unsavedRecord)
}

// awaitStop returns why a run must end, once it must.
func (m *Manager) awaitStop(ctx context.Context, id string) (reason string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()

	err = m.await(ctx, func() bool {
		if e := m.byID[id]; e != nil {
			reason = e.run.stopReason
		}

		return reason != ""
	})

	return reason, err
}

// finish takes the result of a run, or one that needed no run. It reports whether the machine is to reboot for it.
func (m *Manager) finish(_ context.Context, r request[Result]) (isRebooting bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.updateSoon()

	s, err := m.sessionOf(r.From)
	if err != nil {
		return false, err
	}

	result, err := jsondoc.Parse([]byte(r.Arg.JSON))
	if err != nil {
		return false, err
	}

	e := m.byID[r.Arg.ID]
	if e != nil && e.State == Running && !exists(e.files.marker()) {
		m.rescan()
	}

	switch {
	case e == nil:

	case e.State == Running && e.Deploy == s.Process && r.Arg.AsksReboot:
		m.askReboot(e, result)

	case e.State == Running && e.Deploy == s.Process:
		m.accept(e, result, r.Arg.Reason)

	case e.State != Pending || e.wasNotified || e.notified.IsSet():
		// The first result wins.

	case e.isObsolete():
		m.logObsolete(e, "is not signalled")

	case e.standing == deployment.Tied:
		e.offered = false

	default:
		e.record = m.newRecord(s, e)
		e.unsaved |= unsavedRecord | unsavedMarker
		m.accept(e, result, r.Arg.Reason)
	}

	if e != nil && e.hasResult() && !s.isUnderService {
		e.hurry(quickRetryTime)
	}

	return e != nil && e.State == Rebooting && !e.isObsolete(), nil
}

// accept makes result that of e's run. reason, if not "", says why the run gave none of its own.
func (m *Manager) accept(e *entry, result jsondoc.Value, reason string) {
	if e.State == Running || e.State == Pending {
		e.Ended = m.Machine.Now()
	}
	e.State = Unsent
	e.result = result
	m.isBackupStale = true
	m.again = true

	// The verdict is that of the result which Heat gets.
	if !e.wasNotified && !e.notified.IsSet() {
		e.setVerdict(*e.d, result)
		e.attempts = attempts{readySince: time.Now(), busy: e.attempts.busy}
	}

	if failure := deployment.FailureReason(*e.d, result); failure != "" {
		m.tellOfFailure(e, cmp.Or(reason, failure))
	}

	// The result's file says that the run has ended, so the record can wait for the delivery.
	_ = m.save(e, unsavedResult)
}
