// Package apply is what the agent's command does with the metadata. It builds refresh, deploy and notify
// from the settings and from what the agent has handed over.
package apply

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// An Applier runs deployments and sends signals, in a process of its own.
type Applier struct {
	plan.Program
	settings plan.Settings
	cfg      *config.Config
	cache    cache.Cache
	// handover is nil unless an agent is running us as its command.
	handover *cache.Handover

	// Most runs never ask Heat anything, so the sources are worked out when they are first needed.
	planOnce   sync.Once
	planner    *plan.Planner
	sources    []source.Spec
	transports []source.Spec
	key        signal.Key
}

// New reads the settings, which are the agent's if it has handed them over, and applies those of the log.
func New(program plan.Program) (*Applier, error) {
	program.Loader.Helper = true
	settings, err := program.ReadSettings()
	if err != nil {
		return nil, err
	}

	a := &Applier{Program: program, cache: program.CacheOf(settings.Config)}
	if handover, found := a.cache.Handover(); found && a.isUnderAgent() {
		a.handover = &handover
		settings.Layers.AddSourceSettings(handover.Settings)
		settings.Config, _ = settings.Layers.Resolve() // the agent has checked them
	}
	a.settings = settings
	a.cfg = settings.Config

	a.ConfigureLog(a.cfg, plan.AsConfigured)
	// An agent has said once what is wrong with the settings, and each of its commands would say it again.
	if a.handover == nil {
		a.WarnAbout(a.cfg)
	}

	return a, nil
}

// Config returns the settings in force.
func (a *Applier) Config() *config.Config { return a.cfg }

func (a *Applier) isUnderAgent() bool { return a.Env.Get(config.HandoverVariable) != "" }

// A Rest is what Deploy has left to do.
type Rest struct {
	// Pending counts deployments. The log has said why each is.
	Pending int
	// Recalled says that the service will call again, so that nobody need act on it.
	Recalled bool
}

// Deploy runs the deployments in OS_CONFIG_FILES.
func (a *Applier) Deploy(ctx context.Context) (Rest, error) {
	// The journal goes away during a shutdown, just when a run's end must be recorded.
	restore := process.SurviveClosedPipes()
	defer restore()

	given, err := listing.Load(a.givenFiles())
	if err != nil {
		return Rest{}, err
	}

	runner := a.runner(given)
	if len(given.Deployments) > 0 {
		if err := a.checkInstance(ctx, given); err != nil {
			return Rest{}, err
		}

		runner.Env = a.hookEnvironment()
	}

	// If we are killed or fail, a command that hides our exit code must not pass for having finished.
	if !runner.IsNested(given) {
		a.recall(a.unfinished("deploy"))
	}

	outcome, err := runner.Run(ctx, given)
	if err != nil || outcome.Nested {
		return Rest{}, err
	}

	return a.restAfter(outcome), nil
}

// unfinished returns the recall that stands while the named command is at work.
func (a *Applier) unfinished(name string) cache.Recall {
	return cache.Recall{
		Reason: name + " ended before it had finished",
		Retry:  true,
		Within: a.cfg.PollingInterval.Duration(),
	}
}

// restAfter leaves the recall that outcome needs, or none.
func (a *Applier) restAfter(outcome deploy.Outcome) Rest {
	if outcome.Pending > 0 {
		return Rest{Pending: outcome.Pending, Recalled: a.recall(outcome.Recall)}
	}

	if a.handover != nil {
		a.cache.TakeRecall()
	}

	return Rest{}
}

// recall asks the agent that is running us, if one is, to do so again. It reports whether a service will.
func (a *Applier) recall(recall cache.Recall) bool {
	if a.handover == nil {
		return false
	}

	recall.Reason = a.Logs.Clean(recall.Reason)
	if err := a.cache.WriteRecall(recall); err != nil {
		a.Log.Warn("the agent cannot be asked to call deploy again: " + err.Error())

		return false
	}

	return a.handover.Service
}

func (a *Applier) givenFiles() []string {
	if files, ok := a.Env.Lookup("OS_CONFIG_FILES"); ok {
		return filepath.SplitList(files)
	}

	return a.cache.Listed()
}

func (a *Applier) runner(given listing.Listing) *deploy.Runner {
	board := status.For(a.cfg.StatusDir, a.cfg.CacheDir)
	tracker := listing.NewTracker(listing.Options{
		Given:    given,
		Cache:    a.cache,
		Handover: a.handover,
		Service: func() status.Report {
			report, _ := board.Read() // a service that we may not ask is of no help

			return report
		},
		Poll:     func(ctx context.Context) ([]source.Document, error) { return a.poll(ctx, given) },
		Interval: a.cfg.PollingInterval.Duration(),
	})
	sender := a.sender()

	runner := newRunner(a.Program, a.cfg)
	runner.Service = a.handover != nil && a.handover.Service
	runner.Metadata = tracker
	runner.AgentStopping = a.agentIsStopping
	runner.SystemStopping = machine.Systemd(a.cfg.Deploy.SystemdDir).Stopping
	runner.Reboot = a.reboot
	runner.Send = func(ctx context.Context, signal signal.Signal) error {
		return a.noteSignal(sender.Send(ctx, signal))
	}

	return runner
}

func (a *Applier) agentIsStopping() bool {
	if a.handover == nil {
		return false
	}

	now, _ := a.cache.Handover()

	return now.Stopping
}

func (a *Applier) sender() signal.Sender {
	sender := NewSender(a.Wire(a.cfg), a.cfg)
	sender.Key = func(ctx context.Context) signal.Key {
		a.planSources(ctx)

		return a.key
	}

	return sender
}

// noteSignal tells the agent that is running us, if one is, to poll soon. It returns err, and does
// nothing if that says that the signal failed.
func (a *Applier) noteSignal(err error) error {
	if err == nil && a.isUnderAgent() {
		a.cache.NoteSignal()
	}

	return err
}

// planSources works out the transports and the [cfn] key, as the agent would.
func (a *Applier) planSources(ctx context.Context) {
	a.planOnce.Do(func() {
		a.planner = plan.New(a.Program, plan.Assist)
		a.sources = a.planner.Start(ctx, a.settings).Sources
		for _, spec := range a.sources {
			if _, incomplete := spec.Source.(source.Down); spec.Transport && !incomplete {
				a.transports = append(a.transports, spec)
			}
		}

		cfg := a.planner.Config()
		a.key = signal.Key{Access: cfg.CFN.AccessKey, Secret: cfg.CFN.SecretKey, Endpoints: catalog.CFNEndpoints(cfg)}
	})
}

// poll asks the transport that gave the list or, if that is not one of ours, all of them.
func (a *Applier) poll(ctx context.Context, given listing.Listing) ([]source.Document, error) {
	a.planSources(ctx)

	specs := a.transports
	for _, spec := range a.transports {
		if spec.Name == given.Document {
			specs = []source.Spec{spec}
		}
	}
	if len(specs) == 0 {
		return nil, listing.ErrNoTransport
	}

	// The attempt that needs this poll is itself repeated, so it only outwaits a Heat that is slow.
	ctx = retry.With(ctx, retry.Policy{OutwaitUntil: time.Now().Add(5 * time.Minute)})

	var all []source.Document
	for _, spec := range specs {
		docs, err := agent.Peek(ctx, a.cache, spec)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", spec.Name, err)
		}
		all = append(all, docs...)
	}

	return all, nil
}
