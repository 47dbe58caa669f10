package plan

import (
	"crypto/sha256"
	"fmt"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/fingerprint"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// ownsOlder is owns for settings that the first release saved, which have a hash and no history.
func (p *Planner) ownsOlder(saved cache.Settings, kept ownSettings, namedObjects []jsondoc.Value) bool {
	// The first release left the boot data that was not named out of the hash.
	if saved.Server == p.owner.hash || saved.Server == serverHash(namedObjects, kept.own) {
		return true
	}

	// The config file may have had no transport when the settings were saved. Values that have been rendered
	// into it since are those that were already in force, and name no other server.
	known := fingerprint.Settings(saved.Live)
	for _, object := range kept.objects {
		known = append(known, fingerprint.Settings(object)...)
	}
	noSettings := config.OfferedBy(jsondoc.Value{})

	return saved.Server == serverHash(kept.objects, noSettings) && fingerprint.ContainsAll(known, p.owner.names)
}

// serverHash identifies a server by its boot data and the transports in its own settings. Older
// versions tied saved settings to it, so its form must not change.
func serverHash(bootObjects []jsondoc.Value, own *config.Config) string {
	hash := sha256.New()
	for _, object := range bootObjects {
		fmt.Fprintf(hash, "%x", object.Digest())
	}

	for _, kind := range catalog.Kinds() {
		if kind.Role != catalog.Transport {
			continue
		}

		description := kind.Describe(own)
		if kind.Original || isConfigured(kind, description, own) {
			fmt.Fprintln(hash, description.Identity)
		}
	}

	return fmt.Sprintf("%x", hash.Sum(nil))
}
