package cfnhup

import "github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"

// migrate returns the checkpoint of a hook from the state file, where earlier releases kept all of them. stateDamage
// is the error of reading that file.
func (p *pass) migrate(hook Hook, stateDamage error) (checkpoint, error) {
	older, found := p.state.OldCheckpoints[hook.Name]
	if !found {
		return checkpoint{}, stateDamage
	}

	value, _ := jsondoc.Parse([]byte(older.Value)) // an earlier release wrote it
	known := p.checkpointAt(hook, watch(value))
	known.Stack = older.Stack
	known.Path = older.Path
	known.Unfinished = older.Unfinished

	return known, nil
}
