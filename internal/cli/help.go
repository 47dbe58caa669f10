package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// helpWidth is where the descriptions of flags wrap.
const helpWidth = 110

// printUsage prints the part of --help that follows the description.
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

	printSection(out, "Flags:", cmd.Flags().FlagUsagesWrapped(helpWidth))

	if cmd.Flags().Lookup(config.ConfigFile) != nil {
		fmt.Fprintf(out, "\nThe settings can be given as flags too. '%s help settings' lists them.\n", programName)
	}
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
