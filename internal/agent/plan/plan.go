// Package plan turns the settings and the boot metadata into an agent.Plan: the sources to poll, with
// their clients and trust, and the command to run.
package plan

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/identity"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// A Program is what planning takes from the process that it is in.
type Program struct {
	Loader  *config.Loader
	Env     process.Env
	Version string
	// UserData is shared by all that reads user_data, so that it is unwrapped once for each change.
	UserData *userdata.Cache
	// Logs is configured by the settings, and Log writes to it.
	Logs *logging.Log
	Log  *slog.Logger
	// StderrIsJournal says that systemd reads standard error.
	StderrIsJournal bool
}

// A Purpose is what plans are made for.
type Purpose int

const (
	// Collect keeps the cache.
	Collect Purpose = iota
	// Preview writes nothing, and logs as Collect does.
	Preview
	// Inspect writes nothing, logs to standard error, and leaves warnings about the settings to its caller.
	Inspect
	// Assist writes nothing, and leaves the log to its caller: deploy, notify or signal.
	Assist
)

// A Planner makes plans, and implements agent.Planner. Below the guest's own settings come two
// os-collect-config objects: the boot metadata's, and over it the latest that Heat has sent.
type Planner struct {
	Program

	purpose  Purpose
	settings Settings
	// cfg is the settings with the metadata, and wiring what was built from it.
	cfg    *config.Config
	wiring *Wiring

	// offered holds the object that each source last gave.
	offered map[string]jsondoc.Value
	// owner is the server that the guest's own settings and boot data describe, and saved is the settings
	// that Heat has sent to that server.
	owner owner
	saved cache.Settings
	// candidate is cfg as it will be once the plan's Candidate has worked. It is nil if there is none.
	candidate *config.Config

	// history tells what on the disk is another instance's, and reviewed stamps the files that decide that.
	history  identity.History
	reviewed stamp.Stamp
	// refusal is nil unless the guest is a copy that is left with no way to reach Heat.
	refusal error
}

// New returns a Planner. Start or Reload makes its first plan.
func New(program Program, purpose Purpose) *Planner {
	return &Planner{Program: program, purpose: purpose, offered: map[string]jsondoc.Value{}}
}

// Config returns the settings of the latest plan, with what the metadata adds.
func (p *Planner) Config() *config.Config { return p.cfg }

// Wiring returns the clients and trust of the latest plan.
func (p *Planner) Wiring() *Wiring { return p.wiring }

func (p *Planner) isReadOnly() bool { return p.purpose != Collect }

// Start makes a plan from settings that are known to be good.
func (p *Planner) Start(ctx context.Context, settings Settings) agent.Plan {
	isFirst := p.cfg == nil
	p.settings = settings
	p.reviewed = stamp.Stamp{}

	// The first plan sets up the log, but that is too late for the debug lines about the boot data.
	if isFirst && settings.Config.Log.Debug {
		p.configureLog(settings.Config)
	}

	plan := p.makePlan(p.readBootData(ctx))
	if isFirst && plan.Command == "" && p.purpose == Collect {
		p.Log.Warn("no command is set, so the cache is kept up to date and nothing is run")
	}

	return plan
}

// Reload implements agent.Planner.
func (p *Planner) Reload(ctx context.Context) (agent.Plan, error) {
	settings, err := p.ReadSettings()
	if err != nil {
		return agent.Plan{}, err
	}

	// All checks come before Start, which keeps the settings for later plans.
	hadCommand := p.settings.Config != nil && p.settings.Config.Command != ""
	if hadCommand && settings.Config.Command == "" {
		return agent.Plan{}, errors.New("they have no command, as if the file had been emptied")
	}

	return p.Start(ctx, settings), nil
}

// Refresh makes the plan again, with any newer settings that another agent has saved.
func (p *Planner) Refresh() agent.Plan {
	p.owner = owner{}
	p.saved = cache.Settings{}

	return p.makePlan(nil)
}

// Learn implements agent.Planner.
func (p *Planner) Learn(ctx context.Context, name string, docs []source.Document) (agent.Plan, bool) {
	kind, _ := catalog.Lookup(name)
	object := offeredBy(docs)
	isNew := !jsondoc.Equal(object, p.offered[name])

	switch {
	case kind.Role == catalog.Boot && isNew:
		p.offered[name] = object

	case kind.Role == catalog.Transport && len(docs) > 0:
		p.offered[name] = object
		isNew = isNew && object.IsSet() && !jsondoc.Equal(object, p.saved.Live)
		p.notePoll(ctx, kind, docs, isNew)

	default:
		return agent.Plan{}, false
	}

	if !isNew {
		return agent.Plan{}, false
	}

	return p.makePlan(nil), true
}

// CacheOf returns the cache that cfg names.
func (p Program) CacheOf(cfg *config.Config) cache.Cache {
	return cache.Cache{Dir: cfg.CacheDir, BackupDir: cfg.BackupDir, Log: p.Log}
}

func (p *Planner) configureLog(cfg *config.Config) {
	switch p.purpose {
	case Collect, Preview:
		p.ConfigureLog(cfg, AsConfigured)
	case Inspect:
		p.ConfigureLog(cfg, ToStderr)
	case Assist:
	}
}

// makePlan is given the sources that have just read the boot data, if any have.
func (p *Planner) makePlan(probes probes) agent.Plan {
	resolved := p.resolve()
	cfg := resolved.inForce
	p.candidate = resolved.candidate
	p.refusal = resolved.refusals.total

	p.configureLog(cfg)
	if p.purpose == Collect || p.purpose == Preview {
		p.WarnAbout(cfg)
	}

	if !p.isReadOnly() {
		p.CloseKeyFiles(p.settings.Config)
	}

	wiring := p.wire(cfg, p.isReadOnly(), p.wiring)
	wiring.refusals = resolved.refusals
	plan := agent.Plan{
		Sources:        wiring.specs(p.owner.boot, probes),
		Candidate:      wiring.candidate(resolved, p.owner.boot),
		Cache:          p.CacheOf(cfg),
		Command:        cfg.Command,
		CommandTimeout: cfg.CommandTimeout.Duration(),
		Environment:    wiring.commandEnvironment,
		MinInterval:    cfg.MinPollingInterval.Duration(),
		Interval:       cfg.PollingInterval.Duration(),
		Splay:          cfg.Splay.Duration(),
		StartupWait:    cfg.StartupWait.Duration(),
		Deadline:       cfg.Deadline.Duration(),
	}

	if p.wiring != nil && wiring.closeUnused(p.wiring) {
		p.Log.Info("the settings changed; now polling " + SourceNames(plan))
	}
	p.cfg = cfg
	p.wiring = wiring

	return plan
}

// SourceNames lists what plan polls, for the log.
func SourceNames(plan agent.Plan) string {
	var names []string
	for _, spec := range plan.Sources {
		if !slices.Contains(names, spec.Name) {
			names = append(names, spec.Name)
		}
	}

	return cmp.Or(strings.Join(names, ", "), "nothing")
}
