package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

func (a *app) configCommand() *cobra.Command {
	var asJSON, reveal bool
	cmd := &cobra.Command{
		Use:   "config [flags] [collector...]",
		Short: "Print the settings in force and where each came from",
		Long: `Print every setting as the agent would see it with the same flags, including what the boot metadata
and the saved metadata fill in. It contacts nothing.`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.showConfig(cmd.Context(), asJSON, reveal) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "Print JSON.")
	cmd.Flags().BoolVar(&reveal, "show-secrets", false, "Show passwords, secret keys and the queries of URLs.")
	return a.withSettings(cmd, only())
}

func (a *app) showConfig(ctx context.Context, asJSON, reveal bool) error {
	planner := a.newPlanner(true)
	if err := planner.look(ctx); err != nil {
		return err
	}
	cfg := planner.cfg
	var members []jsondoc.Member
	section := ""
	for _, s := range cfg.Settings() {
		value := cfg.Shown(s, reveal)
		if asJSON {
			members = append(members, jsondoc.Member{Key: s.Name(), Value: jsondoc.NewObject(
				jsondoc.Member{Key: "value", Value: value}, jsondoc.Member{Key: "origin", Value: jsondoc.NewString(s.Origin)})})
			continue
		}
		if s.Section != section {
			section = s.Section
			fmt.Fprintf(a.Stdout, "[%s]\n", section)
		}
		fmt.Fprintln(a.Stdout, redact.Printable(fmt.Sprintf("  %-60s (%s)", s.Key+" = "+value.Text(), s.Origin)))
	}
	if asJSON {
		return printJSON(a, jsondoc.NewObject(members...))
	}
	return nil
}
