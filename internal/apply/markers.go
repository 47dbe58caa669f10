package apply

import (
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// removalTime lets an `rm -r` of the whole folder finish, so that it is not taken for that of one marker.
const removalTime = 250 * time.Millisecond

// A MarkerWatch tells the agent when the marker of a deployment has been removed.
type MarkerWatch struct {
	Program plan.Program
	// told are the runs that it has reported. A command that never deploys is run once for each, not for ever.
	told []string
}

// Unmarked reports whether a deployment in docs has lost its marker since the last call.
func (w *MarkerWatch) Unmarked(cfg *config.Config, docs []source.Document) bool {
	if !newRunner(w.Program, cfg).HasRun() {
		return false
	}

	runner := NewRunner(w.Program, cfg)
	list := listing.In(docs).Deployments
	isNew := func(run string) bool { return !slices.Contains(w.told, run) }

	runs := runner.Unmarked(list)
	if slices.ContainsFunc(runs, isNew) {
		time.Sleep(removalTime)
		runs = runner.Unmarked(list)
	}

	found := slices.ContainsFunc(runs, isNew)
	w.told = runs

	return found
}
