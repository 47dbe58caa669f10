package config

import (
	"fmt"
	"strings"
)

const exampleHeader = `# Every setting of os-collect-config, with its default. Remove the # before a key to set it.
#
# Images often rewrite /etc/os-collect-config.conf from a template, so put your own settings in a
# file such as /etc/os-collect-config.conf.d/50-tls.conf. See docs/settings.md.
`

// Example returns a config file that documents every setting and sets none.
func Example() string {
	var out strings.Builder
	out.WriteString(exampleHeader)

	section := ""
	for _, s := range Declared() {
		if s.Section != section {
			section = s.Section
			fmt.Fprintf(&out, "\n[%s]\n", section)
		}

		fmt.Fprintf(&out, "\n# %s\n# (%s)\n", s.Help, s.summary())
		if len(s.Defaults) == 0 {
			fmt.Fprintf(&out, "#%s =\n", s.Key)
		}
		for _, value := range s.Defaults {
			fmt.Fprintf(&out, "#%s = %s\n", s.Key, value)
		}
	}

	return out.String()
}

// summary gives the setting's type and its other names.
func (s *Setting) summary() string {
	kind := s.Type()
	if s.isList() {
		kind = "repeatable"
	}

	parts := []string{kind}
	if s.Choices != nil {
		parts = append(parts, strings.Join(s.Choices, " | "))
	}
	if s.Flag != "" {
		parts = append(parts, "--"+s.Flag)
	}
	parts = append(parts, s.Variable())

	return strings.Join(parts, "; ")
}
