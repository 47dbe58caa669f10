// Package agent schedules the sources and decides when to run the command. It knows no HTTP and no
// concrete source.
//
// Agent.Once does one cycle, and a Service goes on for ever. All that a Service knows is one value,
// a state, which only state.handle changes: it takes an event, and returns the actions that follow.
// Service.Run performs them. Polls and runs of the command work on copies in goroutines of their own,
// and send back events.
package agent

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A Plan is what to poll and what to run.
type Plan struct {
	// Sources are in the order of OS_CONFIG_FILES. One that is listed twice is polled once.
	Sources []source.Spec
	// Candidate has the settings that the metadata gives and that have yet to work, if there are any.
	Candidate Candidate
	Cache     cache.Cache

	// Command may be empty: the cache is then kept up to date, and nothing is marked as applied.
	Command        string
	CommandTimeout time.Duration
	// Environment returns the command's, but for OS_CONFIG_FILES. It is called under the cache's lock.
	Environment func(context.Context) []string

	// The pause between polls doubles from MinInterval to Interval.
	MinInterval time.Duration
	Interval    time.Duration
	// Splay is the longest that a service waits before its first poll.
	Splay time.Duration
	// StartupWait is how long a source that has yet to answer holds up the command.
	StartupWait time.Duration
	// Deadline, if not 0, bounds a one-shot run's wait for the lock, and each of its fetches.
	Deadline time.Duration
}

// A Planner keeps the Plan in step with the settings. Its methods are not called concurrently. A
// source whose settings are the same must be the same Source in the next Plan.
type Planner interface {
	// Reload reads the settings again. After an error the last Plan stays.
	Reload(ctx context.Context) (Plan, error)
	// Learn is given a source's documents, which may hold settings, and reports whether they
	// made a new Plan.
	Learn(ctx context.Context, name string, docs []source.Document) (Plan, bool)
	// Promote says that the named source of the Candidate has worked, and returns the Plan that uses it.
	Promote(ctx context.Context, name string) Plan
	// Review is called before each poll, and reports whether the instance id or the boot metadata has changed in a
	// way that makes a new Plan. It must be cheap when nothing has changed.
	Review(ctx context.Context) (Plan, bool)
}

// An Agent runs plans.
type Agent struct {
	Planner Planner
	Results Results
	Streams child.Streams
	Log     *slog.Logger
	// RunCommand replaces child.Command.Run, for simulations in virtual time.
	RunCommand func(context.Context, child.Command) error
}

// distinct returns each of the plan's sources once.
func (p Plan) distinct() []source.Spec {
	var specs []source.Spec
	for _, spec := range p.Sources {
		repeated := slices.ContainsFunc(specs, func(earlier source.Spec) bool { return earlier.Name == spec.Name })
		if !repeated {
			specs = append(specs, spec)
		}
	}

	return specs
}

// collected pairs each of the plan's sources with its documents, given the snapshots by name.
func (p Plan) collected(held map[string]snapshot) []source.Collected {
	all := make([]source.Collected, len(p.Sources))
	for i, spec := range p.Sources {
		all[i] = source.Collected{Spec: spec, Documents: held[spec.Name].Documents}
	}

	return all
}
