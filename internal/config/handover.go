package config

import (
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// HandoverVariable carries the agent's settings to deploy, notify and signal, which cannot see its
// command line or what it took from the metadata. An agent that was started before an upgrade still
// sets it, so its form must stay readable.
const HandoverVariable = "OS_CONFIG_SETTINGS"

// Handover returns the value of HandoverVariable. It holds no secret.
func (c *Config) Handover() string {
	return c.export((*Setting).IsInherited).Compact()
}

// SourceSettings returns the settings of the named collectors, secrets included. With them a helper
// can ask Heat as the agent does; see Layers.AddSourceSettings.
func (c *Config) SourceSettings(collectors []string) jsondoc.Value {
	return c.export(func(s *Setting) bool {
		return !s.IsInherited() && slices.Contains(collectors, s.Section)
	})
}

// export returns the chosen settings that are not at their default, as a list of items for each name.
func (c *Config) export(chosen func(*Setting) bool) jsondoc.Value {
	var members []jsondoc.Member
	for _, s := range c.settings {
		if !chosen(s) || s.Origin == Default || s.has(pythonOnly) {
			continue
		}

		var items []jsondoc.Value
		for _, item := range s.value.get() {
			if s.has(isPath) {
				item = absolute(item)
			}
			items = append(items, jsondoc.NewString(item))
		}
		if len(items) == 0 && s.has(mayBeNone) {
			items = append(items, jsondoc.NewString("none"))
		}

		members = append(members, jsondoc.Member{Key: s.Name(), Value: jsondoc.NewArray(items...)})
	}

	return jsondoc.NewObject(members...)
}

// absolute returns path as it is if the working folder is gone.
func absolute(path string) string {
	full, err := filepath.Abs(path)
	if err != nil {
		return path
	}

	return full
}

// AddSourceSettings adds what Config.SourceSettings returned in the agent.
func (l *Layers) AddSourceSettings(settings jsondoc.Value) { l.addExported(settings) }

func (l *Layers) addHandover(text string) error {
	handed, err := jsondoc.Parse([]byte(text))
	if err != nil {
		return problem.New(problem.SettingsInvalid, "%s: %w", HandoverVariable, err).
			WithFix("unset it: only the agent should set it")
	}

	l.addExported(handed)

	return nil
}

func (l *Layers) addExported(settings jsondoc.Value) {
	for name, items := range settings.Members() {
		for item := range items.Items() {
			l.add(name, assignment{text: item.Text(), origin: HandoverVariable, from: inHandover})
		}
	}
}
