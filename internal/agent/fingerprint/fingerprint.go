// Package fingerprint makes the short hashes by which a setting is recognised later, without keeping an old
// secret. The command may copy what Heat sends into a config file, and only a fingerprint then tells such a
// copy from an operator's choice. Fingerprints are stored, so their form must not change.
package fingerprint

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// maxKept is enough for many changes of a server's settings.
const maxKept = 128

// CollectorsSetting is the name of the list of collectors.
const CollectorsSetting = config.Top + ".collectors"

// Of returns the fingerprint of the value items, which is called what.
func Of(what string, items ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", what, items))

	return fmt.Sprintf("%x", sum[:8])
}

// Settings returns the fingerprints of all that an os-collect-config object says about reaching Heat.
func Settings(object jsondoc.Value) []string {
	if !object.IsSet() {
		return nil
	}

	cfg := config.OfferedBy(object)
	hashes := Names(cfg)
	if len(cfg.Offered) > 0 {
		hashes = append(hashes, Collectors(cfg))
	}

	for _, kind := range catalog.Transports() {
		values := cfg.Offerable(kind.Name)
		for _, name := range slices.Sorted(maps.Keys(values)) {
			hashes = append(hashes, Of(name, values[name]...))
		}

		if credential := Credential(kind, cfg); credential != "" {
			hashes = append(hashes, credential)
		}
	}

	return hashes
}

// Names returns the fingerprints of the values by which cfg names a server.
func Names(cfg *config.Config) []string {
	var hashes []string
	for _, kind := range catalog.Transports() {
		for i, name := range kind.Describe(cfg).Names {
			if name != "" {
				hashes = append(hashes, Of(fmt.Sprint("name ", i, " in ", kind.Name), name))
			}
		}
	}

	return hashes
}

// Credential returns "" if cfg has no credential for the transport.
func Credential(kind catalog.Kind, cfg *config.Config) string {
	credential := kind.Describe(cfg).Credential
	if credential == "" {
		return ""
	}

	return Of("credential", credential)
}

// Collectors returns the fingerprint of cfg's list of collectors.
// It leaves out the boot metadata, which is added to Heat's list but not to a copy of it.
func Collectors(cfg *config.Config) string {
	names := slices.DeleteFunc(slices.Clone(cfg.Collectors), func(name string) bool {
		kind, _ := catalog.Lookup(name)

		return kind.NamesServer
	})

	return Of(CollectorsSetting, names...)
}

// Keys returns the fingerprints of the first keys at the top of docs, apart from the key of the settings.
func Keys(docs []source.Document) []string {
	var hashes []string
	for _, doc := range docs {
		for key := range doc.Value.Members() {
			if key != config.MetadataKey && len(hashes) < maxKept {
				hashes = append(hashes, Of("key", key))
			}
		}
	}

	return hashes
}

// Remember returns known with hashes at its end, less the oldest if there are too many.
func Remember(known, hashes []string) []string {
	if ContainsAll(known, hashes) {
		return known
	}

	all := slices.DeleteFunc(slices.Clone(known), func(old string) bool { return slices.Contains(hashes, old) })
	all = append(all, slices.Compact(slices.Sorted(slices.Values(hashes)))...)

	return all[max(len(all)-maxKept, 0):]
}

// ContainsAll reports whether known has each of hashes.
func ContainsAll(known, hashes []string) bool {
	return !slices.ContainsFunc(hashes, func(m string) bool { return !slices.Contains(known, m) })
}

// Digest returns the full hash of an object, or "" for an absent one.
func Digest(object jsondoc.Value) string {
	if !object.IsSet() {
		return ""
	}

	return fmt.Sprintf("%x", object.Digest())
}
