package plan

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/agent/fingerprint"
	"github.com/oscollectconfig/os-collect-config/internal/agent/identity"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// ownSettings are the guest's own settings and its boot data, without what is another instance's.
type ownSettings struct {
	layers  *config.Layers
	own     *config.Config
	objects []jsondoc.Value
	// refused names the transports that have lost their credentials, and copied the settings that went.
	refused []string
	copied  []string
}

// resolve returns a new Config, with live over the boot data if it is set.
func (s ownSettings) resolve(live jsondoc.Value) *config.Config {
	objects := s.objects
	if live.IsSet() {
		objects = append(slices.Clone(objects), live)
	}

	cfg, _ := s.layers.Resolve(objects...) // the guest's own settings have been checked

	return cfg
}

// dropForeign takes what is another instance's out of the settings and the boot data's objects.
func dropForeign(h identity.History, settings Settings, objects []jsondoc.Value) ownSettings {
	kept := ownSettings{layers: settings.Layers, own: settings.Config, objects: objects}
	if !h.HasForeign() {
		return kept
	}

	kept.refused = h.ForeignCredentials(settings.Config)
	kept.copied = copiedInto(h, settings.Config, kept.refused)
	kept.layers = settings.Layers.Without(kept.copied)
	kept.own, _ = kept.layers.Resolve() // it has been checked

	kept.objects = nil
	for _, object := range objects {
		refused := h.ForeignCredentials(config.OfferedBy(object))
		kept.refused = append(kept.refused, refused...)

		if len(refused) == 0 && !h.IsForeignBoot(object) {
			kept.objects = append(kept.objects, object)
		}
	}

	return kept
}

// copiedInto names the guest's own settings that were rendered from another instance's metadata, given
// the transports whose credentials were.
func copiedInto(h identity.History, own *config.Config, refused []string) []string {
	var names []string
	for _, section := range refused {
		kind, _ := catalog.Lookup(section)
		for name, items := range own.Offerable(section) {
			// A temporary URL is the same credential whatever its signature.
			isCredential := strings.HasPrefix(items[0], kind.Describe(own).Credential)
			if isCredential || h.IsForeignValue(fingerprint.Of(name, items...)) {
				names = append(names, name)
			}
		}
	}

	if len(refused) > 0 && h.IsForeignValue(fingerprint.Collectors(own)) {
		names = append(names, fingerprint.CollectorsSetting)
	}

	return names
}

// refusals are the sources that are down because their credentials or data are another instance's.
type refusals struct {
	bySource map[string]error
	// total is not nil if the guest is left with no transport.
	total error
}

// refuse returns the refusals under cfg, and adds to its warnings.
func refuse(h identity.History, kept ownSettings, cfg *config.Config) refusals {
	isBootForeign := h.CheckBoot() != nil
	if !isBootForeign && len(kept.refused) == 0 {
		return refusals{}
	}

	r := refusals{bySource: map[string]error{}}
	if !hasTransport(cfg) {
		r.total = h.Refuse("this guest's boot metadata and credentials")
	} else if len(kept.copied) > 0 {
		cfg.Warnings = append(cfg.Warnings, h.Refuse("the credentials in the config file"))
	}

	for _, kind := range catalog.Kinds() {
		switch {
		case kind.NamesServer && isBootForeign:
			r.bySource[kind.Name] = h.CheckBoot()
		case r.total != nil && slices.Contains(kept.refused, kind.Name):
			r.bySource[kind.Name] = h.Refuse("its credentials")
		}
	}

	return r
}

// MayBeCopy reports whether the disk has been another instance's. It reads three small files, and is
// false for nearly every guest.
func (p Program) MayBeCopy(cfg *config.Config) bool {
	return identity.Read(cfg, p.CacheOf(cfg)).HasMoved()
}

// InstanceHistory tells what on the disk is another instance's, for a program that makes no plan.
func (p Program) InstanceHistory(ctx context.Context, cfg *config.Config) identity.History {
	history := identity.Read(cfg, p.CacheOf(cfg))
	if !history.HasMoved() {
		return history
	}

	planner := New(p, Assist)
	planner.settings.Config = cfg
	planner.readBootData(ctx)

	return planner.readHistory()
}

// An OwnerCheck returns an error if the file at path, which holds metadata, is another instance's.
type OwnerCheck func(path string, metadata jsondoc.Value) error

// OwnerCheck returns the check that comes before metadata is used. It is nil unless the disk may be a copy.
func (p Program) OwnerCheck(ctx context.Context, settings Settings) OwnerCheck {
	if !p.MayBeCopy(settings.Config) {
		return nil
	}

	planner := New(p, Assist)
	sources := planner.Start(ctx, settings).Sources
	isUnderAgent := p.Env.Get(config.HandoverVariable) != ""

	return func(path string, metadata jsondoc.Value) error {
		if err := planner.history.CheckFile(path, metadata); err != nil {
			return err
		}
		if !identity.IsIn(settings.Config.CacheDir, path) {
			return nil
		}

		document := strings.TrimSuffix(filepath.Base(path), ".json")

		return cmp.Or(planner.CheckOwner(sources, document, isUnderAgent), planner.Refusal())
	}
}

// Refusal returns why the latest plan cannot reach Heat, if that is because the guest is a copy.
func (p *Planner) Refusal() error { return p.refusal }

// CheckOwner returns an error if the named document of the cache may be another instance's. current is the
// latest plan's sources. isFresh says that an agent has just written the document.
func (p *Planner) CheckOwner(current []source.Spec, document string, isFresh bool) error {
	kind, _ := catalog.Lookup(document)
	if !p.history.HasForeign() || kind.Role != catalog.Transport && !kind.NamesServer {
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

	return p.history.Refuse("the deployments and results on this disk")
}
