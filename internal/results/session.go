package results

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

const (
	// quickRetryTime is how long a passing fault is retried for a caller that no service will follow.
	quickRetryTime = time.Second
	// curePauses is how long a failure of the phases waits for a cure, in the agent's shortest pauses. That covers
	// the first three polls after a change. longestCure bounds it.
	curePauses  = 8
	longestCure = 10 * time.Second
)

// A Caller is one deploy, refresh or rerun.
type Caller struct {
	// Name is its subcommand.
	Name    string
	Process process.ID
	// Agent is the agent whose command has started it, or zero.
	Agent process.ID
	// IsAgentStopping says that the agent has given up the socket.
	IsAgentStopping bool

	// Path is the file of the list that it was given, and IDs are the deployments in that.
	Path string
	IDs  []string
	// Rerun is the deployment that it is about to run again, or "".
	Rerun string
}

// A session is a Caller at work.
type session struct {
	Caller
	// ownList is its list, if that is not the host's.
	ownList List
	// isUnderService says that the host is the service that started it, and will finish what it leaves.
	isUnderService bool
	// isRefresh says that it has told us of its phases.
	isRefresh bool

	// isClosing says that it only waits for its results to be delivered.
	isClosing bool
	// isSlow says that a signal has needed more than its head start.
	isSlow bool
}

func (s *session) hasLostAgent(machine Machine) bool {
	return s.IsAgentStopping || s.Agent != process.ID{} && !machine.Alive(s.Agent)
}

// A Welcome is what a Caller is told first.
type Welcome struct {
	Host         process.ID
	UnderService bool
	// Running is the id of the deployment that is running, or "", and Script is its process.
	Running string
	Script  process.ID
	// Refresh is a refresh that is at work, or zero.
	Refresh process.ID
}

// A Queue is what a Caller has to do. It holds ids, in the order to take them.
type Queue struct {
	// Hooked are to be run, and Data to be answered for once the phases have run.
	Hooked []string
	Data   []string
	// Held, if not "", says why the phases must not start.
	Held string
}

// An Ending is how a Caller's work ended. The zero Ending is well.
type Ending struct {
	// Failure, if not "", says why the command must run again after a pause.
	Failure string
	// Held, if not "", says why the phases have not run. The Manager asks for the command once they may.
	Held string
	// IsInner says that a script of another caller has started this one, which leaves the waiting to that caller.
	IsInner bool
}

// A request is an argument with the process that gives it.
type request[T any] struct {
	From process.ID
	Arg  T
}

func (m *Manager) sessionOf(id process.ID) (*session, error) {
	s := m.sessions[id]
	if s == nil {
		return nil, errHostGone
	}

	return s, nil
}

// openSession starts a session, or takes up one that began under another host.
func (m *Manager) openSession(ctx context.Context, caller Caller) (Welcome, error) {
	m.mu.Lock()
	defer m.mu.Unlock()

	// Its session would be ended at once, again and again.
	if !m.Machine.Alive(caller.Process) {
		return Welcome{}, problem.New(problem.MarkersUnusable,
			"the agent that keeps %s cannot see this process", m.Dir).
			WithFix("run %s in the agent's PID namespace", caller.Name)
	}

	self := m.Machine.Self()
	s := &session{Caller: caller, isUnderService: m.isService() && caller.Agent == self}
	if err := m.adoptList(ctx, s); err != nil {
		return Welcome{}, err
	}

	m.sessions[caller.Process] = s
	m.isActive = true
	m.isLedgerUnsaved = m.isLedgerUnsaved || !m.isUsed
	m.isUsed = true
	if len(s.ownList.Deployments) > 0 {
		m.relistAll()
	}
	m.rescan()

	for _, e := range m.entriesOf(s) {
		e.awaitsRerun = e.awaitsRerun || e.d.ID == s.Rerun && e.State != Running
		if e.hasResult() && !s.isUnderService && s.Rerun == "" {
			e.hurry(quickRetryTime)
		}
	}
	m.update()

	welcome := Welcome{Host: self, UnderService: s.isUnderService}
	for id, other := range m.sessions {
		if other.isRefresh {
			welcome.Refresh = id
		}
	}
	if i := slices.IndexFunc(m.entries, func(e *entry) bool { return e.State == Running }); i >= 0 {
		welcome.Running = m.entries[i].d.ID
		welcome.Script = m.entries[i].Process
	}

	return welcome, nil
}

