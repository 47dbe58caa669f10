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

// exitUnfinished is the status with which deploy says that it has work left.
const exitUnfinished = 3

// recalledReason stands in where nothing else says why the command must run again.
const recalledReason = "deploy asked to be called again"

// A run is one application of documents to the cache, under its lock.
type run struct {
	*Agent
	plan Plan
	// collected is what each source holds, and docs is that as files for the command.
	collected []source.Collected
	docs      []source.Document
	handover  cache.Handover

	force bool
	// incomplete says that a source is down.
	incomplete bool
	// recalled says that the last run ended with a recall.
	recalled bool
	// askOutstanding says that Plan.Outstanding has yet to be asked.
	askOutstanding bool
	// unmarked says that Plan.Unmarked has called for the command.
	unmarked bool
	// send is told when the command starts and ends.
	send func(event)
}

// A runResult is how a run ended.
type runResult struct {
	ran bool
	// status is the command's exit status, if it ran.
	status int
	// recall is not nil if the work is unfinished although the command has not failed. err is then
	// nil, or only says that the command exited with exitUnfinished.
	recall *cache.Recall
	// upToDate says that there was nothing to do.
	upToDate bool
	err      error
}

// newRun returns a run of the holdings, which are by name, and what is wrong with their documents.
func (a *Agent) newRun(plan Plan, held map[string]holding) (run, []error) {
	collected := plan.collected(held)
	docs, warnings := source.Assemble(collected)

	return run{
		Agent:     a,
		plan:      plan,
		collected: collected,
		docs:      docs,
		handover:  plan.handover(held),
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

	if !changes.Any() && !r.force {
		r.unmarked = r.plan.Command != "" && r.plan.Unmarked != nil && r.plan.Unmarked(r.docs)
		if !r.unmarked && !r.isOutstanding() {
			return runResult{upToDate: true, err: c.Repair(changes)}
		}
		changes.Unfinished = true
	}

	inventory := cache.NewInventory(r.collected, r.docs)
	if err := c.Claim(inventory); err != nil {
		return runResult{err: err}
	}

	if r.plan.Command == "" {
		return runResult{err: r.writeOnly(inventory)}
	}

	return r.applyChanges(ctx, changes, inventory)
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
func (r run) applyChanges(ctx context.Context, changes cache.Changes, inventory cache.Inventory) runResult {
	c := r.plan.Cache
	if err := c.Begin(r.docs); err != nil {
		return runResult{err: err}
	}

	began := time.Now()
	result := r.runCommand(ctx, r.reason(changes))
	if result.err != nil {
		// The cache must not grow under a command that keeps failing. But after a stop it may live on.
		if ctx.Err() == nil {
			c.Forget(inventory, false)
		}

		return result
	}

	if err := c.Commit(r.docs, changes); err != nil {
		return runResult{ran: true, err: err}
	}
	// While the pending marker is there, a crash only means that all of this is done again.
	c.Forget(inventory, true)

	if result.recall != nil {
		return result
	}

	if err := c.Finish(); err != nil {
		return runResult{ran: true, err: err}
	}
	r.Log.Info("the command succeeded", "took", time.Since(began).Round(time.Millisecond))

	return result
}

func (r run) isOutstanding() bool {
	return r.askOutstanding && r.plan.Command != "" && r.plan.Outstanding != nil && r.plan.Outstanding(r.docs)
}

// reason says why the command runs. It is "" if it is only forced.
func (r run) reason(changes cache.Changes) string {
	if r.unmarked {
		return "a deployment's marker has been removed"
	}
	if !r.recalled {
		return changes.String()
	}

	// The pending marker does not stand for a failure this time.
	changes.Unfinished = false

	return cmp.Or(changes.String(), recalledReason)
}

// runCommand runs the command, with the handover in place for as long as it lives.
func (r run) runCommand(ctx context.Context, reason string) runResult {
	c := r.plan.Cache
	c.TakeRecall() // one that is there already is not this command's
	if err := c.WriteHandover(r.handover); err != nil {
		return runResult{err: err}
	}

	var result runResult
	cmd := child.Command{
		Line:    r.plan.Command,
		Env:     r.environment(ctx),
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

	result.err = r.runAnnouncingStop(ctx, cmd)
	r.send(commandEnded{})

	if failure, ok := errors.AsType[*child.Failure](result.err); ok {
		result.status = failure.Status
	}

	if result.ran && result.err != nil && ctx.Err() != nil {
		return result // the command may live on, and the next agent waits for it
	}

	c.CommandEnded()
	c.RemoveHandover()

	recall, found := c.TakeRecall()
	if found && (result.err == nil || result.status == exitUnfinished) {
		recall.Reason = cmp.Or(recall.Reason, recalledReason)
		result.recall = &recall
	}

	return result
}

// runAnnouncingStop runs cmd, and marks the handover as stopping the moment that ctx ends. An
// interrupted command may take seconds to end, and must start nothing in that time either.
func (r run) runAnnouncingStop(ctx context.Context, cmd child.Command) error {
	announced := make(chan struct{})
	cancel := context.AfterFunc(ctx, func() {
		defer close(announced)
		r.announceStop()
	})

	err := cmd.Run(ctx)

	switch {
	case !cancel():
		<-announced
	case ctx.Err() != nil:
		// A context is done a moment before it starts the functions that wait for it.
		r.announceStop()
	}

	return err
}

func (r run) announceStop() {
	r.handover.Stopping = true
	if err := r.plan.Cache.WriteHandover(r.handover); err != nil {
		r.Log.Warn("cannot tell the command that the agent is stopping: " + err.Error())
	}
}

func (r run) environment(ctx context.Context) []string {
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
