package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/apply"
	"github.com/oscollectconfig/os-collect-config/internal/apply/notify"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

type signalFlags struct {
	wait      notify.Wait
	tokenFile string

	// Each of these can make the signal a failure.
	status   string
	success  string
	failure  bool
	exitCode int
}

func (a *app) signalCommand() *cobra.Command {
	var f signalFlags
	cmd := &cobra.Command{
		Use:   "signal [flags] URL",
		Short: "Signal a wait condition handle",
		Long: `Signal a wait condition handle at its signed URL or, with its token attribute, at its endpoint
attribute. The signal is a success unless a flag says otherwise.

It exits 3 if the signal was refused, or could not be sent by the deadline.`,
		Example: `  ./install.sh; os-collect-config signal --exit-code $? "$handle_url"
  ` + apply.TokenVariable + `=$token os-collect-config signal --data ready "$endpoint"`,
		Args: exactly(1, "one argument, the handle's URL"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.signal(cmd.Context(), args[0], f) },
	}

	flags := cmd.Flags()
	flags.StringVar(&f.status, "status", "success", "The outcome: success or failure.")
	flags.BoolVar(&f.failure, "failure", false, "Signal a failure.")
	flags.StringVarP(&f.success, "success", "s", "true", "The outcome as cfn-signal takes it: true or false.")
	flags.IntVarP(&f.exitCode, "exit-code", "e", 0, "Signal a failure unless this is 0.")
	flags.StringVarP(&f.wait.Reason, "reason", "r", "", "Why, for the stack's events.")
	flags.StringVarP(&f.wait.ID, "id", "i", "",
		"What tells this signal from others. (default this server's own for an AWS-style URL, else a new one)")
	flags.StringVarP(&f.wait.Data, "data", "d", "", "Text for the wait condition's data attribute.")
	flags.StringVar(&f.tokenFile, "token-file", "",
		"A file that holds a native handle's token. "+apply.TokenVariable+" gives it too.")
	flags.StringVar(&f.wait.Token, "token", "",
		"The token itself, which other users can then see in the list of processes.")

	return a.withSettings(cmd, only("tls.", "deploy.timeout", "DEFAULT.deadline"))
}

func (a *app) signal(ctx context.Context, url string, f signalFlags) error {
	wait, err := f.toWait(url)
	if err != nil {
		return err
	}

	applier, err := apply.New(a.program)
	if err != nil {
		return err
	}

	return applier.Signal(ctx, wait, f.tokenFile)
}

func (f signalFlags) toWait(url string) (notify.Wait, error) {
	success, isBool := config.ParseBool(f.success)
	status := strings.ToLower(f.status)
	if !isBool || status != "success" && status != "failure" {
		return notify.Wait{}, badUsage("--status takes success or failure, and --success takes true or false")
	}

	wait := f.wait
	wait.URL = strings.TrimSpace(url)
	if _, err := transport.ParseURL(wait.URL); err != nil {
		return notify.Wait{}, badUsage("%w", err)
	}

	wait.Success = success && status == "success" && !f.failure && f.exitCode == 0
	if f.exitCode != 0 {
		wait.Reason = cmp.Or(wait.Reason, fmt.Sprintf("Exit code %d", f.exitCode))
	}

	return wait, nil
}
