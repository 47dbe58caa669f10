package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A planner turns the settings into an agent.Plan. Below the guest's own settings come two
// os-collect-config objects: the boot metadata's, and over it the latest that Heat has sent.
type planner struct {
	*app
	// readOnly is for commands that write nothing; quiet for one that shows warnings itself.
	readOnly, quiet bool

	layers *config.Layers
	base   *config.Config // without metadata
	cfg    *config.Config
	wiring *wiring

	// offered holds the object that each source last gave.
	offered map[string]jsondoc.Value
	// server identifies the boot metadata and settings under which live was received.
	server string
	live   jsondoc.Value
}

func (a *app) newPlanner(readOnly bool) *planner {
	return &planner{app: a, readOnly: readOnly, offered: map[string]jsondoc.Value{}}
}

func isBootSource(name string) bool { return name == "heat_local" || name == "local" }

// isTransport reports whether the named collector is one of Heat's ways to reach a server.
func isTransport(name string) bool { return name != "ec2" && !isBootSource(name) }

// Reload implements agent.Planner.
func (p *planner) Reload(ctx context.Context) (agent.Plan, error) {
	layers, base, err := p.load()
	if err != nil {
		return agent.Plan{}, err
	}
	// Every refusal comes before start, since later plans are made from what that keeps.
	if p.base != nil && p.base.Command != "" && base.Command == "" {
		return agent.Plan{}, errors.New("they have no command, as if the file had been emptied")
	}
	return p.start(ctx, layers, base), nil
}

// look works out the settings for a command that only shows them, and so logs to standard error.
func (p *planner) look(ctx context.Context) error {
	p.quiet = true
	_, err := p.Reload(ctx)
	if err == nil {
		p.warnAbout(p.cfg)
	}
	return err
}

// start makes a plan from settings that are known to be good.
func (p *planner) start(ctx context.Context, layers *config.Layers, base *config.Config) agent.Plan {
	p.layers, p.base = layers, base
	for _, name := range base.Collectors {
		if isBootSource(name) {
			// The collector itself reports what is wrong with its files.
			if result, err := localSource(name, base, slog.New(slog.DiscardHandler)).Fetch(ctx); err == nil {
				p.offered[name] = offeredBy(result.Documents)
			}
		}
	}
	return p.plan()
}

// Learn implements agent.Planner.
func (p *planner) Learn(ctx context.Context, name string, docs []source.Document) (agent.Plan, bool) {
	object := offeredBy(docs)
	if name == "ec2" || jsondoc.Equal(object, p.offered[name]) {
		return agent.Plan{}, false
	}
	p.offered[name] = object
	if isBootSource(name) {
		return p.plan(), true
	}
	if !object.IsSet() || jsondoc.Equal(object, p.live) {
		return agent.Plan{}, false
	}
	if p.live = object; !p.readOnly {
		if err := p.cache(p.cfg).SaveSettings(ctx, p.server, object); err != nil {
			p.log.Error("the settings in the metadata are in use, but will not survive a restart: " + problem.Describe(err))
		}
	}
	return p.plan(), true
}

// offeredBy returns the settings in a source's documents, or an absent value.
func offeredBy(docs []source.Document) jsondoc.Value {
	var objects []jsondoc.Value
	for _, doc := range docs {
		if object := doc.Value.Get(config.MetadataKey); object.Kind() == jsondoc.Object {
			objects = append(objects, object)
		}
	}
	if len(objects) == 0 {
		return jsondoc.Value{}
	}
	return jsondoc.Merge(objects...).Clone()
}

func (p *planner) cache(cfg *config.Config) cache.Cache {
	return cache.Cache{Dir: cfg.CacheDir, BackupDir: cfg.BackupDir, Log: p.log}
}

// resolve works out the settings in force. Metadata cannot make good settings bad: what is wrong in
// it is ignored with a warning.
func (p *planner) resolve() *config.Config {
	var objects []jsondoc.Value
	hash := sha256.New()
	for _, name := range p.base.Collectors {
		if object := p.offered[name]; isBootSource(name) && object.IsSet() {
			objects = append(objects, object)
			fmt.Fprintf(hash, "%x", object.Digest())
		}
	}
	for _, name := range []string{"cfn", "heat", "request", "zaqar"} {
		fmt.Fprintln(hash, describe(name, p.base).identity)
	}
	if server := fmt.Sprintf("%x", hash.Sum(nil)); server != p.server {
		live, err := p.cache(p.base).Settings(server)
		if err != nil && !p.readOnly {
			p.log.Warn("the settings saved from the metadata are not in use: " + err.Error())
		}
		p.server, p.live = server, live
		maps.DeleteFunc(p.offered, func(name string, _ jsondoc.Value) bool { return !isBootSource(name) })
	}
	if p.live.IsSet() {
		objects = append(objects, p.live)
	}
	if len(objects) == 0 {
		return p.base
	}
	cfg, _ := p.layers.Resolve(objects...)
	return cfg
}

func (p *planner) plan() agent.Plan {
	cfg := p.resolve()
	if p.configureLog(cfg, !p.quiet); !p.quiet {
		p.warnAbout(cfg)
	}
	w := p.wire(cfg, p.readOnly, p.wiring)
	plan := agent.Plan{
		Cache: p.cache(cfg), Command: cfg.Command, CommandTimeout: cfg.CommandTimeout.Duration(), Environment: w.environment,
		MinInterval: cfg.MinPollingInterval.Duration(), Interval: cfg.PollingInterval.Duration(),
		Splay: cfg.Splay.Duration(), StartupWait: cfg.StartupWait.Duration(), Deadline: cfg.Deadline.Duration(),
	}
	booted := ""
	if object := p.offered["heat_local"]; object.IsSet() {
		booted = fmt.Sprintf("%x", object.Digest())
	}
	for _, name := range cfg.Collectors {
		if spec, ok := w.spec(name, booted); ok {
			plan.Sources = append(plan.Sources, spec)
		}
	}
	if changed := w.finish(); changed && p.wiring != nil {
		p.log.Info("the settings changed; now polling " + sourceNames(plan))
	}
	p.cfg, p.wiring = cfg, w
	return plan
}

func sourceNames(plan agent.Plan) string {
	var names []string
	for _, spec := range plan.Sources {
		if !slices.Contains(names, spec.Name) {
			names = append(names, spec.Name)
		}
	}
	return cmp.Or(strings.Join(names, ", "), "nothing")
}
