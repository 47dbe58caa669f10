package results

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// maxRemembered is how many deployments are remembered once their files are gone. Only stale metadata
// or a rollback lists one again, and neither reaches back far.
const maxRemembered = 1000

// A ledger is what is known of the deployments as a whole.
type ledger struct {
	Format    int                  `json:"format"`
	Sightings deployment.Sightings `json:"sightings,omitempty"`
	Leaders   deployment.Leaders   `json:"leaders,omitempty"`
	// Ran are the ids of those that ran and whose files are gone, oldest first. Heat took no result of
	// those that are also in Unanswered.
	Ran        []string `json:"ran,omitempty"`
	Unanswered []string `json:"unanswered,omitempty"`
	// Running has the records of those in Ran that were running when the backup was written.
	Running map[string]record `json:"running,omitempty"`
	// Inherited are the ids in the first list that this disk saw. After a rebuild, Heat has had their results.
	Inherited []string `json:"inherited,omitempty"`
	// Phases are those of the command that last ran here, and Command is a hash of its text.
	Phases  *Phases `json:"phases,omitempty"`
	Command string  `json:"command,omitempty"`
	// BackupOf is set only in Settings.Backup, and names the folder of markers.
	BackupOf string `json:"backup_of,omitempty"`
	// Warned are the listed ones that nothing will signal, once the log has said so.
	Warned []string `json:"warned,omitempty"`
	// HeldSince is when a deployment was first held for cloud-init.
	HeldSince process.Moment `json:"held_since,omitzero"`
}

// ledgerPath starts with a dot, as no deployment's id does.
func ledgerPath(dir string) string { return filepath.Join(stateDir(dir), ".ledger.json") }

// readLedger returns an empty ledger if there is none, or if it is damaged: what is still listed has
// files of its own.
func readLedger(path string) (l ledger, found bool, err error) {
	l, err = textfile.ReadJSON[ledger](path, maxState)
	if textfile.IsAbsent(err) {
		return ledger{}, false, nil
	}
	if err != nil && !errors.Is(err, textfile.ErrDamaged) {
		return ledger{}, false, err
	}

	if l.Format != format {
		return ledger{}, true, nil
	}

	return l, true, nil
}

func (l ledger) encode() []byte {
	l.Format = format
	data, _ := json.Marshal(l) // a creation_time that was parsed can be written

	return data
}

// remember adds a deployment whose files are about to go.
func (l *ledger) remember(id string, answered bool) {
	l.forget(id)

	l.Ran = append(l.Ran, id)
	if !answered {
		l.Unanswered = append(l.Unanswered, id)
	}
	if len(l.Ran) > maxRemembered {
		l.forget(l.Ran[0])
	}
}

func (l *ledger) forget(id string) {
	isIt := func(other string) bool { return other == id }

	l.Ran = slices.DeleteFunc(l.Ran, isIt)
	l.Unanswered = slices.DeleteFunc(l.Unanswered, isIt)
	delete(l.Running, id)
}

// recordOf returns what stands for the record of a deployment whose files are gone.
func (l ledger) recordOf(id string) (r record, remembered bool) {
	if !slices.Contains(l.Ran, id) {
		return record{}, false
	}
	if slices.Contains(l.Unanswered, id) {
		return record{State: Unsent, Retired: true}, true
	}

	return record{State: Signalled, Retired: true}, true
}
