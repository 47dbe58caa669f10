package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/config"
)

const settingsTopic = "settings"

// settingsHelp returns the help topic that lists the settings. Its text is also read as Markdown, for the manual
// page, where an indented line stays as it is.
func (a *invocation) settingsHelp() *cobra.Command {
	var text strings.Builder
	text.WriteString(`A setting can be given in a config file, as a flag, or as an environment variable. For example:

    /etc/os-collect-config.conf:   timeout = 5, under [cfn]
    flag:                          --cfn-timeout 5
    variable:                      OS_CFN__TIMEOUT=5

'os-collect-config config' prints the values in force, and where each came from.
`)

	section := ""
	for _, s := range a.declared {
		if s.Section != section {
			section = s.Section
			fmt.Fprintf(&text, "\n[%s]\n", section)
		}
		text.WriteString(describeSetting(s))
	}

	return &cobra.Command{Use: settingsTopic, Short: "Every setting, with its flag and default", Long: text.String()}
}

func describeSetting(s *config.Setting) string {
	heading := s.Key + " (" + s.Type() + ")"
	if s.Flag != "" {
		heading += ", --" + s.Flag
	}
	if s.Short != "" {
		heading += ", -" + s.Short
	}

	help := s.Help
	if len(s.Defaults) > 0 {
		help += " Default: " + strings.Join(s.Defaults, ", ")
	}

	return "\n    " + heading + "\n" + wrap(help, "        ")
}

// wrap breaks text into indented lines of at most helpWidth columns.
func wrap(text, indent string) string {
	var lines strings.Builder
	line := indent
	for word := range strings.FieldsSeq(text) {
		if len(line)+len(word) > helpWidth && line != indent {
			lines.WriteString(strings.TrimRight(line, " ") + "\n")
			line = indent
		}
		line += word + " "
	}

	return lines.String() + strings.TrimRight(line, " ") + "\n"
}
