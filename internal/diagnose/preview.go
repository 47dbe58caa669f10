package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// Preview returns the lines of a dry run: what has changed since the command last succeeded, and what
// would run. With reveal, they show secrets.
func Preview(cycle agent.Cycle, cfg *config.Config, reveal bool) ([]string, error) {
	store := cycle.Plan.Cache
	changes, err := store.Compare(cycle.Documents)
	if err != nil {
		return nil, err
	}

	var lines []string
	for _, doc := range cycle.Documents {
		if !slices.Contains(changes.Documents, doc.Name) {
			continue
		}

		lines = append(lines, store.Path(doc.Name))
		for _, line := range Diff(store.Applied(doc.Name), doc.Value, reveal) {
			lines = append(lines, "  "+line)
		}
	}

	allAreDown := len(cycle.Documents) == 0 && cycle.Failed()
	switch {
	case !cfg.Force && (!changes.Any() || allAreDown):
		return append(lines, "no change; nothing would run"), nil
	case cycle.Plan.Command == "":
		return append(lines, fmt.Sprintf("no command is set; nothing would run (%s)", changes)), nil
	}

	command := cfg.Shown(cfg.Setting("DEFAULT.command"), reveal).Text()

	return append(lines, fmt.Sprintf("would run: %s (%s)", command, cmp.Or(changes.String(), "forced"))), nil
}
