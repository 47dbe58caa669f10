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
)

type trait int

const (
	python            trait = 1 << iota // its flag is the Python agent's, and so may be abbreviated
	newFlag                             // an exception to its section's python
	pythonOnly                          // it has no effect here
	inherited                           // the agent hands it to deploy, notify and signal
	fromMetadata                        // the metadata may fill it in
	neverFromMetadata                   // an exception to its section's fromMetadata
	secret
	tainted // a $ reference has put a secret or a URL into it
	isURL
	words     // one value may list several items
	mayBeNone // the item "none" empties the list, since an empty value means the default
	positive
	notNegative
	isPath // it is handed over in full, since a script runs in another folder
)

// A Setting is one key of the config file, with its flag and its variable.
type Setting struct {
	Section, Key, Help string
	// Flag is "" for a setting that has none.
	Flag, Short string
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
	// check refuses a value, or returns it in its proper form.
	check func(string) (string, error)
}

func section(name string, traits trait, settings ...*Setting) []*Setting {
	for _, s := range settings {
		s.Section, s.Origin = name, Default
		s.traits |= traits
		s.Secret = s.has(secret)
		if !s.ownFlag {
			s.Flag = strings.TrimPrefix(name+"-", Top+"-") + strings.ReplaceAll(s.Key, "_", "-")
		}
	}
	return settings
}

func (s *Setting) is(t trait) *Setting           { s.traits |= t; return s }
func (s *Setting) or(values ...string) *Setting  { s.Defaults = values; return s }
func (s *Setting) short(letter string) *Setting  { s.Short = letter; return s }
func (s *Setting) flag(name string) *Setting     { s.Flag, s.ownFlag = name, true; return s }
func (s *Setting) also(names ...string) *Setting { s.Aliases = names; return s }
func (s *Setting) url() *Setting                 { return s.is(isURL).checked(httpURL) }
func (s *Setting) has(t trait) bool              { return s.traits&t != 0 }

func (s *Setting) checked(check func(string) (string, error)) *Setting {
	s.check = check
	return s
}

func (s *Setting) oneOf(choices ...string) *Setting {
	s.Choices = choices
	return s.checked(func(v string) (string, error) { return choose(v, choices) })
}

// Name returns "section.key".
func (s *Setting) Name() string { return s.Section + "." + s.Key }

// Variable returns the name of the setting's environment variable.
func (s *Setting) Variable() string { return strings.ToUpper("OS_" + s.Section + "__" + s.Key) }

// Negation returns the flag that turns a boolean off.
func (s *Setting) Negation() string {
	prefix := strings.TrimPrefix(s.Section+"-", Top+"-")
	return prefix + "no" + strings.TrimPrefix(s.Flag, prefix)
}

// Type names the kind of value: "string", "list", "bool", "seconds" or "number".
func (s *Setting) Type() string { return s.value.kind() }

// IsPython reports whether the Python agent has the same flag.
func (s *Setting) IsPython() bool { return s.has(python) && !s.has(newFlag) }

// IsInherited reports whether the setting matters to deploy, notify and signal.
func (s *Setting) IsInherited() bool { return s.has(inherited) }

func (s *Setting) label() string { return strings.TrimPrefix("["+s.Section+"] ", "["+Top+"] ") + s.Key }

// Shown returns the setting's value as JSON, null if it is unset. Unless reveal is true, secrets are
// masked, in whichever setting they have ended up.
func (c *Config) Shown(s *Setting, reveal bool) jsondoc.Value {
	var items []jsondoc.Value
	for _, item := range s.value.get() {
		switch {
		case s.Type() != "string" && s.Type() != "list":
			value, _ := jsondoc.Parse([]byte(item)) // booleans and numbers format themselves as JSON
			return value
		case reveal:
		case s.Secret:
			item = redact.Mask
		case s.has(isURL):
			item = redact.URL(item)
			fallthrough
		case s.has(tainted):
			item = redact.Text(item, c.Secrets()...)
		}
		items = append(items, jsondoc.NewString(item))
	}
	switch {
	case len(items) == 0:
		return jsondoc.Value{}
	case s.Type() == "list":
		return jsondoc.NewArray(items...)
	}
	return items[0]
}
