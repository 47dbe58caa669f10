// Package app builds each command's parts from the settings: refresh, deploy, notify, the cfn tools, and the agent's
// results.Manager.
package app

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// An Applier runs deployments and sends signals, in a process of its own.
type Applier struct {
	plan.Program
	settings plan.Settings
	cfg      *config.Config
	cache    cache.Cache
	// agent is zero unless an agent is running us as its command.
	agent process.ID

	// Only a process that hosts the Manager asks Heat anything, so the plan is made when it is first needed.
	planOnce   sync.Once
	planned    *config.Config
	transports []source.Spec
	poller     listPoller
}

// New reads the settings, which are the agent's if it has started us, and applies those of the log.
func New(program plan.Program) (*Applier, error) {
	program.Loader.Helper = true
	settings, err := program.ReadSettings()
	if err != nil {
		return nil, err
	}

	a := &Applier{Program: program, settings: settings, cfg: settings.Config, cache: program.CacheOf(settings.Config)}

	// A daemon that a script has started keeps the variable long after the command has ended.
	if id := a.Env.Get(agent.IDVariable); id != "" && a.cache.CommandRunning() {
		_ = json.Unmarshal([]byte(id), &a.agent) // with no agent, we only wait for our own results
	}

	a.ConfigureLog(a.cfg, plan.AsConfigured)
	// An agent has said once what is wrong with the settings, and each of its commands would say it again.
	if !a.isUnderAgent() {
		a.WarnAbout(a.cfg)
	}

	return a, nil
}

// NewCFNTools reads the settings for one of the programs of heat-cfntools.
func NewCFNTools(program plan.Program) (*cfntools.Tools, error) {
	a, err := New(program)
	if err != nil {
		return nil, err
	}

	sendWait := func(ctx context.Context, wait signal.Wait) error { return a.Signal(ctx, wait, "") }

	return cfntools.New(program, a.cfg, sendWait), nil
}

// Config returns the settings in force.
func (a *Applier) Config() *config.Config { return a.cfg }

func (a *Applier) isUnderAgent() bool { return a.agent != process.ID{} }

// Deploy runs the deployments in OS_CONFIG_FILES, and returns how many are pending. The log has said why each is.
func (a *Applier) Deploy(ctx context.Context) (pending int, err error) {
	return a.withRunner(ctx, results.Caller{Name: "deploy", Agent: a.agent}, func(runner *deploy.Runner) error {
		if runner.IsNested() {
			a.Log.Warn("deploy was called by a deployment that it is running, so this call does nothing")

			return nil
		}

		_, err := runner.Run(ctx, nil)

		return err
	})
}

// withRunner does work in the session of caller.
func (a *Applier) withRunner(
	ctx context.Context, caller results.Caller, work func(*deploy.Runner) error,
) (int, error) {
	// The journal goes away during a shutdown, just when a run's end must be recorded.
	restore := process.SurviveClosedPipes()
	defer restore()

	list, err := results.LoadList(a.givenFiles())
	if err != nil {
		return 0, err
	}
	if err := a.checkOwner(a.OwnerCheck(ctx, a.settings)); err != nil && len(list.Deployments) > 0 {
		return 0, err
	}

	runner := a.runner(ctx, list)
	defer runner.Results.Stop()

	if err := runner.Open(ctx, caller); err != nil {
		return 0, err
	}

	failure := work(runner)
	pending, err := runner.Close(ctx, results.Ending{Failure: a.describe(failure)})

	return pending, cmp.Or(failure, err)
}

// describe returns err in one line with no secret, or "" for nil.
func (a *Applier) describe(err error) string {
	if err == nil {
		return ""
	}

	return a.Logs.Clean(err.Error())
}

func (a *Applier) givenFiles() []string {
	if files, ok := a.Env.Lookup("OS_CONFIG_FILES"); ok {
		return filepath.SplitList(files)
	}

	return a.cache.Listed()
}

// checkOwner returns an error if this guest is a snapshot, and the given files are its original's. check may be nil.
func (a *Applier) checkOwner(check plan.OwnerCheck) error {
	if check == nil {
		return nil
	}

	for _, path := range a.givenFiles() {
		if err := check(path, jsondoc.Value{}); err != nil {
			return err
		}
	}

	return nil
}

// client returns the way to the Manager for a command that was given list.
func (a *Applier) client(list results.List) *results.Client {
	opts := optionsOf(a.Program, a.cfg)
	opts.Heat = a.sender()
	opts.Poll = func(ctx context.Context) (results.List, error) { return a.poll(ctx, list) }

	return results.NewClient(opts, list)
}

func (a *Applier) sender() signal.Sender {
	return senderOf(a.Wire(a.cfg), a.cfg, func(ctx context.Context) *config.Config {
		a.plan(ctx)

		return a.planned
	})
}

// plan works out the transports and the server's credentials, as the agent would.
func (a *Applier) plan(ctx context.Context) {
	a.planOnce.Do(func() {
		planner := plan.New(a.Program, plan.Assist)
		a.transports = slices.DeleteFunc(planner.Start(ctx, a.settings).Sources, func(spec source.Spec) bool {
			return !isUsableTransport(spec)
		})
		a.planned = planner.Config()
	})
}

func isUsableTransport(spec source.Spec) bool {
	_, isIncomplete := spec.Source.(source.Down)

	return spec.Transport && !isIncomplete
}

var errAgentsSettings = errors.New("the agent has stopped, and only it has the settings to poll with")

// poll asks the transport that gave list or, if that is not one of ours, the first. With none, and for a list that
// is not Heat's, the files are all there is to go by.
func (a *Applier) poll(ctx context.Context, list results.List) (results.List, error) {
	if !list.FromHeat() && len(list.Deployments) > 0 {
		return results.LoadList(a.givenFiles())
	}

	a.plan(ctx)
	switch {
	case len(a.transports) == 0 && list.FromHeat() && a.isUnderAgent():
		return results.List{}, errAgentsSettings
	case len(a.transports) == 0:
		return results.LoadList(a.givenFiles())
	}

	isGiven := func(spec source.Spec) bool { return spec.Name == list.Document }
	spec := a.transports[max(slices.IndexFunc(a.transports, isGiven), 0)]

	polled, err := a.poller.poll(ctx, a.cache, spec)
	if err != nil {
		return results.List{}, fmt.Errorf("%s: %w", spec.Name, err)
	}
	polled.Path = list.Path

	return polled, nil
}
