package plan

import (
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// A heritage is what a disk holds from the instances that it was copied from. A snapshot has all of
// its original's credentials, and would run and answer its deployments.
type heritage struct {
	// instance is the guest's id, or "", and boot is the digest of its boot metadata, or "".
	instance string
	boot     string
	record   cache.Instances
	file     string

	// foreign are the grants that are not this instance's. ours has the marks of those that are.
	foreign []cache.Grant
	ours    []string
	// carried has the digests of the boot metadata in this instance's user_data, if the disk has moved.
	carried []string
	// isUncertain says that a file could not be read or written, so that another look may differ.
	isUncertain bool
}

// hasMoved reports whether the disk has had boot metadata as another instance.
func (h heritage) hasMoved() bool {
	return slices.ContainsFunc(h.record.Grants, func(grant cache.Grant) bool { return grant.Instance != h.instance })
}

func (h heritage) isForeign(boot string) bool {
	return slices.ContainsFunc(h.foreign, func(grant cache.Grant) bool { return grant.Boot == boot })
}

func (h heritage) hasForeign(mark string) bool {
	return slices.ContainsFunc(h.foreign, func(grant cache.Grant) bool { return slices.Contains(grant.Marks, mark) })
}

func (h heritage) isSameAs(other heritage) bool {
	isSameGrant := func(a, b cache.Grant) bool { return a.Boot == b.Boot }

	return h.instance == other.instance && slices.EqualFunc(h.foreign, other.foreign, isSameGrant)
}

// serverOf returns source.Spec.Server. A copy must have one of its own even with no boot metadata, or
// it would be given its original's saved data.
func (h heritage) serverOf(boot string) string {
	if len(h.foreign) > 0 && (boot == "" || h.isForeign(boot)) {
		return "instance " + h.instance
	}

	return boot
}

// refusedIn names the transports for which cfg has another instance's credentials.
func (h heritage) refusedIn(cfg *config.Config) []string {
	var names []string
	for _, kind := range transports() {
		if credential := credentialMark(kind, cfg); h.hasForeign(credential) && !slices.Contains(h.ours, credential) {
			names = append(names, kind.Name)
		}
	}

	return names
}

// sifted is the guest's own settings and its boot data, without what is another instance's.
type sifted struct {
	layers  *config.Layers
	own     *config.Config
	objects []jsondoc.Value
	// refused names the transports that have lost their credentials, and copied the settings that went.
	refused []string
	copied  []string
}

// resolve returns a new Config, with live over the boot data if it is set.
func (s sifted) resolve(live jsondoc.Value) *config.Config {
	objects := s.objects
	if live.IsSet() {
		objects = append(slices.Clone(objects), live)
	}

	cfg, _ := s.layers.Resolve(objects...) // the guest's own settings have been checked

	return cfg
}

func (h heritage) sift(settings Settings, objects []jsondoc.Value) sifted {
	kept := sifted{layers: settings.Layers, own: settings.Config, objects: objects}
	if len(h.foreign) == 0 {
		return kept
	}

	kept.refused = h.refusedIn(settings.Config)
	kept.copied = h.copiedInto(settings.Config, kept.refused)
	kept.layers = settings.Layers.Without(kept.copied)
	kept.own, _ = kept.layers.Resolve() // it has been checked

	kept.objects = nil
	for _, object := range objects {
		refused := h.refusedIn(config.OfferedBy(object))
		kept.refused = append(kept.refused, refused...)

		if len(refused) == 0 && !h.isForeign(digestOf(object)) {
			kept.objects = append(kept.objects, object)
		}
	}

	return kept
}

// copiedInto names the guest's own settings that were rendered from another instance's metadata, given
// the transports whose credentials were.
func (h heritage) copiedInto(own *config.Config, refused []string) []string {
	var names []string
	for _, section := range refused {
		kind, _ := catalog.Lookup(section)
		for name, items := range own.Offerable(section) {
			// A temporary URL is the same credential whatever its signature.
			isCredential := strings.HasPrefix(items[0], kind.Describe(own).Credential)
			if isCredential || h.hasForeign(mark(name, items...)) {
				names = append(names, name)
			}
		}
	}

	if len(refused) > 0 && h.hasForeign(collectorsMark(own)) {
		names = append(names, collectorsSetting)
	}

	return names
}

// refusals are the sources that are down because what they would use is another instance's.
type refusals struct {
	bySource map[string]error
	// total is not nil if the guest is left with no transport.
	total error
}

// refuse returns the refusals under cfg, and adds to its warnings.
func (h heritage) refuse(kept sifted, cfg *config.Config) refusals {
	isBootForeign := h.isForeign(h.boot)
	if !isBootForeign && len(kept.refused) == 0 {
		return refusals{}
	}

	r := refusals{bySource: map[string]error{}}
	if !hasTransport(cfg) {
		r.total = h.problem("this guest's boot metadata and credentials")
	} else if len(kept.copied) > 0 {
		cfg.Warnings = append(cfg.Warnings, h.problem("the credentials in the config file"))
	}

	for _, kind := range catalog.Kinds() {
		switch {
		case kind.NamesServer && isBootForeign:
			r.bySource[kind.Name] = h.problem("the boot metadata and its credentials")
		case r.total != nil && slices.Contains(kept.refused, kind.Name):
			r.bySource[kind.Name] = h.problem("its credentials")
		}
	}

	return r
}

// problem says that what is another instance's.
func (h heritage) problem(what string) error {
	original := h.foreign[len(h.foreign)-1].Instance

	return problem.New(problem.OtherInstance,
		"%s were given to instance %s, and are refused: this is instance %s, as if booted from a snapshot of it",
		what, original, h.instance).
		WithFix("create this server through Heat, or give it settings of its own; "+
			"if it really has taken the other's place, delete %s", h.file)
}

// MayBeCopy reports whether the disk has been another instance's. It reads two small files, and is
// false for nearly every guest.
func (p Program) MayBeCopy(cfg *config.Config) bool {
	record, _ := p.CacheOf(cfg).Instances() // whoever uses the cache reports that it cannot be read

	return heritage{record: record, instance: instanceOf(cfg, record)}.hasMoved()
}

// Refusal returns why the latest plan cannot reach Heat, if that is because the guest is a copy.
func (p *Planner) Refusal() error { return p.refusal }

// VouchForBoot returns an error if the boot metadata is another instance's.
func (p *Planner) VouchForBoot() error {
	if !p.heritage.isForeign(p.heritage.boot) {
		return nil
	}

	return p.heritage.problem("the boot metadata and its credentials")
}

// Vouch returns an error if the named document of the cache may be another instance's. current is the
// latest plan's sources. isFresh says that an agent has just written the document.
func (p *Planner) Vouch(current []source.Spec, document string, isFresh bool) error {
	kind, _ := catalog.Lookup(document)
	if len(p.heritage.foreign) == 0 || kind.Role != catalog.Transport && !kind.NamesServer {
		return nil
	}

	for _, spec := range current {
		if _, isDown := spec.Source.(source.Down); spec.Name != document || isDown {
			continue
		}
		if isFresh {
			return nil
		}
		if saved, _ := p.CacheOf(p.cfg).Saved(spec); saved.Ours { // what cannot be read proves nothing
			return nil
		}
	}

	return p.heritage.problem("the deployments and results on this disk")
}
