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

	schedule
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
		schedule: schedule{updated: make(chan struct{})},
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

	// The disk that a rebuild has replaced may have sent a result just before, and can no longer take it back.
	for _, e := range m.entries {
		if e.isInherited && e.kind != other && e.Sent.IsZero() && e.hasOldQueue() {
			e.Sent = m.Machine.Now()
			e.QueuedFor = briefQueueTime
		}
	}
}