// adoptList reads the caller's list, unless it is one that the host polls.
func (m *Manager) adoptList(ctx context.Context, s *session) error {
	isPolled := isSameFile(s.Path, m.list.Path) || m.Agent != nil && isSameFile(filepath.Dir(s.Path), m.Agent.CacheDir)
	if !isPolled && len(s.IDs) > 0 {
		var err error
		s.ownList, err = LoadList([]string{s.Path})

		return err
	}

	// A one-shot run beside the service may have seen a newer list. Begin holds what a failed poll leaves unknown.
	if slices.ContainsFunc(s.IDs, func(id string) bool { return !m.isListed[id] }) && !s.isUnderService {
		_ = m.awaitPoll(ctx)
	}

	return context.Cause(ctx)
}

func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)

	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// entriesOf returns the deployments that s was given, each once, unless they have left the list.
func (m *Manager) entriesOf(s *session) []*entry {
	var entries []*entry
	isSeen := map[string]bool{}
	for _, id := range s.IDs {
		if e := m.byID[id]; e != nil && !isSeen[id] {
			entries = append(entries, e)
		}
		isSeen[id] = true
	}

	return entries
}

// pending returns what a caller has to do. Its phases are nil unless it is refresh.
func (m *Manager) pending(ctx context.Context, r request[*Phases]) (Queue, error) {
	m.mu.Lock()
	defer m.mu.Unlock()

	s, err := m.sessionOf(r.From)
	if err != nil {
		return Queue{}, err
	}

	m.notePhases(s, r.Arg)
	m.lookAtMachine(ctx)
	m.rescan()
	m.update()

	// A script that has outlived its deploy may be about to be ended.
	err = m.await(ctx, func() bool {
		return !slices.ContainsFunc(m.entries, func(e *entry) bool {
			return e.State == Running && e.run.busy && e.run.stopReason == ""
		})
	})
	if err != nil {
		return Queue{}, err
	}

	now := m.situation(true)
	queue := Queue{Held: m.holdForStop(s)}
	if active := now.active; active != nil && active.State == Rebooting && !now.isToStart(active) {
		queue.Held = cmp.Or(queue.Held, "deployment "+active.d.Name+" waits for its reboot")
	}

	for _, e := range m.entriesOf(s) {
		m.warnIfUnreported(now, e)
		if !now.isToStart(e) {
			continue
		}

		e.offered = e.held == ""
		if !e.isObsolete() && queue.Held == "" && s.isUnderService && !e.lacksHook {
			queue.Held = m.holdForCloudInit(e, true)
		}

		switch {
		case e.kind == data:
			queue.Data = append(queue.Data, e.d.ID)
		case e.Reboots > 0:
			queue.Hooked = slices.Insert(queue.Hooked, 0, e.d.ID)
		default:
			queue.Hooked = append(queue.Hooked, e.d.ID)
		}
	}

	return queue, nil
}

// notePhases records what the command does with data. A deploy that refresh or a person runs says nothing of that.
func (m *Manager) notePhases(s *session, phases *Phases) {
	s.isRefresh = phases != nil
	for _, other := range m.sessions {
		if other != s && other.isRefresh {
			return
		}
	}

	if phases == nil {
		if m.ledger.Phases != nil && s.Agent == (process.ID{}) {
			return
		}
		phases = &Phases{ReportScript: m.Hooks.Phases().ReportScript}
	}

	if m.ledger.Phases == nil || *m.ledger.Phases != *phases {
		m.ledger.Phases = phases
		m.isLedgerUnsaved = true
		m.adoptPhases()
	}
}

