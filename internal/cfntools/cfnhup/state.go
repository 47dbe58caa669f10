package cfnhup

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfnmeta"
)

const (
	stateFormat  = 1
	maxStateSize = math.MaxInt32
)

// state is what one pass saves for the next, apart from the checkpoints.
type state struct {
	Format int `json:"format"`
	// Action is the process of the action that was started last. It may well have ended.
	Action process.ID `json:"action,omitzero"`
	// OldCheckpoints is where earlier releases kept every hook's checkpoint.
	OldCheckpoints map[string]checkpoint `json:"hooks,omitempty"`
}

func statePath(store cfnmeta.Store) string { return filepath.Join(store.CacheDir, "cfn-hup.json") }

// HasRun reports whether a pass has been made on this machine.
func HasRun(store cfnmeta.Store) bool {
	_, err := os.Stat(statePath(store))

	return err == nil
}

// loadState returns an error if there is a state that cannot be read.
func (p *pass) loadState() error {
	var err error
	p.state, err = textfile.ReadJSON[state](statePath(p.Store), maxStateSize)
	if err == nil && p.state.Format != stateFormat {
		err = fmt.Errorf("%s %w", statePath(p.Store), textfile.ErrDamaged)
	}
	if err != nil {
		p.state = state{Format: stateFormat}
	}
	if textfile.IsAbsent(err) {
		return nil
	}

	return err
}

// saveState does not sync the file, since no action outlives a loss of power.
func (p *pass) saveState() error {
	data, err := json.Marshal(p.state)
	if err == nil && !durable.Holds(statePath(p.Store), data) {
		err = durable.WriteVolatile(statePath(p.Store), data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot record the action that is running: %w", err)
	}

	return nil
}
