package config

import (
	"maps"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// This file lets the planner separate the settings that Heat sent from the guest's own, even where the command has
// copied Heat's into a config file.

// Values are those of some settings, by name. One that is at its default is absent.
type Values map[string][]string

// OfferedBy returns the settings that an os-collect-config object gives by itself.
func OfferedBy(object jsondoc.Value) *Config {
	cfg, _ := newLayers().Resolve(object) // what is wrong in metadata is only ever a warning

	return cfg
}

// Offerable returns the values of the settings in a section that metadata can set.
func (c *Config) Offerable(section string) Values {
	values := Values{}
	for _, s := range c.settings {
		if s.Section == section && s.has(fromMetadata) && !s.has(neverFromMetadata) && s.Origin != Default {
			values[s.Name()] = s.value.get()
		}
	}

	return values
}

// Restore gives the named setting a value that Offerable once returned, or its default for none. It
// ignores what this version cannot read, since the value comes from a file.
func (c *Config) Restore(name string, items []string) {
	s := c.Setting(name)
	if s == nil || !s.has(fromMetadata) || s.has(neverFromMetadata) {
		return
	}
	if s.Secret {
		c.withdrawn = append(c.withdrawn, s.value.get()...)
	}

	s.Origin = Metadata
	if len(items) == 0 || s.value.set(items) != nil {
		s.Origin = Default
		_ = s.value.set(s.Defaults) // a test checks every default
	}
}

// Without returns the layers less all that they say about the named settings.
func (l *Layers) Without(names []string) *Layers {
	rest := *l
	rest.assigned = maps.Clone(l.assigned)
	maps.DeleteFunc(rest.assigned, func(name string, _ []assignment) bool { return slices.Contains(names, name) })

	return &rest
}
