package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/app"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
)

func (a *invocation) notifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "notify [flags] CONFIG.json",
		Short: "Send one deployment's result, read from standard input",
		Long: `Signal the deployment in CONFIG.json with the JSON object on standard input, or with an empty one
if there is none. Called by the name heat-config-notify, the program does just this.

It exits 3 if the signal was refused, could not be sent by the deadline, or is for a config that a
newer one has replaced.`,
		Example: `  echo '{"deploy_status_code": 0}' | os-collect-config notify /var/lib/heat-config/deployed/ID.json`,
		Args:    exactly(1, "one argument, the deployment's JSON file"),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.notify(cmd.Context(), args[0]) },
	}

	return a.withSettings(cmd)
}

func (a *invocation) notify(ctx context.Context, path string) error {
	applier, err := app.New(a.program)
	if err != nil {
		return err
	}

	deployment, err := applier.ReadDeployment(path)
	if err != nil {
		return err
	}

	var result []byte
	if !child.IsTerminal(a.Stdin) {
		result, err = a.readStdin(ctx, applier.Config().MaxMetadataSize)
		if err != nil {
			return err
		}
	}

	return applier.Notify(ctx, deployment, result)
}
