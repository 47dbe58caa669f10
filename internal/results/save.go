package results

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

const (
	// blockSize is what a small file has room for without taking more of the disk.
	blockSize = 4096
	// removalTime lets an `rm -r` of the whole folder finish, so that it is not taken for that of one marker.
	removalTime = 250 * time.Millisecond
	// backupInterval is how far the backup may lag behind the markers.
	backupInterval = time.Second
)

// save writes the parts of e that have changed. What cannot be written is tried again later, and changes no result.
func (m *Manager) save(e *entry, parts int) error {
	e.unsaved |= parts
	err := m.lock()
	if err == nil {
		err = m.unusable(m.write(e))
	}
	if err == nil {
		return nil
	}

	if m.saveAt.IsZero() {
		m.Log.Warn(fmt.Sprintf("deployment %s: %s", e.d.Name, problem.Describe(err)))
		m.saveAt = time.Now().Add(m.Interval)
	}
	if m.hosting != nil {
		m.overwrite(e)
	}

	return err
}

func (m *Manager) write(e *entry) error {
	if e.unsaved&unsavedResult != 0 && e.result.IsSet() {
		if err := m.Machine.Write(e.files.result(), e.result.WriteIndented); err != nil {
			return err
		}
	}
	e.unsaved &^= unsavedResult
	if e.State == Signalled {
		e.dropResult()
	}

	// Once Heat has the result, a power cut can lose nothing by damaging the record.
	if e.unsaved&unsavedRecord != 0 && e.State == Signalled && m.updateRecord(e) {
		e.unsaved &^= unsavedRecord
	}

	if e.unsaved&unsavedRecord != 0 && e.hasRecord() {
		if err := m.Machine.Write(e.files.record(), durable.Bytes(e.encode())); err != nil {
			return err
		}
	}
	e.unsaved &^= unsavedRecord

	if e.unsaved&unsavedMarker != 0 && e.State != Pending && !e.isCompleted && m.isUsed {
		if err := m.Machine.Write(e.files.marker(), deployment.WithStringInputs(e.d.Value).WriteIndented); err != nil {
			return err
		}
		m.forgetInLedger(e)
	}
	e.unsaved &^= unsavedMarker

	if e.unsaved&unsavedNotified != 0 && (e.wasNotified || e.notified.IsSet()) {
		if err := m.Machine.Write(e.files.notified(), durable.Bytes(e.encodeNotified())); err != nil {
			return err
		}
	}
	e.unsaved = 0

	return nil
}

// updateRecord writes e's record into the block that it already has, which costs far less than a new file. It reports
// whether that worked.
func (m *Manager) updateRecord(e *entry) bool {
	encoded := e.encode()

	return len(encoded) <= blockSize && m.Machine.Overwrite(e.files.record(), encoded) == nil
}

// forgetInLedger leaves it to e's marker to say that it has run.
func (m *Manager) forgetInLedger(e *entry) {
	if slices.Contains(m.ledger.Ran, e.d.ID) {
		m.ledger.forget(e.d.ID)
		m.isLedgerUnsaved = true
	}
}

// overwrite puts e's state into the record that it already has on a full disk, so that after a restart its run does
// not pass for one that was cut short. The result goes there too, with its logs cut, if its outputs fit.
func (m *Manager) overwrite(e *entry) {
	if e.wasNotified {
		_ = m.Machine.Overwrite(e.files.notified(), nil) // the record says so too
	}
	if !e.hasRecord() {
		return
	}

	r := e.record
	r.Settled = r.Settled || e.wasNotified
	r.Earlier = ""

	// JSON in a JSON string takes up to twice the room.
	if result := e.outgoing(); result.IsSet() && e.unsaved&(unsavedResult|unsavedNotified) != 0 {
		small := deployment.Fit(result, *e.d, (blockSize-len(r.encode()))/2)
		if deployment.HasFailed(*e.d, small) == deployment.HasFailed(*e.d, result) {
			r.Result = small.Compact()
		}
	}

	_ = m.Machine.Overwrite(e.files.record(), r.encode()) // save has reported the disk
}

