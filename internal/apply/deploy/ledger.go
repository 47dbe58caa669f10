package deploy

import (
	"encoding/json"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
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
	// Warned are the listed ones that nothing will signal, once the log has said so.
	Warned []string `json:"warned,omitempty"`
	// HeldSince is when a deployment was first held for cloud-init.
	HeldSince process.Moment `json:"held_since,omitzero"`
}

// ledgerPath starts with a dot, as no deployment's id does.
func ledgerPath(dir string) string { return filepath.Join(stateDir(dir), ".ledger.json") }

// readLedger returns an empty ledger if there is none, or if it is damaged: what is still listed has
// files of its own.
func readLedger(dir string) (ledger, error) {
	data, err := textfile.Read(ledgerPath(dir), maxState)
	if textfile.IsAbsent(err) {
		return ledger{}, nil
	}
	if err != nil {
		return ledger{}, err
	}

	var l ledger
	if json.Unmarshal(data, &l) != nil || l.Format != format {
		return ledger{}, nil
	}

	return l, nil
}

func (l ledger) write(dir string) error {
	l.Format = format
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}

	return durable.Update(ledgerPath(dir), data, fileMode)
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
}

// recall returns what stands for the record of a deployment whose files are gone.
func (l ledger) recall(id string) (r record, remembered bool) {
	if !slices.Contains(l.Ran, id) {
		return record{}, false
	}
	if slices.Contains(l.Unanswered, id) {
		return record{State: Unsent, Retired: true}, true
	}

	return record{State: Signalled, Retired: true}, true
}
