// Package cfnhup makes one pass of cfn-hup: it starts the services that have stopped, and runs the hooks that
// this or a change of the metadata calls for.
package cfnhup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/apply/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/apply/cfnmeta"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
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
	Machine cfninit.Runner
	Log     *slog.Logger
}

type pass struct {
	Watcher
	state state
	// newHooks are the names of those that no earlier pass has seen.
	newHooks []string
}

// Pass makes one, unless an earlier one is still at work. A service or an action that fails is only logged, as
// the Python program exits 0 then.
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
	p.loadState()
	if p.state.Action.Alive() {
		w.Log.Warn("an earlier pass's action is still running, so this pass is left to the next",
			"pid", p.state.Action.PID)

		return nil
	}

	// The marks of new hooks come from the cache, which is about to change.
	if err := p.saveState(); err != nil {
		return err
	}

	var errs []error
	for _, resource := range w.Config.resources() {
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
		// A service must not stay down for as long as Heat does.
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
	var errs []error
	for _, name := range cfninit.KeptRunning(metadata.Get(cfninit.Key), p.Configs(resource)) {
		running, err := p.Machine.IsRunning(ctx, name)
		errs = append(errs, err)
		if running || err != nil {
			continue
		}

		// The hooks hear of it even if it does not start, since templates count these events to replace a server.
		p.Log.Warn(fmt.Sprintf("the service %q is not running", name))
		p.logFailure(ctx, p.Machine.Control(ctx, "start", name))

		for _, hook := range p.hooksFor(serviceRestarted, resource) {
			value := hook.valueIn(metadata)
			restart := event{trigger: serviceRestarted, before: value, after: value, metadata: metadata}
			p.logFailure(ctx, p.act(ctx, hook, restart))
		}
	}

	return errors.Join(errs...)
}

func (p *pass) fireUpdates(ctx context.Context, resource string, metadata jsondoc.Value) error {
	for _, hook := range p.hooksFor(postUpdate, resource) {
		known := p.state.Marks[hook.Name]
		value := hook.valueIn(metadata)
		if !value.IsSet() && slices.Contains(p.newHooks, hook.Name) {
			p.Log.Warn(fmt.Sprintf("%s has nothing at its path %q so far; check the spelling", hook, hook.Path))
		}
		if isSame(known.value(), value) && !known.Unfinished {
			p.Log.Debug(fmt.Sprintf("%s has no change under its path", hook))

			continue
		}

		// An action that got half way must run again even if the change is then undone.
		known.Unfinished = true
		p.state.Marks[hook.Name] = known
		if err := p.saveState(); err != nil {
			return err
		}

		update := event{trigger: postUpdate, before: known.value(), after: value, metadata: metadata}
		if err := p.act(ctx, hook, update); err != nil {
			p.logFailure(ctx, fmt.Errorf("%w; the next pass tries again", err))

			continue
		}

		p.state.Marks[hook.Name] = p.markAt(hook, value)
		if err := p.saveState(); err != nil {
			return err
		}
	}

	return nil
}

func isSame(a, b jsondoc.Value) bool {
	if !a.IsSet() || !b.IsSet() {
		return a.IsSet() == b.IsSet()
	}

	return jsondoc.Equal(a, b)
}

func (p *pass) hooksFor(trigger, resource string) []Hook {
	return slices.DeleteFunc(slices.Clone(p.Config.Hooks), func(h Hook) bool { return !h.wants(trigger, resource) })
}

func (p *pass) logFailure(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		p.Log.Error(problem.Describe(err))
	}
}
