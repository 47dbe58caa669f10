package results

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// watchInterval is how often a run's processes, and a hold that may end at any time, are looked at.
const watchInterval = time.Second

// A Manager keeps Heat's newest list, the records and the unsent results in memory, writes them through to disk, and
// delivers the results. It is safe for concurrent use.
//
// Every change ends in update, which does what is next for each deployment. Whatever takes time runs in the
// background without the mutex, and calls update again.
type Manager struct {
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu sync.Mutex
	store
	// hosting is nil unless we have the lock on the markers. isOpen says that the store has been read.
	hosting *hosting
	isOpen  bool
	// isActive is false in a host that only has notify's result to deliver, and soon exits.
	isActive bool
	// isStopping says that the host has been told to stop.
	isStopping bool

	// list is the one that the host polls.
	list     List
	sessions map[process.ID]*session
	// notifiedOnly are the deployments that notify has brought, and that had no entry.
	notifiedOnly []deployment.Deployment
	outbox
	command commandRun
	machine machineState

	folderStamp     stamp.Stamp
	isLedgerUnsaved bool
	isBackupStale   bool
	backupSaved     time.Time
	// saveAt is when writes that have failed are tried again.
	saveAt time.Time

	// again says that a step has changed the situation. alarm calls update at wake.
	again bool
	wake  time.Time
	alarm *time.Timer
	// updated is closed by the next update.
	updated chan struct{}
	// waiting is what the last update found to be unfinished.
	waiting waiting
}

