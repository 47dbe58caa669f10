package deploy

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A retiree is a deployment that has left the list, and still has its result and logs.
type retiree struct {
	id     string
	record record
}

// prune removes the inputs of the deployments that are gone for certain, and all the files of any but
// the latest of them. It touches nothing that heat-agents or the first release wrote.
func (s *session) prune() error {
	s.sweep()

	newest, _ := s.Metadata.Newest()
	listed := deployment.Rank(slices.Concat(s.given.Deployments, newest.Deployments), nil)

	entries, err := os.ReadDir(stateDir(s.Dir))
	if err != nil {
		return err
	}

	var retirees []retiree
	var errs []error
	for _, entry := range entries {
		id, ok := strings.CutSuffix(entry.Name(), recordSuffix)
		if !ok || !deployment.IsFileName(id) || listed.Lists(id) {
			continue
		}

		r, err := s.retire(id, newest)
		if r.Retired && err == nil {
			retirees = append(retirees, retiree{id: id, record: r})
		}
		errs = append(errs, err)
	}

	if newest.FromHeat() {
		errs = append(errs, s.removeStrayNotes(entries, listed))
	}

	return errors.Join(append(errs, s.removeOldest(retirees))...)
}

// retire removes the inputs of a deployment that newest does not list, and returns its record.
func (s *session) retire(id string, newest listing.Listing) (record, error) {
	f := s.store.files(id)
	r, err := f.readState()
	if err != nil {
		return record{}, err
	}

	// A crash came before its marker was written, or someone removed that to have it run again.
	if r.State == Pending {
		kept, _, err := f.readRecord()
		if err != nil || !isGone(kept, newest) {
			return record{}, err
		}

		if err := s.removeClaimed(id, kept.Claimed); err != nil {
			return record{}, err
		}

		return record{}, s.removeFiles(id)
	}

	if !r.Retired {
		if r.State == Running || !isGone(r, newest) {
			return record{}, nil
		}

		// From here on it is the record that prevents a rerun.
		r.Retired = true
		if err := f.writeRecord(onDisk(r)); err != nil {
			return record{}, err
		}
	}

	if err := removeAll(f.marker(), filepath.Join(s.ScriptDir, id)); err != nil || len(r.Claimed) == 0 {
		return r, err
	}
	if err := s.removeClaimed(id, r.Claimed); err != nil {
		return r, err
	}

	// Whatever has one of those names from now on is another's.
	r.Claimed = nil

	return r, f.writeRecord(onDisk(r))
}

// isGone reports whether a deployment of ours is gone for certain, given that newest lacks it. The
// boot metadata's empty list says nothing about what Heat sent.
func isGone(r record, newest listing.Listing) bool {
	return !r.Started.IsZero() && (newest.FromHeat() || newest.Document == r.Document)
}

// removeOldest leaves only an id of all but the latest retirees.
func (s *session) removeOldest(retirees []retiree) error {
	if len(retirees) <= s.KeepResults {
		return nil
	}

	slices.SortFunc(retirees, func(a, b retiree) int { return a.record.Started.Wall.Compare(b.record.Started.Wall) })
	oldest := retirees[:len(retirees)-s.KeepResults]

	err := s.store.changeLedger(func(l *ledger) {
		for _, old := range oldest {
			l.remember(old.id, old.record.State == Signalled)
		}
	})
	if err != nil {
		return err
	}

	var errs []error
	for _, old := range oldest {
		errs = append(errs, s.removeFiles(old.id))
	}

	return errors.Join(errs...)
}

// removeFiles removes all that a deployment has. The record goes last, since the rest is found by it.
func (s *session) removeFiles(id string) error {
	f := s.store.files(id)
	script := filepath.Join(s.ScriptDir, id)

	return removeAll(script, f.result(), f.log("stdout"), f.log("stderr"), f.notified(), f.record())
}

// removeStrayNotes removes what notify left for deployments that we did not run and that are gone.
func (s *session) removeStrayNotes(entries []os.DirEntry, listed deployment.Ranking) error {
	var strays []string
	for _, entry := range entries {
		id, ok := strings.CutSuffix(entry.Name(), notifiedSuffix)
		if !ok || listed.Lists(id) {
			continue
		}

		f := s.store.files(id)
		if recorded, err := durable.Exists(f.record()); !recorded && err == nil {
			strays = append(strays, f.notified())
		}
	}

	return removeAll(strays...)
}

// removeAll removes files in order, and stops at a failure. It syncs nothing: what a power cut brings
// back is removed by the next deploy.
func removeAll(paths ...string) error {
	for _, path := range paths {
		if err := os.Remove(path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}

	return nil
}

// sweep removes what runs that were cut short left behind. What it cannot remove is left for the next.
func (s *session) sweep() {
	durable.Sweep(s.Dir)
	durable.Sweep(stateDir(s.Dir))

	// The first release made its work folders in .state.
	for _, root := range []string{s.workRoot(), stateDir(s.Dir)} {
		entries, _ := os.ReadDir(root)
		for _, entry := range entries {
			id, ok := strings.CutSuffix(strings.TrimRight(entry.Name(), "0123456789"), workSuffix)
			if ok && s.isOver(id, root) {
				hook.RemoveWorkDir(filepath.Join(root, entry.Name()))
			}
		}
	}
}

// isOver reports whether the run that made a work folder in root has ended.
func (s *session) isOver(id, root string) bool {
	f := s.store.files(id)
	r, err := f.readState()
	if err != nil || r.State == Running {
		return false
	}

	// An agent with markers of its own may share the run folder.
	recorded, _ := durable.Exists(f.record())

	return recorded || root == stateDir(s.Dir)
}
