package cfnhup

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const stateFormat = 1

// state is what one pass leaves for the next. The cache of the metadata cannot serve, since cfn-init and
// cfn-get-metadata write it too, and a change would then go unnoticed.
type state struct {
	Format int `json:"format"`
	// Marks holds one for each hook that has the trigger post.update, by its name.
	Marks map[string]mark `json:"hooks"`
	// Action is the process of the action that was started last, until it has been seen to end.
	Action process.ID `json:"action,omitzero"`
}

// A mark is how far one hook has got.
type mark struct {
	Stack string `json:"stack"`
	Path  string `json:"path"`
	// Value is the one that the hook has dealt with. It is JSON as text, since encoding/json refuses NaN.
	Value string `json:"value"`
	// Unfinished says that an action has begun since, and has not succeeded.
	Unfinished bool `json:"unfinished,omitempty"`
}

func (p *pass) markAt(hook Hook, value jsondoc.Value) mark {
	return mark{Stack: p.Config.Stack, Path: hook.Path, Value: value.Compact()}
}

func (m mark) value() jsondoc.Value {
	value, _ := jsondoc.Parse([]byte(m.Value)) // markAt wrote it

	return value
}

func (p *pass) statePath() string { return filepath.Join(p.Store.CacheDir, "cfn-hup.json") }

// loadState gives each hook its mark. A new hook starts from the metadata that was used last.
func (p *pass) loadState() {
	saved, err := readState(p.statePath())
	isDamaged := err != nil && !textfile.IsAbsent(err)
	if isDamaged {
		p.Log.Warn("every post.update hook is run, since what they have dealt with is not known: " + err.Error())
	}

	p.state = state{Format: stateFormat, Marks: map[string]mark{}, Action: saved.Action}
	for _, hook := range p.Config.Hooks {
		if !hook.wants(postUpdate, hook.resource()) {
			continue
		}

		known, found := saved.Marks[hook.Name]
		if !found || known.Stack != p.Config.Stack || known.Path != hook.Path {
			last, _, _ := p.Store.Last(hook.resource()) // without one, whatever Heat has is a change
			known = p.markAt(hook, hook.valueIn(last))
			known.Unfinished = isDamaged
			p.newHooks = append(p.newHooks, hook.Name)
		}
		p.state.Marks[hook.Name] = known
	}
}

func readState(path string) (state, error) {
	data, err := textfile.Read(path, math.MaxInt32)
	if err != nil {
		return state{}, err
	}

	// The parser's errors may quote the metadata.
	var saved state
	if json.Unmarshal(data, &saved) != nil || saved.Format != stateFormat {
		return state{}, errors.New(path + " is damaged")
	}

	return saved, nil
}

func (p *pass) saveState() error {
	data, err := json.Marshal(p.state)
	if err == nil {
		err = durable.Update(p.statePath(), data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot record what the hooks have dealt with: %w", err)
	}

	return nil
}
