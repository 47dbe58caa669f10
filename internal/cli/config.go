package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/diagnose"
)

type configFlags struct {
	asJSON      bool
	showSecrets bool
}

func (a *invocation) configCommand() *cobra.Command {
	var f configFlags
	cmd := &cobra.Command{
		Use:   "config [flags] [collector...]",
		Short: "Print the settings in force and where each came from",
		Long: `Print every setting as the agent would see it with the same flags, including what the boot metadata
and the saved metadata fill in. It contacts nothing.`,
		Example: `  os-collect-config config | grep polling_interval`,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.showConfig(cmd.Context(), f) },
	}

	flags := cmd.Flags()
	flags.BoolVar(&f.asJSON, "json", false, "Print JSON.")
	flags.BoolVar(&f.showSecrets, "show-secrets", false, "Show passwords, secret keys and the queries of URLs.")

	return a.withSettings(cmd)
}

func (a *invocation) showConfig(ctx context.Context, f configFlags) error {
	planner, err := diagnose.Inspect(ctx, a.program)
	if err != nil {
		return err
	}

	cfg := planner.Config()
	if f.asJSON {
		return printJSON(a.Stdout, settingsAsJSON(cfg, f.showSecrets))
	}

	section := ""
	for _, s := range cfg.Settings() {
		if s.Section != section {
			section = s.Section
			fmt.Fprintf(a.Stdout, "[%s]\n", section)
		}

		line := fmt.Sprintf("  %-60s (%s)", s.Key+" = "+cfg.Shown(s, f.showSecrets).Text(), s.Origin)
		fmt.Fprintln(a.Stdout, redact.Printable(line))
	}

	return nil
}

func settingsAsJSON(cfg *config.Config, showSecrets bool) jsondoc.Value {
	var members []jsondoc.Member
	for _, s := range cfg.Settings() {
		shown := jsondoc.NewObject(
			jsondoc.Member{Key: "value", Value: cfg.Shown(s, showSecrets)},
			jsondoc.Member{Key: "origin", Value: jsondoc.NewString(s.Origin)},
		)
		members = append(members, jsondoc.Member{Key: s.Name(), Value: shown})
	}

	return jsondoc.NewObject(members...)
}
