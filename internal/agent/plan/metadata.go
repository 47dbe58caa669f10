package plan

import (
	"context"
	"log/slog"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// bootKinds returns the sources of boot data, the weakest first. Those that are not among the
// collectors still supply settings, so that `doctor cfn` finds the server's keys.
func (p *Planner) bootKinds() (unnamed, named []catalog.Kind) {
	collectors := p.settings.Config.Collectors

	for _, kind := range catalog.Kinds() {
		if kind.Role == catalog.Boot && !slices.Contains(collectors, kind.Name) {
			unnamed = append(unnamed, kind)
		}
	}
	for _, name := range collectors {
		if kind, _ := catalog.Lookup(name); kind.Role == catalog.Boot {
			named = append(named, kind)
		}
	}

	return unnamed, named
}

// probes are the sources that the planner itself has fetched from, by probeKey. The collectors reuse
// the probes' documents.
type probes map[string]source.Source

func probeKey(kind catalog.Kind, description catalog.Description) string {
	return kind.Name + " " + description.Identity
}

// readBootData notes the settings that the boot data offers.
func (p *Planner) readBootData(ctx context.Context) probes {
	cfg := p.settings.Config
	// The collector itself reports what is wrong with its files.
	parts := catalog.Parts{Config: cfg, UserData: p.userDataOf(cfg), Log: slog.New(slog.DiscardHandler)}

	fetched := probes{}
	for _, kind := range slices.Concat(p.bootKinds()) {
		probe := kind.New(parts)
		result, err := probe.Fetch(ctx)

		switch {
		case err == nil:
			p.offered[kind.Name] = offeredBy(result.Documents)
			fetched[probeKey(kind, kind.Describe(cfg))] = probe

		case kind.NamesServer && problem.CodeOf(err) == problem.Malformed && !p.bootObject().IsSet():
			// Damaged boot metadata does not make this another server. The collector reports the damage.
			p.offered[kind.Name], _ = p.CacheOf(cfg).BootSettings()
		}
	}

	return fetched
}

// saveBootSettings keeps the copy that stands in for damaged boot metadata.
func (p *Planner) saveBootSettings() {
	object := p.bootObject()
	if p.isReadOnly() || !object.IsSet() {
		return
	}

	store := p.CacheOf(p.settings.Config)
	if saved, err := store.BootSettings(); err != nil || saved == object {
		return // polls report a cache that cannot be read
	}

	ctx, cancel := context.WithTimeout(context.Background(), saveLimit)
	defer cancel()

	if err := store.SaveBootSettings(ctx, object); err != nil {
		logging.WarnOnce(p.Log, "no copy of the boot metadata's settings can be kept: "+problem.Describe(err))
	}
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

func (p *Planner) offeredByAll(kinds []catalog.Kind) []jsondoc.Value {
	var objects []jsondoc.Value
	for _, kind := range kinds {
		if object := p.offered[kind.Name]; object.IsSet() {
			objects = append(objects, object)
		}
	}

	return objects
}

// A resolution is the settings of one plan.
type resolution struct {
	inForce  *config.Config
	refusals refusals

	// candidate, if not nil, is what the metadata asks for. One of the transports toTry must work under
	// it before it replaces the working one.
	candidate *config.Config
	working   string
	toTry     []catalog.Kind
	// keys are the fingerprints of the keys of the metadata that asks for it.
	keys []string
}

// resolve works out the settings in force. Metadata cannot make good settings bad: what is wrong in
// it is ignored with a warning.
func (p *Planner) resolve() resolution {
	p.history = p.readHistory()

	unnamed, named := p.bootKinds()
	kept := dropForeign(p.history, p.settings, p.offeredByAll(slices.Concat(unnamed, named)))
	p.loadLive(kept, p.offeredByAll(named))
	p.recordInstance()
	p.saveBootSettings()

	resolveAll := func() *config.Config { return kept.resolve(p.saved.Live) }
	resolved := p.keepWorkingTransport(resolveAll)
	resolved.refusals = refuse(p.history, kept, resolved.inForce)

	return resolved
}

// bootObject returns the settings in the boot metadata, or an absent value.
func (p *Planner) bootObject() jsondoc.Value {
	for _, kind := range catalog.Kinds() {
		if object := p.offered[kind.Name]; kind.NamesServer && object.IsSet() {
			return object
		}
	}

	return jsondoc.Value{}
}
