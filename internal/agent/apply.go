package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/command"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A run is one application of documents to the cache, under its lock.
type run struct {
	*Agent
	plan  Plan
	docs  []source.Document
	force bool
	// incomplete says that a source is down.
	incomplete bool
	// running, if not nil, is told when the command starts and ends.
	running func(changes cache.Changes, now bool)
}

// apply runs the command if it must, and reports whether it did.
func (r run) apply(ctx context.Context) (ran bool, err error) {
	// With every source down there is nothing to apply, whatever an older list holds.
	if len(r.docs) == 0 && r.incomplete && !r.force {
		return false, nil
	}
	c := r.plan.Cache
	changes, err := c.Compare(r.docs)
	switch {
	case err != nil:
		return false, err
	case !changes.Any() && !r.force:
		return false, c.Repair(changes)
	case r.plan.Command == "":
		return false, c.Write(r.docs)
	}
	if err := c.Begin(r.docs); err != nil {
		return false, err
	}
	cmd := command.Command{Line: r.plan.Command, Env: r.environment(ctx), Streams: r.Streams, Timeout: r.plan.CommandTimeout}
	began := time.Now()
	cmd.Started = func(id process.ID) error {
		if err := cmp.Or(context.Cause(ctx), c.CommandStarted(id)); err != nil {
			return err
		}
		r.Log.Info("running the command (" + cmp.Or(changes.String(), "forced") + ")")
		if ran = true; r.running != nil {
			r.running(changes, true)
		}
		return nil
	}
	err = cmd.Run(ctx)
	if r.running != nil {
		r.running(changes, false)
	}
	if ctx.Err() != nil && err != nil {
		return ran, err // the next agent waits for the command
	}
	if c.CommandEnded(); err != nil {
		return ran, err
	}
	if err := c.Commit(r.docs, changes); err != nil {
		return true, err
	}
	r.Log.Info("the command succeeded", "took", time.Since(began).Round(time.Millisecond))
	return true, nil
}

func (r run) environment(ctx context.Context) []string {
	const name = "OS_CONFIG_FILES="
	env := slices.DeleteFunc(r.plan.Environment(ctx), func(v string) bool { return strings.HasPrefix(v, name) })
	files := name + strings.Join(r.plan.Cache.Paths(r.docs), ":")
	if len(files) > command.MaxVariable {
		r.Log.Warn("there are too many files for OS_CONFIG_FILES, so it is unset; os-apply-config and deploy then read " + r.plan.Cache.Path(source.ListName))
		return env
	}
	return append(env, files)
}
