package config

import (
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

const (
	// Top is the section of the settings that belong to no source.
	Top = "DEFAULT"
	// Default is the origin of a setting that nothing has set.
	Default = "default"
	// Metadata is the origin of a setting that the metadata has filled in.
	Metadata = "metadata"
)

// collectorsSetting is the name of the setting that chooses the sources.
const collectorsSetting = Top + ".collectors"

// A Setting is one key of the config file, with its flag and its variable.
type Setting struct {
	Section string
	Key     string
	Help    string
	// Flag is "" for a setting that has none.
	Flag  string
	Short string
	// Aliases are the Python agent's other names for the flag or the key.
	Aliases  []string
	Defaults []string
	// Choices are the only values allowed, if there are any.
	Choices []string
	Secret  bool
	// Origin is where the value came from: FILE:LINE, a flag, a variable, the metadata or Default.
	Origin string

	traits  trait
	ownFlag bool
	value   value
	// bounds limit a length of time that comes from the metadata.
	bounds bounds
	// check refuses a value, or returns it in its proper form.
	check func(string) (string, error)
}

// has reports whether s has any of traits.
func (s *Setting) has(traits trait) bool { return s.traits&traits != 0 }

// Name returns "section.key".
func (s *Setting) Name() string { return s.Section + "." + s.Key }

// Variable returns the name of the setting's environment variable.
func (s *Setting) Variable() string { return strings.ToUpper("OS_" + s.Section + "__" + s.Key) }

// Negation returns the flag that turns a boolean off.
func (s *Setting) Negation() string {
	return s.flagPrefix() + "no" + strings.TrimPrefix(s.Flag, s.flagPrefix())
}

func (s *Setting) flagPrefix() string {
	if s.Section == Top {
		return ""
	}

	return s.Section + "-"
}

// label names the setting in a message.
func (s *Setting) label() string {
	if s.Section == Top {
		return s.Key
	}

	return "[" + s.Section + "] " + s.Key
}

// Type names the kind of value: "string", "list", "bool", "seconds" or "number".
func (s *Setting) Type() string { return s.value.kind() }

func (s *Setting) isList() bool { return s.Type() == listKind }

// holdsText reports whether the value is neither a boolean nor a number.
func (s *Setting) holdsText() bool { return s.Type() == textKind || s.isList() }

// IsPython reports whether the Python agent has the same flag.
func (s *Setting) IsPython() bool { return s.has(python) && !s.has(newFlag) }

// IsInherited reports whether the setting matters to deploy, notify and signal.
func (s *Setting) IsInherited() bool { return s.has(inherited) }

// Shown returns the setting's value as JSON, null if it is unset. Unless reveal is true, secrets are
// masked, in whichever setting they have ended up.
func (c *Config) Shown(s *Setting, reveal bool) jsondoc.Value {
	texts := s.value.get()
	if len(texts) == 0 {
		return jsondoc.Value{}
	}
	if !s.holdsText() {
		value, _ := jsondoc.Parse([]byte(texts[0])) // booleans and numbers format themselves as JSON
		return value
	}

	var items []jsondoc.Value
	for _, text := range texts {
		if !reveal {
			text = c.mask(s, text)
		}
		items = append(items, jsondoc.NewString(text))
	}

	if s.isList() {
		return jsondoc.NewArray(items...)
	}

	return items[0]
}

// mask returns one item of s without its secrets.
func (c *Config) mask(s *Setting, item string) string {
	switch {
	case s.Secret:
		return redact.Mask
	case s.has(isURL):
		return redact.Text(redact.URL(item), c.Secrets()...)
	case s.has(tainted):
		return redact.Text(item, c.Secrets()...)
	}

	return item
}
