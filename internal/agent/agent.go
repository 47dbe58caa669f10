// Package agent schedules the sources and decides when to run the command. It knows no HTTP and no
// concrete source.
package agent

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/command"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A Plan is what to poll and what to run.
type Plan struct {
	// Sources are in the order of OS_CONFIG_FILES. One that is listed twice is polled once.
	Sources []source.Spec
	Cache   cache.Cache

	// Command may be empty: the cache is then kept up to date, and nothing is marked as applied.
	Command        string
	CommandTimeout time.Duration
	// Environment returns the command's, but for OS_CONFIG_FILES. It is called under the cache's lock.
	Environment func(context.Context) []string
	// SourceSettings go into the cache.Handover.
	SourceSettings jsondoc.Value
	// Outstanding, if not nil, reports whether docs call for the command although they have been
	// applied, as when an older version gave up on a result.
	Outstanding func(docs []source.Document) bool

	MinInterval, Interval, Splay, StartupWait time.Duration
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
}

// An Agent runs plans.
type Agent struct {
	Planner Planner
	Streams command.Streams
	Log     *slog.Logger
}

// distinct returns each of the plan's sources once.
func (p Plan) distinct() (specs []source.Spec) {
	for _, spec := range p.Sources {
		if !slices.ContainsFunc(specs, func(s source.Spec) bool { return s.Name == spec.Name }) {
			specs = append(specs, spec)
		}
	}
	return specs
}

// assemble returns the documents for the command, given each source's own.
func (p Plan) assemble(held map[string][]source.Document) ([]source.Document, []error) {
	all := make([]source.Collected, len(p.Sources))
	for i, spec := range p.Sources {
		all[i] = source.Collected{Spec: spec, Documents: held[spec.Name]}
	}
	return source.Assemble(all)
}
