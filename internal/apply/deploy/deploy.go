// Package deploy runs Heat's software deployments, each once, and delivers their results.
//
// Running and delivering are separate jobs over one record for each deployment, and both look at the
// newest metadata before each step. It keeps heat-agents' markers, so that either can take over from
// the other.
package deploy

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// Settings are the guest's choices about deployments. The [deploy] section documents them.
type Settings struct {
	// Dir holds the markers, results and logs.
	Dir       string
	ScriptDir string
	RunDir    string
	// CompletedDir holds the markers of TripleO's 99-refresh-completed.
	CompletedDir string
	HookDirs     []string
	IgnoreGroups []string
	CloudInit    machine.CloudInit

	CloudInitWait  time.Duration
	RunTimeout     time.Duration
	OnInterrupt    string
	InterruptGrace time.Duration
	MaxReboots     int
	KeepResults    int
	MaxLogSize     int64

	// MinPause and Interval are the agent's shortest pause between polls, and the one at rest.
	MinPause time.Duration
	Interval time.Duration
}

// Metadata is what is known of Heat's list. A *listing.Tracker is the real one.
type Metadata interface {
	// Newest returns the newest list that has been seen, and whether that was long ago.
	Newest() (newest listing.Listing, stale bool)
	// Confirm returns nil once Newest is what a new poll gave.
	Confirm(context.Context) error
}

// A Runner runs deployments. Statuses needs only Settings, Alone, Phases, FindHook and Now.
type Runner struct {
	Settings
	// Service says that the service started us. It calls again for what is pending, and unlike a
	// one-shot run it cannot be what cloud-init is waiting for.
	Service bool
	// Env is the environment of scripts and hooks.
	Env []string
	// Alone says that all of the agent's command is known, so that no other program signals anything.
	Alone bool
	// Phases is zero unless the command is refresh.
	Phases Phases

	Metadata Metadata
	FindHook func(deployment.Deployment) (deployment.Deployment, hook.Hook)
	Send     func(context.Context, signal.Signal) error
	// AgentStopping reports whether the agent has been told to stop.
	AgentStopping func() bool
	// SystemStopping says that the system is stopping or is about to, or returns "".
	SystemStopping func(context.Context) string
	// Reboot tells the machine to reboot, by a program that gets the given environment.
	Reboot func(context.Context, process.Env) error
	Now    func() process.Moment
	Log    *slog.Logger
	// Tell writes to the console.
	Tell func(logging.Notice)
}

// An Outcome is what is left to do after Run.
type Outcome struct {
	// Pending counts the deployments that must be looked at again, and Recall says when.
	Pending int
	Recall  cache.Recall
	// Nested says that nothing was looked at, because a deploy that is still at work started this one.
	Nested bool
	// Rebooting says that the machine is to go down for a deployment, so nothing more should be started.
	Rebooting bool
}

// Add returns what is left to do after both o and other.
func (o Outcome) Add(other Outcome) Outcome {
	if other.Pending > 0 {
		w := &wait{within: other.Recall.Within, until: other.Recall.Until, retry: other.Recall.Retry}
		o.Recall = addTo(o.Recall, w, other.Recall.Reason)
	}
	o.Pending += other.Pending
	o.Nested = o.Nested || other.Nested
	o.Rebooting = o.Rebooting || other.Rebooting

	return o
}

// Run does what each of the given deployments still needs. One that fails does not stop the others,
// and once its failure is signalled it is not pending.
func (r *Runner) Run(ctx context.Context, given listing.Listing) (Outcome, error) {
	return newSession(r, given).runIfNeeded(ctx)
}

func (s *session) runIfNeeded(ctx context.Context) (Outcome, error) {
	if s.IsNested(s.given) {
		s.Log.Warn("deploy was called by a deployment that it is running, so this call does nothing")

		return Outcome{Nested: true}, nil
	}

	if len(s.given.Deployments) == 0 && !s.HasRun() {
		return Outcome{}, nil
	}

	outcome, err := s.run(ctx)

	// A guest that leaves all its deployments to other programs has no use for markers.
	isOurs := func(d deployment.Deployment) bool { return !s.ignores(d.Group) || s.followsPhases(d) }
	if problem.CodeOf(err) == problem.MarkersUnusable && !slices.ContainsFunc(s.given.Deployments, isOurs) {
		return Outcome{}, nil
	}

	return outcome, err
}

// HasRun reports whether deploy has ever used the folder of markers.
func (s Settings) HasRun() bool {
	used, _ := durable.Exists(stateDir(s.Dir))

	return used
}

// ignores reports whether no hook runs the deployments of group: they are for the phases, or another program.
func (s Settings) ignores(group string) bool {
	return group == deployment.ApplyConfig || group == deployment.Ungrouped || slices.Contains(s.IgnoreGroups, group)
}
