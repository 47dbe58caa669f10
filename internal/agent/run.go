package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A run is one application of documents to the cache, under its lock.
type run struct {
	*Agent
	plan Plan
	// collected is what each source holds, and docs is that as files for the command.
	collected []source.Collected
	docs      []source.Document

	force bool
	// incomplete says that a source is down.
	incomplete bool
	// send is told when the command starts and ends.
	send func(event)
}

// A runResult is how a run ended.
type runResult struct {
	ran bool
	// status is the command's exit status, if it ran.
	status int
	// failure and hold are those of Results.CommandEnded. With either, the work is unfinished.
	failure, hold string
	err           error
}

// newRun returns a run of the snapshots, which are by name, and what is wrong with their documents.
func (a *Agent) newRun(plan Plan, held map[string]snapshot) (run, []error) {
	collected := plan.collected(held)
	docs, warnings := source.Assemble(collected)

	return run{
		Agent:     a,
		plan:      plan,
		collected: collected,
		docs:      docs,
		send:      func(event) {},
	}, warnings
}

// apply runs the command if it must.
func (r run) apply(ctx context.Context) runResult {
	// With every source down there is nothing to apply, whatever an older list holds.
	if len(r.docs) == 0 && r.incomplete && !r.force {
		return runResult{}
	}

	c := r.plan.Cache
	changes, err := c.Compare(r.docs)
	if err != nil {
		return runResult{err: err}
	}

	reason := changes.String()
	if ready := r.Results.Ready(); ready != "" && len(changes.Documents) == 0 && !changes.List {
		reason = ready
	}
	if reason == "" && !r.force {
		return runResult{err: c.Repair(changes)}
	}

	inventory := cache.NewInventory(r.collected, r.docs)
	if err := c.Claim(inventory); err != nil {
		return runResult{err: err}
	}

	if r.plan.Command == "" {
		return runResult{err: r.writeOnly(inventory)}
	}

	return r.applyChanges(ctx, reason, changes, inventory)
}

// writeOnly keeps the cache up to date where there is no command.
func (r run) writeOnly(inventory cache.Inventory) error {
	if err := r.plan.Cache.Write(r.docs); err != nil {
		return err
	}
	r.plan.Cache.Forget(inventory, false)

	return nil
}

// applyChanges runs the command, and writes down in the cache how far it got.
func (r run) applyChanges(
	ctx context.Context, reason string, changes cache.Changes, inventory cache.Inventory,
) runResult {
	c := r.plan.Cache
	if err := c.Begin(r.docs); err != nil {
		return runResult{err: err}
	}

	began := time.Now()
	result := r.runCommand(ctx, reason)
	if result.err != nil {
		// The cache must not grow under a command that keeps failing. After a stop, though, the command may still
		// be reading the files.
		if ctx.Err() == nil {
			c.Forget(inventory, false)
		}

		return result
	}

	if err := c.Commit(r.docs, changes); err != nil {
		return runResult{ran: true, err: err}
	}
	// Until Finish removes the pending marker, a crash only makes the next agent repeat this run.
	c.Forget(inventory, true)

	if result.failure != "" || result.hold != "" {
		return result
	}

	if err := c.Finish(); err != nil {
		return runResult{ran: true, err: err}
	}
	r.Log.Info("the command succeeded", "took", time.Since(began).Round(time.Millisecond))

	return result
}

// runCommand runs the command. reason is "" if it is only forced.
func (r run) runCommand(ctx context.Context, reason string) runResult {
	c := r.plan.Cache

	var result runResult
	cmd := child.Command{
		Line:    r.plan.Command,
		Env:     r.environment(ctx).With(IDVariable, r.Results.CommandStarting()),
		Streams: r.Streams,
		Timeout: r.plan.CommandTimeout,
	}
	cmd.Started = func(id process.ID) error {
		if err := cmp.Or(context.Cause(ctx), c.CommandStarted(id)); err != nil {
			return err
		}

		r.Log.Info("running the command (" + cmp.Or(reason, "forced") + ")")
		result.ran = true
		r.send(commandStarted{reason: reason})

		return nil
	}

	if r.RunCommand != nil {
		result.err = r.RunCommand(ctx, cmd)
	} else {
		result.err = cmd.Run(ctx)
	}
	result.failure, result.hold = r.Results.CommandEnded()
	r.send(commandEnded{})

	if failure, ok := errors.AsType[*child.Failure](result.err); ok {
		result.status = failure.Status
	}

	if result.ran && result.err != nil && ctx.Err() != nil {
		return result // the command may live on, and the next agent waits for it
	}

	c.CommandEnded()

	return result
}

func (r run) environment(ctx context.Context) process.Env {
	const prefix = "OS_CONFIG_FILES="

	c := r.plan.Cache
	isFiles := func(variable string) bool { return strings.HasPrefix(variable, prefix) }
	env := slices.DeleteFunc(r.plan.Environment(ctx), isFiles)

	files := prefix + strings.Join(c.Paths(r.docs), ":")
	if len(files) > child.MaxVariable {
		logging.WarnOnce(r.Log, "there are too many files for OS_CONFIG_FILES, so it is unset; "+
			"os-apply-config and deploy then read "+c.Path(source.ListName))

		return env
	}

	return append(env, files)
}
