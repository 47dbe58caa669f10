package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// helpWidth is where the descriptions of flags wrap.
const helpWidth = 110

// printUsage prints the part of --help that follows the description. A command's own flags come first,
// apart from the many that are settings.
func printUsage(cmd *cobra.Command) error {
	out := cmd.OutOrStderr()

	fmt.Fprintf(out, "Usage:\n  %s\n", cmd.UseLine())
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(out, "  %s COMMAND [flags]\n", cmd.CommandPath())
	}
	printSection(out, "Examples:", cmd.Example)

	for _, group := range cmd.Groups() {
		printSection(out, group.Title, listCommands(cmd, group.ID))
	}
	printSection(out, "Commands:", listCommands(cmd, ""))

	printSection(out, "Flags:", listFlags(cmd, false))
	printSection(out, "Settings, which the config file can give too:", listFlags(cmd, true))

	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(out, "\nRun '%s COMMAND --help' for more about a command.\n", cmd.CommandPath())
	}

	return nil
}

func printSection(out io.Writer, title, body string) {
	if body != "" {
		fmt.Fprintf(out, "\n%s\n%s\n", title, strings.TrimRight(body, "\n"))
	}
}

func listCommands(parent *cobra.Command, groupID string) string {
	var lines strings.Builder
	for _, cmd := range parent.Commands() {
		if cmd.GroupID == groupID && cmd.IsAvailableCommand() {
			fmt.Fprintf(&lines, "  %-*s %s\n", cmd.NamePadding(), cmd.Name(), cmd.Short)
		}
	}

	return lines.String()
}

// listFlags describes either the flags that are settings, or the others.
func listFlags(cmd *cobra.Command, settings bool) string {
	chosen := pflag.NewFlagSet("", pflag.ContinueOnError)
	chosen.SortFlags = false

	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		value, isRecorded := flag.Value.(recordedFlag)
		if isSetting := isRecorded && value.isSetting(); isSetting == settings {
			chosen.AddFlag(flag)
		}
	})

	return chosen.FlagUsagesWrapped(helpWidth)
}
