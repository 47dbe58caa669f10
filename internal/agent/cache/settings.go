package cache

import (
	"context"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// Settings are what the live metadata has told a server about reaching Heat.
type Settings struct {
	// Server is the hash by which the first release recognised a server's settings.
	Server string
	// Live is the newest os-collect-config object. It is absent if Heat has sent none.
	Live jsondoc.Value
	// History is nil in what an older version saved.
	History *History
}

// A History identifies the server that the Settings belong to, and has the transport to fall back on.
type History struct {
	// Boot identifies the boot metadata, and Named says that the guest itself named a server.
	Boot  string `json:"boot"`
	Named bool   `json:"named"`
	// Known has hashes of the values that Heat has sent, and of the names that the server has had.
	Known   []string `json:"known"`
	Working Working  `json:"working,omitzero"`
	// Keys has hashes of the other keys at the top of the metadata that brought the settings.
	Keys []string `json:"keys,omitempty"`
}

// Working is the transport that last reached Heat, with the settings that it had.
type Working struct {
	Name   string              `json:"name"`
	Values map[string][]string `json:"values"`
	// Own names those of the settings that the guest had chosen.
	Own []string `json:"own,omitempty"`
}

// SaveSettings replaces the saved settings.
func (c Cache) SaveSettings(ctx context.Context, settings Settings) error {
	history, err := jsondoc.Encode(settings.History)
	if err != nil {
		return err
	}

	return c.lockAndWrite(ctx, settingsFile,
		field("server", jsondoc.NewString(settings.Server)),
		field("settings", settings.Live),
		field("history", history),
	)
}

// Settings returns what SaveSettings recorded, which may be nothing.
func (c Cache) Settings() (Settings, error) {
	state, err := c.readState(settingsFile)
	if err != nil {
		return Settings{}, err
	}

	return Settings{
		Server:  state.Get("server").Text(),
		Live:    state.Get("settings").Clone(),
		History: jsondoc.Decode[*History](state.Get("history")),
	}, nil
}

// Instances is the record of which instance was given which boot metadata. A snapshot carries it along.
type Instances struct {
	// Latest is the last real instance id that this disk has had.
	Latest string `json:"latest"`
	// Carried has the digests of the boot metadata that its user_data carried, if the disk has had another id.
	Carried []string `json:"carried,omitempty"`
	// Grants are oldest first.
	Grants []Grant `json:"grants"`
}

// A Grant is the boot metadata of one instance.
type Grant struct {
	Instance string `json:"instance"`
	// Boot is the digest of its settings.
	Boot string `json:"boot"`
	// Fingerprints are hashes of its credentials and other values, and of those that Heat sent after it.
	Fingerprints []string `json:"marks"`
}

// InstancesFile returns the file that holds the Instances.
func (c Cache) InstancesFile() string { return c.state(instanceFile) }

// Instances returns what SaveInstances recorded, which may be nothing.
func (c Cache) Instances() (Instances, error) {
	state, err := c.readState(instanceFile)

	return jsondoc.Decode[Instances](state), err
}

// SaveInstances replaces the record.
func (c Cache) SaveInstances(ctx context.Context, instances Instances) error {
	record, err := jsondoc.Encode(instances)
	if err != nil {
		return err
	}

	var fields []jsondoc.Field
	for key, value := range record.Members() {
		fields = append(fields, field(key, value))
	}

	return c.lockAndWrite(ctx, instanceFile, fields...)
}

func (c Cache) lockAndWrite(ctx context.Context, name string, fields ...jsondoc.Field) error {
	unlock, err := c.LockState(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	return c.writeState(name, fields...)
}
