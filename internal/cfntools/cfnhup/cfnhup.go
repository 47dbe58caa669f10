// Package cfnhup makes one pass of cfn-hup: it starts the services that have stopped, and runs the hooks for those
// restarts and for changes of the metadata.
package cfnhup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfnmeta"
)

// A Watcher makes passes.
type Watcher struct {
	Config Config
	Store  cfnmeta.Store
	// Fetch asks Heat for a resource's metadata.
	Fetch func(ctx context.Context, resource string) (jsondoc.Value, error)
	// Configs returns the names of the configs whose services are to be kept running.
	Configs func(resource string) []string
	// Machine controls the services, and gives actions their environment.
	Machine cfninit.Machine
	Log     *slog.Logger
}

type pass struct {
	Watcher
	state state
	// checkpoints has an entry for each post.update hook, by the hook's name.
	checkpoints map[string]checkpoint
}

// Pass makes one pass, unless an earlier pass is still running. It continues after a service or an action fails, and
// returns all such failures.
func (w Watcher) Pass(ctx context.Context) error {
	unlock, err := w.lock(ctx)
	if errors.Is(err, errBusy) {
		w.Log.Warn("another cfn-hup is still at work, so this pass is left to the next")

		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()

	w.warnAboutTriggers()

	p := &pass{Watcher: w}
	damage := p.loadState()
	if p.state.Action.Alive() {
		w.Log.Warn("an earlier pass's action is still running, so this pass is left to the next",
			"pid", p.state.Action.PID)

		return nil
	}

	// The checkpoints of new hooks come from the cache, which is about to change.
	if err := p.loadCheckpoints(damage); err != nil {
		return err
	}

	var errs []error
	for _, resource := range w.Config.Resources() {
		errs = append(errs, p.checkResource(ctx, resource))
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}

	return errors.Join(errs...)
}

var errBusy = errors.New("the lock is taken")

// lock does not wait: cron would pile up passes behind a slow action, and an action may itself call cfn-hup.
func (w Watcher) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(w.Store.CacheDir, 0o700); err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	return durable.Lock(ctx, filepath.Join(w.Store.CacheDir, "cfn-hup.lock"), func() { cancel(errBusy) })
}

func (w Watcher) warnAboutTriggers() {
	for _, hook := range w.Config.Hooks {
		if !hook.wants(postUpdate, hook.resource()) && !hook.wants(serviceRestarted, hook.resource()) {
			w.Log.Warn(fmt.Sprintf("%s never runs: it needs the trigger %s or %s", hook, postUpdate, serviceRestarted))
		}
	}
}

func (p *pass) checkResource(ctx context.Context, resource string) error {
	p.Log.Debug(fmt.Sprintf("checking the resource %q", resource))

	metadata, err := p.Fetch(ctx, resource)
	if err != nil {
		// Services are restarted even while Heat is unreachable.
		last, _, _ := p.Store.Newest(resource) // without a copy, no service is known

		return errors.Join(err, p.keepServicesRunning(ctx, resource, last))
	}

	// An action that runs cfn-init without keys reads this copy.
	if err := p.Store.Save(resource, metadata); err != nil {
		return errors.Join(err, p.keepServicesRunning(ctx, resource, metadata))
	}

	return errors.Join(p.keepServicesRunning(ctx, resource, metadata), p.fireUpdates(ctx, resource, metadata))
}

func (p *pass) keepServicesRunning(ctx context.Context, resource string, metadata jsondoc.Value) error {
	// A hook may watch another server's metadata, whose services are not this one's.
	hooks := p.hooksFor(serviceRestarted, resource)
	if len(hooks) == 0 && p.Store.IsAnother(resource) {
		return nil
	}

	var errs []error
	for _, name := range cfninit.KeptRunning(metadata.Get(cfninit.Key), p.Configs(resource)) {
		running, err := p.Machine.IsRunning(ctx, name)
		errs = append(errs, err)
		if running || err != nil {
			continue
		}

		// The hooks run even if the service fails to start: templates count these events to replace a server.
		p.Log.Warn(fmt.Sprintf("the service %q is not running", name))
		errs = append(errs, p.Machine.Control(ctx, "start", name))

		for _, hook := range hooks {
			value := variableFor(hook.valueIn(metadata))
			restart := event{trigger: serviceRestarted, before: value, after: value, metadata: metadata}
			errs = append(errs, p.runAction(ctx, hook, restart))
		}
	}

	return errors.Join(errs...)
}

func (p *pass) fireUpdates(ctx context.Context, resource string, metadata jsondoc.Value) error {
	values := valuesIn(metadata)

	var errs []error
	for _, hook := range p.hooksFor(postUpdate, resource) {
		errs = append(errs, p.fireUpdate(ctx, hook, values(hook), metadata))
		if ctx.Err() != nil {
			break
		}
	}

	return errors.Join(errs...)
}

func (p *pass) fireUpdate(ctx context.Context, hook Hook, now watchedValue, metadata jsondoc.Value) error {
	known := p.checkpoints[hook.Name]
	if known.isNew && now.digest == "" {
		p.Log.Warn(fmt.Sprintf("%s has nothing at its path %q so far; check the spelling", hook, hook.Path))
	}
	if known.Digest == now.digest && !known.Unfinished {
		p.Log.Debug(fmt.Sprintf("%s has no change under its path", hook))

		return nil
	}

	// A new value or a new action may fix the failure, so either resets the back-off.
	if work := digestOfAttempt(hook, now); known.Tries.Work != work {
		known.Tries = tries{Work: work}
	}
	if wait := known.Tries.wait(); wait > 0 {
		return fmt.Errorf("%s has failed %d times, and is not tried again for %s, "+
			"unless its value or its action changes", hook, known.Tries.Count, wait.Round(time.Second))
	}

	// An action that got half way must run again even if the change is then undone.
	known.Unfinished = true
	known.Tries.Count++
	known.Tries.Last = process.Now()
	if err := p.saveCheckpoint(hook, known); err != nil {
		return err
	}

	update := event{trigger: postUpdate, before: known.variable(), after: now.variable, metadata: metadata}
	if err := p.runAction(ctx, hook, update); err != nil {
		known.Tries.Last = process.Now()

		return errors.Join(fmt.Errorf("%w; a later pass tries again", err), p.saveCheckpoint(hook, known))
	}

	return p.saveCheckpoint(hook, p.checkpointAt(hook, now))
}

func (p *pass) hooksFor(trigger, resource string) []Hook {
	return slices.DeleteFunc(slices.Clone(p.Config.Hooks), func(h Hook) bool { return !h.wants(trigger, resource) })
}

func (p *pass) logFailure(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		p.Log.Error(problem.Describe(err))
	}
}
