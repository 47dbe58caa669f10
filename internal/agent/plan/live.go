package plan

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/fingerprint"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// saveLimit bounds the wait for the lock on the cache's state, which is held for one write at a time.
const saveLimit = time.Minute

// An owner is the server that the guest's own settings and its boot data describe.
type owner struct {
	// boot is source.Spec.Server, and hash is serverHash.
	boot string
	hash string
	// names are the fingerprints of the values that name the server.
	names []string
}

// owns reports whether history is this server's. Edited settings describe another server only if they
// give a name that this server has never had, or leave no name at all.
func (o owner) owns(history *cache.History) bool {
	if history == nil || history.Boot != o.boot {
		return false
	}

	return fingerprint.ContainsAll(history.Known, o.names) && (len(o.names) > 0 || !history.Named)
}

// loadLive finds the settings that Heat has sent to the server that kept describes.
// namedObjects are the boot data of the collectors that are named.
func (p *Planner) loadLive(kept ownSettings, namedObjects []jsondoc.Value) {
	before := p.owner
	p.owner = owner{
		boot:  p.history.Server(),
		hash:  serverHash(kept.objects, kept.own),
		names: fingerprint.Names(kept.resolve(jsondoc.Value{})),
	}
	if p.owner.hash == before.hash && p.owner.boot == before.boot {
		return
	}

	if !p.owner.owns(p.saved.History) {
		p.saved = p.savedSettings(kept, namedObjects)
		maps.DeleteFunc(p.offered, func(name string, _ jsondoc.Value) bool { return catalog.IsTransport(name) })
	}

	if p.saved.Live.IsSet() {
		ctx, cancel := context.WithTimeout(context.Background(), saveLimit)
		defer cancel()

		p.saveLive(ctx, p.saved.Live, p.historyWith(p.saved.Live))
	}
}

// savedSettings returns the saved live settings, if they are the owner's.
func (p *Planner) savedSettings(kept ownSettings, namedObjects []jsondoc.Value) cache.Settings {
	saved, err := p.CacheOf(p.settings.Config).Settings()
	if err != nil && !p.isReadOnly() {
		logging.WarnOnce(p.Log, "the settings saved from the metadata are not in use: "+err.Error())
	}

	if !saved.Live.IsSet() {
		return cache.Settings{}
	}

	isOurs := p.owner.owns(saved.History)
	if saved.History == nil {
		isOurs = p.ownsOlder(saved, kept, namedObjects)
	}
	if !isOurs || len(p.history.ForeignCredentials(config.OfferedBy(saved.Live))) > 0 {
		return cache.Settings{}
	}

	return saved
}

// historyWith returns the owner's history once Heat has sent live.
func (p *Planner) historyWith(live jsondoc.Value) cache.History {
	var history cache.History
	if p.saved.History != nil {
		history = *p.saved.History
	}

	history.Boot = p.owner.boot
	history.Named = len(p.owner.names) > 0
	history.Known = fingerprint.Remember(history.Known, slices.Concat(fingerprint.Settings(live), p.owner.names))

	return history
}

// notePoll records that a transport has worked, and has given docs.
// isNew says that their settings replace those that Heat sent before.
func (p *Planner) notePoll(ctx context.Context, kind catalog.Kind, docs []source.Document, isNew bool) {
	live := p.saved.Live
	if isNew {
		live = p.offered[kind.Name]
	}
	if !live.IsSet() {
		return
	}

	history := p.historyWith(live)
	if isNew {
		history.Keys = fingerprint.Keys(docs)
	}

	// Where several transports work, the one that counts is the one by which Heat sends new settings.
	last := history.Working.Name
	counts := isNew || last == kind.Name || !slices.Contains(p.cfg.Collectors, last)
	if counts && isUsable(kind, p.cfg) {
		history.Working = workingOf(kind, p.cfg, history.Known)
	}

	p.saveLive(ctx, live, history)
}

// saveLive puts live and history in force, and saves them if that is a change.
func (p *Planner) saveLive(ctx context.Context, live jsondoc.Value, history cache.History) {
	before := p.saved
	p.saved = cache.Settings{Server: p.owner.hash, Live: live, History: &history}
	if p.isReadOnly() || reflect.DeepEqual(before, p.saved) {
		return
	}

	if err := p.CacheOf(p.settings.Config).SaveSettings(ctx, p.saved); err != nil {
		p.Log.Error("the settings in the metadata are in use, but will not survive a restart: " + problem.Describe(err))
	}
}
