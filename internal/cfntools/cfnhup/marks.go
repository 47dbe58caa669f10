package cfnhup

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// A checkpoint records the last value that one post.update hook has handled, in a file of its own. The cached metadata
// cannot serve: cfn-init and cfn-get-metadata write it too, so a change would go unnoticed.
type mark struct {
	Stack string `json:"stack"`
	Path  string `json:"path"`
	// Digest is the digest of the last handled value.
	Digest string `json:"digest"`
	// Value is that value as JSON text, since encoding/json refuses NaN. It is "" if there is none, or if no
	// variable could hold it.
	Value string `json:"value"`
	// Unfinished says that an action for a later value has started, and has not succeeded.
	Unfinished bool  `json:"unfinished,omitempty"`
	Tries      tries `json:"tries,omitzero"`

	// isNew says that no earlier pass has seen the hook.
	isNew bool
}

func (p *pass) markAt(hook Hook, at watched) mark {
	return mark{Stack: p.Config.Stack, Path: hook.Path, Digest: at.digest, Value: at.variable.text}
}

func (m mark) variable() variable {
	return variable{text: m.Value, isTooLarge: m.Value == "" && m.Digest != ""}
}

// A watched is the value at a hook's path.
type watched struct {
	variable variable
	// digest is "" if there is no value.
	digest string
}

func watch(value jsondoc.Value) watched {
	if !value.IsSet() {
		return watched{}
	}

	return watched{variable: variableFor(value), digest: fmt.Sprintf("%x", value.Digest())}
}

// valuesIn returns a function that finds a hook's value in metadata, once for each path.
func valuesIn(metadata jsondoc.Value) func(Hook) watched {
	found := map[string]watched{}

	return func(hook Hook) watched {
		if _, isKnown := found[hook.Path]; !isKnown {
			found[hook.Path] = watch(hook.valueIn(metadata))
		}

		return found[hook.Path]
	}
}

// tries counts the runs of an action that have failed or been cut short.
type tries struct {
	// Work is the digest of the action and the value that were tried.
	Work  string         `json:"work"`
	Count int            `json:"count"`
	Last  process.Moment `json:"last"`
}

func digestOfWork(hook Hook, at watched) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(at.digest+"\x00"+hook.RunAs+"\x00"+hook.Action)))
}

// wait returns the time until the next attempt. The second attempt comes at once, and the later ones after pauses that
// double from two minutes to an hour.
func (t tries) wait() time.Duration {
	const maxDoublings = 6

	since := process.Now().Sub(t.Last)
	if t.Count < 2 || since < 0 {
		return 0
	}

	return min(time.Minute<<min(t.Count-1, maxDoublings), time.Hour) - since
}

func (p *pass) marksDir() string { return filepath.Join(p.Store.CacheDir, "cfn-hup.d") }

func markName(hook Hook) string { return fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(hook.Name))) }

// loadMarks gives each hook its mark. A new hook starts from the metadata that was used last. stateDamage is the
// error of reading the state, which may have held marks.
func (p *pass) loadMarks(stateDamage error) error {
	if err := os.MkdirAll(p.marksDir(), 0o700); err != nil {
		return err
	}

	p.marks = map[string]mark{}
	for _, resource := range p.Config.Resources() {
		lastValues := sync.OnceValue(func() func(Hook) watched {
			last, _, _ := p.Store.Last(resource) // without one, whatever Heat has is a change

			return valuesIn(last)
		})

		for _, hook := range p.hooksFor(postUpdate, resource) {
			known, err := p.readMark(hook, stateDamage)
			if known.Stack != p.Config.Stack || known.Path != hook.Path {
				known = p.markAt(hook, lastValues()(hook))
				known.isNew = true
			}
			if err != nil {
				p.Log.Warn(fmt.Sprintf("%s is run, since what it has dealt with is not known: %s", hook, err))
				known.Unfinished = true
			}

			if err := p.saveMark(hook, known); err != nil {
				return err
			}
		}
	}

	p.removeOtherMarks()
	p.state.OlderMarks = nil

	return p.saveState()
}

// readMark returns the zero mark for a hook that has none.
func (p *pass) readMark(hook Hook, stateDamage error) (mark, error) {
	var known mark
	if err := readJSON(filepath.Join(p.marksDir(), markName(hook)), &known); !textfile.IsAbsent(err) {
		return known, err
	}

	return p.migrate(hook, stateDamage)
}

func (p *pass) saveMark(hook Hook, m mark) error {
	p.marks[hook.Name] = m
	if err := writeMark(filepath.Join(p.marksDir(), markName(hook)), m); err != nil {
		return fmt.Errorf("cannot record what %s has dealt with: %w", hook, err)
	}

	return nil
}

// removeOtherMarks removes the files of hooks that are no longer configured, since the files hold metadata.
func (p *pass) removeOtherMarks() {
	inUse := map[string]bool{}
	for name := range p.marks {
		inUse[markName(Hook{Name: name})] = true
	}

	entries, _ := os.ReadDir(p.marksDir()) // the next pass tries again
	for _, entry := range entries {
		if !inUse[entry.Name()] {
			_ = os.Remove(filepath.Join(p.marksDir(), entry.Name()))
		}
	}
}

func writeMark(path string, value mark) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}

	return durable.Update(path, data, 0o600)
}