// saveAll writes what earlier writes could not, and the ledger.
func (m *Manager) saveAll() {
	if time.Now().Before(m.saveAt) {
		m.wakeAt(m.saveAt)

		return
	}

	var failure error
	for _, e := range m.entries {
		if e.unsaved != 0 {
			failure = cmp.Or(failure, m.save(e, 0))
		}
	}
	if (m.isLedgerUnsaved || m.wasLost) && m.isUsed {
		failure = cmp.Or(failure, m.saveLedger())
	}

	m.saveAt = time.Time{}
	if failure != nil {
		m.saveAt = time.Now().Add(m.Interval)
		m.wakeAt(m.saveAt)
	}
}

func (m *Manager) saveLedger() error {
	err := m.lock()
	if err == nil {
		err = m.unusable(m.Machine.Write(ledgerPath(m.Dir), durable.Bytes(m.ledger.encode())))
	}
	m.isLedgerUnsaved = err != nil
	m.wasLost = m.wasLost && err != nil

	return err
}

// updateBackup saves the backup, but during a burst of work only once in backupInterval, since it lists every id.
func (m *Manager) updateBackup() {
	due := m.backupSaved.Add(backupInterval)

	switch isAtRest := !m.waiting.isBusy && len(m.sessions) == 0; {
	case isAtRest || !time.Now().Before(due):
		m.saveBackup()
	case m.isBackupStale:
		m.wakeAt(due)
	}
}

// saveBackup lists the deployments that have run in a file outside the folder of markers.
func (m *Manager) saveBackup() {
	if !m.isUsed || !m.isBackupStale {
		return
	}
	m.isBackupStale = false
	m.backupSaved = time.Now()

	backup := ledger{BackupOf: m.Dir, Phases: m.ledger.Phases, Command: m.ledger.Command}
	backup.Running = map[string]record{}
	for _, e := range m.entries {
		if e.State == Pending || e.isCompleted {
			continue
		}

		backup.Ran = append(backup.Ran, e.d.ID)
		if !e.isAnswered() {
			backup.Unanswered = append(backup.Unanswered, e.d.ID)
		}
		if e.State == Running {
			run := e.record
			run.Earlier = "" // a script's output stays in the folder of markers
			backup.Running[e.d.ID] = run
		}
	}

	// It matters only if the folder is lost as well, so it is worth neither a sync nor a warning.
	if encoded := backup.encode(); !durable.Holds(m.Backup, encoded) {
		_ = durable.WriteVolatile(m.Backup, encoded, fileMode)
	}
}

// hasFolderChanged reports cheaply whether rescan may find something, now that the folder has been left alone.
func (m *Manager) hasFolderChanged() bool {
	return !m.folderStamp.Current() && time.Since(modified(m.Dir)).Abs() > removalTime
}

// rescan takes in what other programs have done in the folder: markers that heat-agents has written, and markers
// that are gone.
func (m *Manager) rescan() {
	began := time.Now()
	markers, err := idsIn(m.Dir, markerSuffix)
	if err != nil || m.lock() != nil {
		return // each write reports the folder
	}
	m.folderStamp = stamp.Take(began, []string{m.Dir, m.lockFile()})

	// A script that deletes its own marker is clearing up, and asks for no rerun.
	hasLostOwn := func(e *entry) bool { return e.State == Running && e.isUnmarked(markers) }
	if i := slices.IndexFunc(m.entries, hasLostOwn); i >= 0 {
		m.restore("deployment " + m.entries[i].d.Name + " deleted the markers in " + m.Dir)
	}

	for _, e := range m.entries {
		switch {
		case e.unreadable != nil, e.State == Pending && markers[e.d.ID]:
			m.read(e)
		case e.State == Pending:
			m.checkCompleted(e)
		case !e.isUnmarked(markers):
		case m.isRerunRequest(e) || !m.isUsed:
			m.Log.Info("the marker of deployment " + e.d.Name + " has been removed")
			m.reset(e)
		default:
			m.restore("the markers in " + m.Dir + " are gone")
		}
	}
}

func (e *entry) isUnmarked(markers map[string]bool) bool {
	return e.State != Pending && !e.isCompleted && e.unsaved&unsavedMarker == 0 && !markers[e.d.ID]
}

// restore has every file written again from memory.
func (m *Manager) restore(cause string) {
	if m.isUsed {
		m.Log.Warn(cause + "; they are put back")
	}

	m.isLedgerUnsaved = true
	m.saveAt = time.Time{}
	for e := range maps.Values(m.byID) {
		e.unsaved = unsavedAll
	}
}
