package cfntools

import (
	"context"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfnmeta"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// savedKeys are the keys with which cfn-init last fetched the metadata. A handle's URL can expire while packages are
// installed, and Heat accepts the same request signed with any key of the stack.
type savedKeys struct {
	Instance string       `json:"instance"`
	URL      string       `json:"url,omitempty"`
	Keys     cfnmeta.Keys `json:"keys"`
}

func savedKeysFile(cfg *config.Config) string {
	return filepath.Join(cfg.CFNTools.CacheDir, "keys.json")
}

func credentialsFile(cfg *config.Config) string {
	return filepath.Join(cfg.CFNTools.ConfigDir, "cfn-credentials")
}

// KeyFiles returns the files in which a CloudFormation template's keys may be.
func KeyFiles(cfg *config.Config) []string { return []string{savedKeysFile(cfg), credentialsFile(cfg)} }

// saveKeys only warns of a failure, since most signals come in time.
func (t *Tools) saveKeys(origin Origin) {
	if !origin.Keys.Complete() {
		return
	}

	saved := savedKeys{Instance: t.cloudInitID(), URL: origin.URL, Keys: origin.Keys}
	if err := writeJSON(savedKeysFile(t.cfg), saved); err != nil {
		t.Log.Warn("the keys cannot be kept, so cfn-signal cannot renew a URL that has expired: " + err.Error())
	}
}

// loadKeys returns the saved keys, unless they are another instance's.
func (t *Tools) loadKeys() (savedKeys, bool) {
	saved, err := textfile.ReadJSON[savedKeys](savedKeysFile(t.cfg), maxRecordSize)
	if err != nil || saved.Instance != t.cloudInitID() {
		return savedKeys{}, false
	}

	return saved, true
}

// renewalKey returns the keys that cfn-init was given, or else the keys in cfn-hup's usual credential file. It never
// returns another instance's keys.
func (t *Tools) renewalKey(ctx context.Context) signal.Key {
	saved, found := t.loadKeys()
	if !found {
		if t.checkOwner(ctx) != nil {
			return signal.Key{}
		}

		keys, err := cfnmeta.ReadKeys(credentialsFile(t.cfg))
		if err != nil && !textfile.IsAbsent(err) {
			t.Log.Warn(err.Error())
		}
		saved = savedKeys{Keys: keys}
	}
	t.maskSecret(saved.Keys.Secret)

	api := t.apiFor(Origin{Keys: saved.Keys, URL: saved.URL})

	return signal.Key{Access: saved.Keys.Access, Secret: saved.Keys.Secret, Endpoints: api.Endpoints()}
}
