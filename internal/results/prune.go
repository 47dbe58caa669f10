package results

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// A retiree is a deployment that has left the list, and still has its result and logs.
type retiree struct {
	id     string
	record record
}

// pruneIfNeeded prunes once for each list. It waits for the command, whose phases may still read old files.
func (m *Manager) pruneIfNeeded() {
	if !m.isUsed || !m.command.isListNew || m.lock() != nil {
		return
	}
	m.command.isListNew = false

	durable.Sweep(m.Dir)
	durable.Sweep(m.StateDir())
	m.relistAll()

	if err := m.prune(); err != nil {
		m.Log.Warn("the files of old deployments are not all removed: " + problem.Describe(err))
	}
}

// prune removes the inputs of the deployments that are gone for certain, and all the files of any but
// the latest of them. It touches nothing that heat-agents or the first release wrote.
func (m *Manager) prune() error {
	records, err := idsIn(m.StateDir(), recordSuffix)
	if err != nil {
		return err
	}

	var retirees []retiree
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(records)) {
		if m.byID[id] != nil {
			continue
		}

		r, err := m.retire(id, records)
		if r.Retired && err == nil {
			retirees = append(retirees, retiree{id: id, record: r})
		}
		errs = append(errs, err)
	}

	if m.list.FromHeat() {
		errs = append(errs, m.removeStrayNotified(records))
	}

	return errors.Join(append(errs, m.removeOldest(retirees))...)
}

// retire removes the inputs of a deployment that is not listed, and returns its record.
func (m *Manager) retire(id string, records map[string]bool) (record, error) {
	f := m.files(id)
	r, _, err := f.readRecord()
	if err != nil || !r.Retired && !isGone(r, m.list) {
		return record{}, err
	}

	// A crash came before its marker was written, or someone removed that to have it run again.
	if !r.Retired && !exists(f.marker()) {
		if err := m.removeClaimed(id, r, records); err != nil {
			return record{}, err
		}

		return record{}, m.removeFiles(id)
	}

	// From here on it is the record that prevents a rerun.
	if !r.Retired {
		r.Retired = true
		if err := m.Machine.Write(f.record(), durable.Bytes(r.encode())); err != nil {
			return record{}, err
		}
	}

	if err := removeAll(f.marker(), filepath.Join(m.ScriptDir, id)); err != nil || len(r.Claimed) == 0 {
		return r, err
	}
	if err := m.removeClaimed(id, r, records); err != nil {
		return r, err
	}

	// Whatever has one of those names from now on is another's.
	r.Claimed = nil

	return r, m.Machine.Write(f.record(), durable.Bytes(r.encode()))
}

// removeClaimed removes the files of a deployment that is gone, but not one that a later run has
// written again. Puppet's hiera data is named after the deployment, and so passes from config to config.
func (m *Manager) removeClaimed(id string, own record, records map[string]bool) error {
	paths := slices.Clone(own.Claimed)
	for otherID := range records {
		if otherID == id || len(paths) == 0 {
			continue
		}

		other, _, err := m.files(otherID).readRecord()
		if err != nil {
			return err
		}
		if other.Started.Sub(own.Started) >= 0 {
			paths = slices.DeleteFunc(paths, func(path string) bool { return slices.Contains(other.Claimed, path) })
		}
	}

	return removeAll(paths...)
}

// isGone reports whether a deployment of ours is gone for certain, given that newest lacks it. The
// boot metadata's empty list says nothing about what Heat sent.
func isGone(r record, newest List) bool {
	return !r.Started.IsZero() && (newest.FromHeat() || newest.Document == r.Document)
}

// removeOldest leaves only an id of all but the latest retirees.
func (m *Manager) removeOldest(retirees []retiree) error {
	if len(retirees) <= m.KeepResults {
		return nil
	}

	slices.SortFunc(retirees, func(a, b retiree) int { return a.record.Started.Wall.Compare(b.record.Started.Wall) })
	oldest := retirees[:len(retirees)-m.KeepResults]

	for _, old := range oldest {
		isAnswered := old.record.State == Signalled || old.record.Settled || exists(m.files(old.id).notified())
		m.ledger.remember(old.id, isAnswered)
	}
	if err := m.saveLedger(); err != nil {
		return err
	}

	var errs []error
	for _, old := range oldest {
		errs = append(errs, m.removeFiles(old.id))
	}

	return errors.Join(errs...)
}

// removeFiles removes all that a deployment has. The record goes last, since the rest is found by it.
func (m *Manager) removeFiles(id string) error {
	f := m.files(id)
	script := filepath.Join(m.ScriptDir, id)

	return removeAll(script, f.result(), f.log("stdout"), f.log("stderr"), f.notified(), f.record())
}

// removeStrayNotified removes what notify left for deployments that we did not run and that are gone.
func (m *Manager) removeStrayNotified(records map[string]bool) error {
	ids, err := idsIn(m.StateDir(), notifiedSuffix)
	for id := range ids {
		if m.byID[id] == nil && !records[id] {
			err = errors.Join(err, removeAll(m.files(id).notified()))
		}
	}

	return err
}

// removeAll removes files in order, and stops at a failure. It syncs nothing: what a power cut brings
// back is removed by the next prune.
func removeAll(paths ...string) error {
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}

	return nil
}
