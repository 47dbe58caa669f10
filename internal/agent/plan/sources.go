package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// A builtSource is a source, with the settings that it was built from.
type builtSource struct {
	settings string
	source   source.Source
	client   *transport.Client
}

// specs returns the collectors that have settings or were asked for. server is source.Spec.Server.
func (w *Wiring) specs(server string, probes probes) []source.Spec {
	var specs []source.Spec
	for _, name := range w.cfg.Collectors {
		kind, _ := catalog.Lookup(name)
		description := kind.Describe(w.cfg)
		isRefused := w.refusals.bySource[name] != nil
		if isRefused || isConfigured(kind, description, w.cfg) || isAskedFor(kind, w.cfg) {
			spec := w.spec(kind, description, server)
			spec.Source = w.source(kind, description, spec, probes[probeKey(kind, description)])
			specs = append(specs, spec)
		}
	}

	return specs
}

// isConfigured reports whether a collector has any settings, or needs none.
func isConfigured(kind catalog.Kind, description catalog.Description, cfg *config.Config) bool {
	missing := missingKeys(kind, description, cfg)

	return len(missing) == 0 || len(missing) < len(description.Needs) || description.Mentioned
}

func missingKeys(kind catalog.Kind, description catalog.Description, cfg *config.Config) []string {
	var missing []string
	for _, key := range description.Needs {
		if !cfg.IsSet(kind.Name + "." + key) {
			missing = append(missing, key)
		}
	}

	return missing
}

// isAskedFor reports whether someone wants a collector that has no settings, so that it is a failure.
func isAskedFor(kind catalog.Kind, cfg *config.Config) bool {
	if !cfg.IsSet("DEFAULT.collectors") {
		return false
	}
	if slices.Contains(cfg.Offered, kind.Name) {
		return true
	}

	// If the metadata names a transport, the guest's list of collectors only limits that choice.
	hasChosen := slices.ContainsFunc(cfg.Offered, func(name string) bool {
		return catalog.IsTransport(name) && slices.Contains(cfg.Collectors, name)
	})

	return collectorsAreNamed(cfg) && !hasChosen
}

// collectorsAreNamed reports whether the guest's own settings list the collectors.
func collectorsAreNamed(cfg *config.Config) bool {
	return cfg.IsOwn("DEFAULT.collectors")
}

func (w *Wiring) spec(kind catalog.Kind, description catalog.Description, server string) source.Spec {
	spec := source.Spec{
		Name:             kind.Name,
		Identity:         fmt.Sprintf("%x", sha256.Sum256([]byte(description.Identity))),
		ResourceSettings: description.ResourceSettings,
		DeploymentKeys:   description.DeploymentKeys,
		Transport:        kind.Role == catalog.Transport,
		Boot:             kind.Role == catalog.Boot,
		NamesDocuments:   kind.NamesDocuments,
		Queue:            kind.Queue,
		Optional:         description.Optional && !collectorsAreNamed(w.cfg),
		Timeout:          description.Timeout,
	}
	// A queue's name is unique, and its saved data is the only copy.
	if !kind.Queue {
		spec.Server = server
	}

	if w.refusals.bySource[kind.Name] != nil {
		spec.Identity = "refused" // no saved data has this one
		spec.Optional = w.refusals.total == nil
	}

	return spec
}

// source builds a source only if its settings are new, so that it keeps its connections and what it
// has learned. probe may be nil.
func (w *Wiring) source(
	kind catalog.Kind, description catalog.Description, spec source.Spec, probe source.Source,
) source.Source {
	limit := w.sourceTimeout(kind, description)
	settings := fmt.Sprintln(kind.Name, spec.Identity, spec.Server, description.Settings, limit, sharedSettings(w.cfg))

	built := w.sources[kind.Name]
	for _, earlier := range w.earlier {
		if built == nil && earlier.settings == settings {
			built = earlier
		}
	}
	if built == nil {
		built = w.build(kind, description, spec, probe)
		built.settings = settings
	}

	w.sources[kind.Name] = built

	return built.source
}

func (w *Wiring) build(
	kind catalog.Kind, description catalog.Description, spec source.Spec, probe source.Source,
) *builtSource {
	if err := w.refusals.bySource[kind.Name]; err != nil {
		return &builtSource{source: source.Down{Err: err}}
	}

	if missing := missingKeys(kind, description, w.cfg); len(missing) > 0 {
		err := problem.New(problem.SettingsIncomplete, "[%s] has no %s", kind.Name, strings.Join(missing, ", ")).
			WithFix("set them in /etc/os-collect-config.conf, or check that the boot metadata has reached this guest " +
				"(`os-collect-config config`)")

		return &builtSource{source: source.Down{Err: err}}
	}

	trust := w.store(trustChoice{ownCA: description.CA, insecureBy: description.InsecureBy})
	client := w.client(trust, w.sourceTimeout(kind, description), routeOf(description), spec.Transport)
	store := w.CacheOf(w.cfg)

	parts := catalog.Parts{
		BootCanWait: hasTransport(w.cfg) || !slices.ContainsFunc(w.cfg.Collectors, catalog.IsTransport),
		Config:      w.cfg,
		Client:      client,
		UserData:    w.userData(),
		Earlier:     probe,
		SavedThisBoot: func() bool {
			saved, _ := store.Saved(spec) // if it cannot be read, the source is asked

			return saved.ThisBoot
		},
		Log: w.Log,
	}

	return &builtSource{source: kind.New(parts), client: client}
}

// sourceTimeout lets only a transport's grow: the others may be absent, and must not hold anything up.
func (w *Wiring) sourceTimeout(kind catalog.Kind, description catalog.Description) timeout {
	if kind.Role != catalog.Transport {
		return timeout{first: description.Timeout}
	}

	return w.timeoutOf(kind.Name, description.Timeout, longestPoll)
}

func routeOf(description catalog.Description) route {
	if description.Direct {
		return direct
	}

	return proxied
}
