package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// printed returns the output of a command line that only gives help.
func printed(t *testing.T, args ...string) string {
	var out strings.Builder
	p := Process{Args: append([]string{programName}, args...), Streams: child.Streams{Stdout: &out, Stderr: &out}}
	testkit.Equal(t, "exit code", Main(t.Context(), p), 0)

	return out.String()
}

func TestEachHelpIsShortAndHasAnExample(t *testing.T) {
	const maxLines = 64

	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		words := strings.Fields(cmd.CommandPath())[1:]
		help := printed(t, append(words, "--help")...)

		testkit.Contains(t, help, "\nExamples:\n")
		if lines := strings.Count(help, "\n"); lines > maxLines {
			t.Errorf("the help of %s has %d lines", cmd.CommandPath(), lines)
		}

		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				check(sub)
			}
		}
	}
	check(Command())
}

func TestEverySettingIsInTheTopicAndIsCompleted(t *testing.T) {
	topic := printed(t, "help", "settings")
	completions := printed(t, cobra.ShellCompRequestCmd, "collect", "--")

	for _, s := range config.Declared() {
		testkit.Contains(t, topic, "\n["+s.Section+"]\n", "\n    "+s.Key+" (")
		if s.Flag != "" {
			testkit.Contains(t, topic, ", --"+s.Flag)
			testkit.Contains(t, completions, "--"+s.Flag+"\t")
		}
	}
}
