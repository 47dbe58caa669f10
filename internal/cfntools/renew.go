package cfntools

import (
	"context"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfnmeta"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// keptKeys are the keys with which cfn-init last fetched the metadata. A handle's URL can expire while packages are
// installed, and Heat accepts the same request signed with any key of the stack.
type keptKeys struct {
	Instance string       `json:"instance"`
	URL      string       `json:"url,omitempty"`
	Keys     cfnmeta.Keys `json:"keys"`
}

func keptKeysFile(cfg *config.Config) string {
	return filepath.Join(cfg.CFNTools.CacheDir, "keys.json")
}

func credentialsFile(cfg *config.Config) string {
	return filepath.Join(cfg.CFNTools.ConfigDir, "cfn-credentials")
}

// KeyFiles returns the files in which a CloudFormation template's keys may be.
func KeyFiles(cfg *config.Config) []string { return []string{keptKeysFile(cfg), credentialsFile(cfg)} }

// keepKeys only warns of a failure, since most signals come in time.
func (t *Tools) keepKeys(origin Origin) {
	if !origin.Keys.Whole() {
		return
	}

	kept := keptKeys{Instance: t.cloudInitID(), URL: origin.URL, Keys: origin.Keys}
	if err := writeJSON(keptKeysFile(t.cfg), kept); err != nil {
		t.Log.Warn("the keys cannot be kept, so cfn-signal cannot renew a URL that has expired: " + err.Error())
	}
}

// loadKeys returns the saved keys, unless they are another instance's.
func (t *Tools) loadKeys() (keptKeys, bool) {
	var kept keptKeys
	if !readJSON(keptKeysFile(t.cfg), &kept) || kept.Instance != t.cloudInitID() {
		return keptKeys{}, false
	}

	return kept, true
}

// renewalKey returns the keys that cfn-init was given, or else the keys in cfn-hup's usual credential file. It never
// returns another instance's keys.
func (t *Tools) renewalKey(ctx context.Context) signal.Key {
	kept, found := t.loadKeys()
	if !found {
		if t.checkOwner(ctx) != nil {
			return signal.Key{}
		}

		keys, err := cfnmeta.ReadKeys(credentialsFile(t.cfg))
		if err != nil && !textfile.IsAbsent(err) {
			t.Log.Warn(err.Error())
		}
		kept = keptKeys{Keys: keys}
	}
	t.keepSecret(kept.Keys.Secret)

	api := t.apiFor(Origin{Keys: kept.Keys, URL: kept.URL})

	return signal.Key{Access: kept.Keys.Access, Secret: kept.Keys.Secret, Endpoints: api.Endpoints()}
}
