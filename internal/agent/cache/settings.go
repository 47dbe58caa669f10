package cache

import (
	"context"
	"encoding/json"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// Settings are what the live metadata has told a server about reaching Heat.
type Settings struct {
	// Server is the hash by which older versions tell whose they are.
	Server string
	// Live is the newest os-collect-config object. It is absent if Heat has sent none.
	Live jsondoc.Value
	// History is nil in what an older version saved.
	History *History
}

// A History tells whose the Settings are, and what to go back to if they are wrong.
type History struct {
	// Boot identifies the boot metadata, and Named says that the guest itself named a server.
	Boot  string `json:"boot"`
	Named bool   `json:"named"`
	// Known has hashes of the values that Heat has sent, and of the names that the server has had.
	Known   []string `json:"known"`
	Working Working  `json:"working,omitzero"`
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
	data, err := json.Marshal(settings.History)
	if err != nil {
		return err
	}

	history, err := jsondoc.Parse(data)
	if err != nil {
		return err
	}

	unlock, err := c.LockState(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	return c.writeState(settingsFile,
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

	settings := Settings{Server: state.Get("server").Text(), Live: state.Get("settings").Clone()}
	if json.Unmarshal([]byte(state.Get("history").Compact()), &settings.History) != nil {
		settings.History = nil
	}

	return settings, nil
}

// Instances is the record of which instance was given which boot metadata. A snapshot carries it along.
type Instances struct {
	Format int `json:"format"`
	// Latest is the last real instance id that this disk has had.
	Latest string `json:"latest"`
	// Grants are oldest first.
	Grants []Grant `json:"grants"`
}

// A Grant is the boot metadata of one instance.
type Grant struct {
	Instance string `json:"instance"`
	// Boot is the digest of its settings.
	Boot string `json:"boot"`
	// Marks are hashes of its credentials and other values, and of those that Heat sent after it.
	Marks []string `json:"marks"`
}

// InstancesFile returns the file that holds the Instances.
func (c Cache) InstancesFile() string { return c.state(instanceFile) }

// Instances returns what SaveInstances recorded, which may be nothing.
func (c Cache) Instances() (Instances, error) {
	state, err := c.readState(instanceFile)
	if err != nil {
		return Instances{}, err
	}

	var instances Instances
	if json.Unmarshal([]byte(state.Compact()), &instances) != nil {
		instances = Instances{}
	}

	return instances, nil
}

// SaveInstances replaces the record.
func (c Cache) SaveInstances(ctx context.Context, instances Instances) error {
	instances.Format = format
	data, err := json.Marshal(instances)
	if err != nil {
		return err
	}

	unlock, err := c.LockState(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	return c.unusable(durable.Update(c.InstancesFile(), data, fileMode))
}
