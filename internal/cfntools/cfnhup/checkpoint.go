package cfnhup

import (
	"cmp"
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
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// A checkpoint records the last value that one post.update hook has handled, in a file of its own. The cached metadata
// cannot serve: cfn-init and cfn-get-metadata write it too, so a change would go unnoticed.
type checkpoint struct {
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

func (p *pass) checkpointAt(hook Hook, at watchedValue) checkpoint {
	return checkpoint{Stack: p.Config.Stack, Path: hook.Path, Digest: at.digest, Value: at.variable.text}
}

func (c checkpoint) variable() variable {
	return variable{text: c.Value, isTooLarge: c.Value == "" && c.Digest != ""}
}

// A watchedValue is the value at a hook's path.
type watchedValue struct {
	variable variable
	// digest is "" if there is no value.
	digest string
}

func watch(value jsondoc.Value) watchedValue {
	if !value.IsSet() {
		return watchedValue{}
	}

	return watchedValue{variable: variableFor(value), digest: fmt.Sprintf("%x", value.Digest())}
}

// valuesIn returns a function that finds a hook's value in metadata, once for each path.
func valuesIn(metadata jsondoc.Value) func(Hook) watchedValue {
	found := map[string]watchedValue{}

	return func(hook Hook) watchedValue {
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

func digestOfAttempt(hook Hook, at watchedValue) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(at.digest+"\x00"+hook.RunAs+"\x00"+hook.Action)))
}

// wait returns the time until the next attempt. The second attempt comes at once, and the later ones after pauses that
// double from two minutes to an hour.
func (t tries) wait() time.Duration {
	since := process.Now().Sub(t.Last)
	if t.Count < 2 || since < 0 {
		return 0
	}

	return retry.Backoff(time.Minute, time.Hour, t.Count-1) - since
}

func (p *pass) checkpointDir() string { return filepath.Join(p.Store.CacheDir, "cfn-hup.d") }

func checkpointName(hook Hook) string {
	return fmt.Sprintf("%.16x.json", sha256.Sum256([]byte(hook.Name)))
}

// loadCheckpoints gives each hook its checkpoint. A new hook starts from the metadata that was used last. stateDamage
// is the error of reading the state, which may have held checkpoints.
func (p *pass) loadCheckpoints(stateDamage error) error {
	if err := os.MkdirAll(p.checkpointDir(), 0o700); err != nil {
		return err
	}

	var batch durable.Batch
	p.checkpoints = map[string]checkpoint{}
	for _, resource := range p.Config.Resources() {
		lastValues := sync.OnceValue(func() func(Hook) watchedValue {
			last, _, _ := p.Store.Last(resource) // without one, whatever Heat has is a change

			return valuesIn(last)
		})

		for _, hook := range p.hooksFor(postUpdate, resource) {
			known, err := p.readCheckpoint(hook, stateDamage)
			if known.Stack != p.Config.Stack || known.Path != hook.Path {
				known = p.checkpointAt(hook, lastValues()(hook))
				known.isNew = true
			}
			if err != nil {
				p.Log.Warn(fmt.Sprintf("%s is run, since what it has dealt with is not known: %s", hook, err))
				known.Unfinished = true
			}

			if err := p.writeCheckpoint(&batch, hook, known); err != nil {
				return err
			}
		}
	}
	if err := batch.Sync(); err != nil {
		return err
	}

	p.removeOtherCheckpoints()
	p.state.OldCheckpoints = nil

	return p.saveState()
}

// readCheckpoint returns the zero checkpoint for a hook that has none.
func (p *pass) readCheckpoint(hook Hook, stateDamage error) (checkpoint, error) {
	known, err := textfile.ReadJSON[checkpoint](filepath.Join(p.checkpointDir(), checkpointName(hook)), maxStateSize)
	if !textfile.IsAbsent(err) {
		return known, err
	}

	return p.migrate(hook, stateDamage)
}

func (p *pass) saveCheckpoint(hook Hook, c checkpoint) error {
	var batch durable.Batch

	return cmp.Or(p.writeCheckpoint(&batch, hook, c), batch.Sync())
}

func (p *pass) writeCheckpoint(batch *durable.Batch, hook Hook, c checkpoint) error {
	p.checkpoints[hook.Name] = c

	data, err := json.Marshal(c)
	if err == nil {
		err = batch.Update(filepath.Join(p.checkpointDir(), checkpointName(hook)), durable.Bytes(data), 0o600)
	}
	if err != nil {
		return fmt.Errorf("cannot record what %s has dealt with: %w", hook, err)
	}

	return nil
}

// removeOtherCheckpoints removes the files of hooks that are no longer configured, since the files hold metadata.
func (p *pass) removeOtherCheckpoints() {
	inUse := map[string]bool{}
	for name := range p.checkpoints {
		inUse[checkpointName(Hook{Name: name})] = true
	}

	entries, _ := os.ReadDir(p.checkpointDir()) // the next pass tries again
	for _, entry := range entries {
		if !inUse[entry.Name()] {
			_ = os.Remove(filepath.Join(p.checkpointDir(), entry.Name()))
		}
	}
}
