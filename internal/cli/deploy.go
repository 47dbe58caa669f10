package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/app"
)

func (a *invocation) deployCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "deploy [flags]",
		Short: "Run Heat's software deployments and signal their results",
		Long: `Run each deployment in OS_CONFIG_FILES once, and signal its result to Heat. It is one step of
refresh, and can be the agent's whole command in an image with no phase scripts or templates. Of the
configs that Heat lists for one resource, only the newest is run or signalled.

Under the service it exits 0 once the results are handed over. Otherwise it exits 3 while a deployment
is pending. A script that fails is signalled as a failure, and is not an error here.`,
		Example: `  os-collect-config collect --once --command 'os-collect-config deploy'`,
		Args:    exactly(0, "no arguments"),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.deploy(cmd.Context()) },
	}

	return a.withSettings(cmd)
}

func (a *invocation) deploy(ctx context.Context) error {
	applier, err := app.New(a.program)
	if err != nil {
		return err
	}

	pending, err := applier.Deploy(ctx)
	if err != nil || pending == 0 {
		return err
	}

	return a.exitForPending(pending)
}
