package config

import (
	"fmt"
	"strings"
)

const exampleHeader = `# Every setting of os-collect-config, with its default. Remove the # before a key to set it.
#
# Images often rewrite /etc/os-collect-config.conf from a template, so put your own settings in a
# file such as /etc/os-collect-config.conf.d/50-tls.conf. See docs/configuration.md.
`

// Example returns a config file that documents every setting and sets none.
func Example() string {
	var b strings.Builder
	b.WriteString(exampleHeader)
	section := ""
	for _, s := range Declared() {
		if s.Section != section {
			section = s.Section
			fmt.Fprintf(&b, "\n[%s]\n", section)
		}
		fmt.Fprintf(&b, "\n# %s\n# %s\n", s.Help, s.reference())
		if len(s.Defaults) == 0 {
			fmt.Fprintf(&b, "#%s =\n", s.Key)
		}
		for _, value := range s.Defaults {
			fmt.Fprintf(&b, "#%s = %s\n", s.Key, value)
		}
	}
	return b.String()
}

// reference sums up the setting's type and its other names.
func (s *Setting) reference() string {
	parts := []string{s.Type()}
	if s.Type() == "list" {
		parts[0] = "repeatable"
	}
	if s.Choices != nil {
		parts = append(parts, strings.Join(s.Choices, " | "))
	}
	if s.Flag != "" {
		parts = append(parts, "--"+s.Flag)
	}
	return "(" + strings.Join(append(parts, s.Variable()), "; ") + ")"
}
