package plan

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/fingerprint"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// isUsable reports whether cfg polls a transport, and has all that it needs.
func isUsable(kind catalog.Kind, cfg *config.Config) bool {
	return slices.Contains(cfg.Collectors, kind.Name) && len(missingKeys(kind, kind.Describe(cfg), cfg)) == 0
}

func hasTransport(cfg *config.Config) bool {
	return slices.ContainsFunc(catalog.Transports(), func(kind catalog.Kind) bool { return isUsable(kind, cfg) })
}

// isChosen reports whether the guest has chosen the value that a setting has in cfg, rather than
// copied it from what Heat sent.
func isChosen(cfg *config.Config, name string, items, known []string) bool {
	return cfg.IsOwn(name) && !slices.Contains(known, fingerprint.Of(name, items...))
}

func workingOf(kind catalog.Kind, cfg *config.Config, known []string) cache.Working {
	working := cache.Working{Name: kind.Name, Values: cfg.Offerable(kind.Name)}
	for _, name := range slices.Sorted(maps.Keys(working.Values)) {
		if isChosen(cfg, name, working.Values[name], known) {
			working.Own = append(working.Own, name)
		}
	}

	return working
}

// keepWorkingTransport keeps the transport that last worked in force, if the metadata has changed or removed it.
// A change in the guest's own settings counts at once. resolveAll makes a new Config each time.
func (p *Planner) keepWorkingTransport(resolveAll func() *config.Config) resolution {
	wanted := resolveAll()

	history := p.saved.History
	if history == nil || !catalog.IsTransport(history.Working.Name) {
		return resolution{inForce: wanted}
	}

	working, _ := catalog.Lookup(history.Working.Name)
	changed := changedByHeat(wanted, history)
	isListed := slices.Contains(wanted.Collectors, working.Name)
	isListChosen := wanted.IsOwn(fingerprint.CollectorsSetting) &&
		!slices.Contains(history.Known, fingerprint.Collectors(wanted))

	if isListed && len(changed) == 0 || !isListed && isListChosen {
		return resolution{inForce: wanted}
	}

	resolved := resolution{
		inForce:   resolveAll(),
		candidate: wanted,
		working:   working.Name,
		toTry:     successors(working, wanted),
		keys:      history.Keys,
	}
	for _, name := range changed {
		resolved.inForce.Restore(name, history.Working.Values[name])
	}
	resolved.inForce.Collectors = resolved.collectors()

	return resolved
}

// changedByHeat names the settings of the working transport to which the metadata has given other values.
func changedByHeat(wanted *config.Config, history *cache.History) []string {
	old := history.Working
	values := wanted.Offerable(old.Name)

	var changed []string
	for _, setting := range wanted.Settings() {
		name := setting.Name()
		if setting.Section != old.Name || slices.Equal(values[name], old.Values[name]) {
			continue
		}

		wasRemoved := slices.Contains(old.Own, name) && !wanted.IsOwn(name)
		if !wasRemoved && !isChosen(wanted, name, values[name], history.Known) {
			changed = append(changed, name)
		}
	}

	return changed
}

// successors returns the transports that are to replace the working one. If the working transport is
// still wanted, it is the only successor: another may answer with metadata that Heat left there long ago.
func successors(working catalog.Kind, wanted *config.Config) []catalog.Kind {
	usable := slices.DeleteFunc(catalog.Transports(), func(kind catalog.Kind) bool { return !isUsable(kind, wanted) })

	isOffered := len(wanted.Offered) == 0 || slices.Contains(wanted.Offered, working.Name)
	if isUsable(working, wanted) && isOffered {
		return []catalog.Kind{working}
	}

	return usable
}

// collectors returns the candidate's, with the working transport in the place of those to be tried.
func (r resolution) collectors() []string {
	var names []string
	for _, name := range r.candidate.Collectors {
		isTried := slices.ContainsFunc(r.toTry, func(kind catalog.Kind) bool { return kind.Name == name })

		switch {
		case !isTried && name != r.working:
			names = append(names, name)
		case !slices.Contains(names, r.working):
			names = append(names, r.working)
		}
	}

	if !slices.Contains(names, r.working) {
		names = append(names, r.working)
	}

	return names
}

// checkAnswer refuses an answer that has nothing in common with the server's metadata, such as a health page.
func (r resolution) checkAnswer(name string, docs []source.Document) error {
	kind, _ := catalog.Lookup(name)
	if !kind.Unverified || len(r.keys) == 0 || offeredBy(docs).IsSet() {
		return nil
	}

	known := slices.Clone(r.keys)
	for _, key := range kind.Describe(r.candidate).DeploymentKeys {
		known = append(known, fingerprint.Of("key", key))
	}
	if slices.ContainsFunc(fingerprint.Keys(docs), func(key string) bool { return slices.Contains(known, key) }) {
		return nil
	}

	return errors.New("it answers with a JSON object that has none of the keys of this server's metadata")
}

// candidate builds the sources of r's candidate. server is source.Spec.Server.
func (w *Wiring) candidate(r resolution, server string) agent.Candidate {
	candidate := agent.Candidate{Replaces: r.working, Check: r.checkAnswer}

	wiring := *w
	wiring.cfg = r.candidate
	wiring.sources = w.candidateSources

	for _, kind := range r.toTry {
		description := kind.Describe(r.candidate)
		spec := wiring.spec(kind, description, server)
		spec.Source = wiring.source(kind, description, spec, nil)
		candidate.Sources = append(candidate.Sources, spec)
	}

	return candidate
}

// Promote implements agent.Planner.
func (p *Planner) Promote(ctx context.Context, name string) agent.Plan {
	kind, _ := catalog.Lookup(name)

	history := p.historyWith(p.saved.Live)
	history.Working = workingOf(kind, p.candidate, history.Known)
	p.saveLive(ctx, p.saved.Live, history)

	return p.makePlan(nil)
}
