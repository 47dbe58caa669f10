package config

import "strings"

// The words in which settings are declared. A declaration starts with the kind of value, the field
// that it fills and its key, and ends with its help.

// A trait is a property of a setting. Several are joined with |.
type trait int

const (
	// python means that its flag is the Python agent's, and so may be abbreviated.
	python trait = 1 << iota
	// newFlag is an exception to its section's python.
	newFlag
	// pythonOnly means that it has no effect here.
	pythonOnly
	// inherited means that the agent hands it to deploy, notify and signal.
	inherited
	// fromMetadata means that the metadata may fill it in.
	fromMetadata
	// neverFromMetadata is an exception to its section's fromMetadata.
	neverFromMetadata
	secret
	// tainted means that a $ reference has put a secret or a URL into it.
	tainted
	isURL
	// isPath means that it is handed over in full, since a script runs in another folder.
	isPath
	// words means that one value may list several items.
	words
	// mayBeNone means that the item "none" empties it, since an empty value means the default.
	mayBeNone
	positive
	notNegative
)

// section puts settings in the named section, and gives each of them traits and its flag.
func section(name string, traits trait, settings []*Setting) []*Setting {
	for _, s := range settings {
		s.Section = name
		s.Origin = Default
		s.traits |= traits
		s.Secret = s.has(secret)
		if !s.ownFlag {
			s.Flag = s.flagPrefix() + strings.ReplaceAll(s.Key, "_", "-")
		}
	}

	return settings
}

func text(field *string, key string) *Setting {
	return &Setting{Key: key, value: textValue{field: field}}
}

func list(field *[]string, key string) *Setting {
	return &Setting{Key: key, value: listValue{field: field}}
}

func boolean(field *bool, key string) *Setting {
	return &Setting{Key: key, value: boolValue{field: field}, Defaults: []string{"false"}}
}

func seconds(field *Seconds, key string) *Setting {
	return &Setting{Key: key, value: secondsValue{field: field}}
}

func integer(field *int64, key string) *Setting {
	return &Setting{Key: key, value: integerValue{field: field}}
}

func (s *Setting) is(traits trait) *Setting {
	s.traits |= traits
	return s
}

func (s *Setting) byDefault(values ...string) *Setting {
	s.Defaults = values
	return s
}

func (s *Setting) help(sentences string) *Setting {
	s.Help = sentences
	return s
}

func (s *Setting) short(letter string) *Setting {
	s.Short = letter
	return s
}

// flag replaces the flag that the section and the key would give. "" means none.
func (s *Setting) flag(name string) *Setting {
	s.Flag = name
	s.ownFlag = true

	return s
}

func (s *Setting) aliases(names ...string) *Setting {
	s.Aliases = names
	return s
}

func (s *Setting) checkedBy(check func(string) (string, error)) *Setting {
	s.check = check
	return s
}

func (s *Setting) url() *Setting { return s.is(isURL).checkedBy(httpURL) }

func (s *Setting) oneOf(choices ...string) *Setting {
	s.Choices = choices
	return s.checkedBy(func(text string) (string, error) { return choose(text, choices) })
}