// warnIfUnreported warns once of a deployment that nothing of ours will signal.
func (m *Manager) warnIfUnreported(now *situation, e *entry) {
	if e.kind != data || slices.Contains(m.ledger.Warned, e.d.ID) {
		return
	}

	next := now.nextRun(e)
	if next.code != problem.DeploymentUngrouped && next.code != problem.DeploymentUnapplied {
		return
	}

	m.Log.Warn(fmt.Sprintf("deployment %s: %s", e.d.Name, problem.Describe(now.explain(e, next))))
	m.tell(e, "run", "is not applied", now.explain(e, next))

	m.ledger.Warned = slices.DeleteFunc(m.ledger.Warned, func(id string) bool { return m.byID[id] == nil })
	m.ledger.Warned = append(m.ledger.Warned, e.d.ID)
	m.isLedgerUnsaved = true
}

// excuse says why a step that has failed should fail no deployment, or returns "".
func (m *Manager) excuse(ctx context.Context, r request[struct{}]) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()

	s, err := m.sessionOf(r.From)
	if err != nil {
		return "", err
	}

	// Heat adds the deployments of one update one by one, so the rest get a moment to arrive.
	hasNewWork := func() bool {
		isNew := func(d deployment.Deployment) bool { return !slices.Contains(s.IDs, d.ID) }

		return len(s.ownList.Deployments) == 0 && slices.ContainsFunc(m.list.Deployments, isNew)
	}
	if s.isUnderService {
		limited, cancel := context.WithTimeout(ctx, min(curePauses*m.MinPause, longestCure))
		defer cancel()

		_ = m.await(limited, hasNewWork) // a host that is stopping is an excuse of its own
	}
	if hasNewWork() {
		return "Heat has since listed more, which may be the cure", context.Cause(ctx)
	}

	// A shutdown is the likely cause, and the phases run again after it.
	m.lookAtMachine(ctx)

	return m.holdForStop(s), context.Cause(ctx)
}

// closeSession ends a session. Unless the service will finish them, it waits for the results to be tried, and says what
// is left of each deployment that is unfinished.
func (m *Manager) closeSession(ctx context.Context, r request[Ending]) (pending []string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()

	s, err := m.sessionOf(r.From)
	if err != nil {
		return nil, err
	}

	if !s.isUnderService && !r.Arg.IsInner {
		s.isClosing = true
		m.update()

		err = m.await(ctx, func() bool { return !m.waiting.isBusy || m.hasWorker() && !m.isHurried(s) })
		pending = m.unfinished(s)
	}

	m.command.isListNew = true
	m.pruneIfNeeded()
	m.endSession(s, r.Arg)
	m.update()

	return pending, err
}

// isHurried reports whether a result of s is still being tried. s waits for no other caller's.
func (m *Manager) isHurried(s *session) bool {
	return slices.ContainsFunc(m.entriesOf(s), func(e *entry) bool { return e.attempts.isUrgent && e.isAwaited() })
}

// unfinished returns one line for each of s's deployments that must be looked at again.
func (m *Manager) unfinished(s *session) []string {
	var lines []string

	now := m.situation(false)
	for _, e := range m.entriesOf(s) {
		if reason := now.unfinishedReason(e); reason != "" && !e.isObsolete() {
			lines = append(lines, fmt.Sprintf("deployment %s is pending: %s", e.d.Name, reason))
		}
	}

	return lines
}

func (m *Manager) endSession(s *session, ending Ending) {
	delete(m.sessions, s.Process)

	if s.Agent == m.Machine.Self() {
		m.command.ending.Failure = cmp.Or(m.command.ending.Failure, ending.Failure)
		m.command.ending.Held = cmp.Or(m.command.ending.Held, ending.Held)
		m.command.owesPhases = m.command.owesPhases || ending.Held != ""
	}

	// What a caller was kept from is offered again. After a failure of the command, the agent does the retrying.
	isKeptFromAll := ending.Held != "" || ending.Failure != "" && s.Agent == process.ID{}
	for _, e := range m.entriesOf(s) {
		e.offered = e.offered && !isKeptFromAll
		e.awaitsRerun = e.awaitsRerun && e.d.ID != s.Rerun
	}

	if len(s.ownList.Deployments) > 0 {
		m.relistAll()
	}
}