// NewManager returns a Manager. It takes the lock on the markers once it has a list, and
// does nothing while another process has that lock. The caller must call Stop.
func NewManager(opts Options) *Manager {
	m := &Manager{
		store:    store{Options: opts},
		isActive: opts.Agent != nil,
		sessions: map[process.ID]*session{},
		updated:  make(chan struct{}),
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.alarm = time.AfterFunc(time.Hour, func() { m.change(func() {}) })
	m.alarm.Stop()

	return m
}

// Configure replaces the options, but for the folder of markers.
func (m *Manager) Configure(opts Options) {
	m.change(func() {
		isRegrouped := fmt.Sprint(opts.IgnoreGroups) != fmt.Sprint(m.IgnoreGroups)
		opts.Dir = m.Dir
		m.Options = opts
		if !m.isOpen {
			return
		}

		m.checkCommand()
		if !isRegrouped {
			return
		}

		for _, e := range m.entries {
			e.kind = m.newEntry(e.d).kind
		}
		m.relistAll()
	})
}

// checkCommand forgets what is known of the agent's command if that is another now.
func (m *Manager) checkCommand() {
	if m.Agent == nil {
		return
	}

	hash := fmt.Sprintf("%.8x", sha256.Sum256([]byte(m.Agent.Command)))
	if hash == m.ledger.Command {
		return
	}

	m.ledger.Command = hash
	m.ledger.Phases = nil
	m.isLedgerUnsaved = true
	m.adoptPhases()
	for _, e := range m.entries {
		e.offered = false
	}
}

// Stop starts nothing more, ends what is under way, and gives up the lock. What is undelivered stays on disk.
func (m *Manager) Stop() {
	m.change(func() { m.isStopping = true })
	m.noteShutdown()

	m.cancel()
	m.mu.Lock()
	m.alarm.Stop()
	server := m.hosting
	m.mu.Unlock()

	server.stopServing()
	m.tasks.Wait()

	m.mu.Lock()
	defer m.mu.Unlock()

	if m.hosting != nil {
		m.saveAt = time.Time{}
		m.saveAll()
		m.saveBackup()
	}
	m.hosting.release()
	m.hosting = nil
	m.isOpen = false
}

// change makes a change under the mutex, and then does what is next.
func (m *Manager) change(apply func()) {
	m.mu.Lock()
	defer m.mu.Unlock()

	apply()
	m.update()
}

// inBackground runs work without the mutex, and then makes the change that it returns.
func (m *Manager) inBackground(work func() (apply func())) {
	m.tasks.Go(func() { m.change(work()) })
}

// await waits until isDone, which is called under the mutex. The caller holds the mutex.
func (m *Manager) await(ctx context.Context, isDone func() bool) error {
	for !isDone() {
		updated := m.updated
		m.mu.Unlock()

		var err error
		select {
		case <-updated:
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-m.ctx.Done():
			err = errHostGone
		}

		m.mu.Lock()
		if err != nil {
			return err
		}
	}

	return nil
}

// wakeAt has update called again at t, or sooner.
func (m *Manager) wakeAt(t time.Time) {
	if m.wake.IsZero() || t.Before(m.wake) {
		m.wake = t
	}
}

func (m *Manager) wakeAfter(d time.Duration) {
	if d > 0 {
		m.wakeAt(time.Now().Add(d))
	}
}

// update does what is next for each deployment. The caller holds the mutex.
func (m *Manager) update() {
	if m.ctx.Err() != nil {
		return
	}

	for m.again = true; m.again; {
		m.again = false
		m.wake = time.Time{}
		if m.takeOver() {
			m.takeSteps()
			m.saveAll()
		}
	}

	m.alarm.Stop()
	if !m.wake.IsZero() {
		m.alarm.Reset(time.Until(m.wake))
	}

	close(m.updated)
	m.updated = make(chan struct{})
}

// takeOver reports whether the store is ours to work on. An agent keeps trying to become the host.
func (m *Manager) takeOver() bool {
	if m.isOpen || m.Agent == nil || m.isStopping {
		return m.isOpen
	}

	// A guest that nothing deploys to gets no folder for markers.
	if (m.list.Document == "" || m.Agent.Command == "") && !m.HasFolder() {
		return false
	}

	if m.host() != nil {
		m.wakeAfter(min(watchInterval, m.Interval))
	}

	return m.isOpen
}

// host takes the lock, and reads the store.
func (m *Manager) host() error {
	if err := m.lock(); err != nil {
		return err
	}

	// Without a socket the command could not reach the agent, and must be free to be its own host.
	err := m.open()
	if err == nil && m.Agent != nil {
		err = m.unusable(m.hosting.listenErr)
	}
	if err != nil {
		m.hosting.release()
		m.hosting = nil

		return err
	}

	m.start()

	return nil
}

// start begins to work on a store that has been opened.
func (m *Manager) start() {
	m.isOpen = true
	m.checkCommand()
	m.relistAll()
	m.findRuns()
}

// relistAll ranks the host's list together with those that callers have brought.
func (m *Manager) relistAll() {
	others := slices.Clone(m.notifiedOnly)
	for _, s := range m.sessions {
		others = append(others, s.ownList.Deployments...)
	}

	if m.relist(m.list.Deployments, others...) {
		m.isLedgerUnsaved = true
	}
	m.isBackupStale = true
}

func (m *Manager) takeSteps() {
	m.watchProcesses()

	now := m.situation(m.isAttended())
	now.listIsHeats, now.listLags = m.list.FromHeat(), m.list.lags()
	m.startBatch()
	m.waiting = waiting{before: m.waiting.reason}

	// Signals come first, so that a reboot waits for them.
	for _, e := range m.entries {
		if !e.isSignalIdle() && (m.isActive || e.attempts.isUrgent) && !e.awaitsRerun {
			m.takeStep(now, e, 1, now.nextSignal(e))
		}
	}
	m.endBatch()

	for _, e := range m.entries {
		if m.isActive && !e.isRunOver() {
			m.takeStep(now, e, 0, now.nextRun(e))
		}
	}

	if !m.again {
		m.tellAgent(now)
	}
}

// takeStep takes the next step of e's run, whose aspect is 0, or of its signal.
func (m *Manager) takeStep(now *situation, e *entry, aspect int, next step) {
	m.wakeAfter(next.after)
	m.name(now, e, aspect, next)
	m.noteWaiting(now, e, next)

	switch next.action {
	case doNothing:
	case doStart:
		m.noteStartable(e)
	case doSend:
		m.sendIfConfirmed(now, e)
	case doDiscard:
		m.discard(e)
	case doWithdraw:
		m.withdraw(e)
	default:
		m.supervise(now, e, next.action)
	}
}

// watchProcesses notices runs and callers that have been killed, and a folder that a script has deleted.
func (m *Manager) watchProcesses() {
	for id, s := range m.sessions {
		m.wakeAfter(watchInterval)
		if !m.Machine.Alive(id) {
			m.endSession(s, Ending{Failure: s.Name + " ended before it had finished"})
		}
	}

	for _, e := range m.entries {
		if e.State == Running {
			m.wakeAfter(watchInterval)
			m.checkProcesses(e)
			_ = m.lock() // each write reports the folder
		}
	}
}
