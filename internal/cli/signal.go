package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/app"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

type signalFlags struct {
	wait      signal.Wait
	tokenFile string

	// Each of these can make the signal a failure.
	status  string
	success string
	failure bool
	cfnSignalFlags
	// hasCode says that an exit code was given, even an empty one.
	hasCode bool
}

func (a *invocation) signalCommand() *cobra.Command {
	var f signalFlags
	cmd := &cobra.Command{
		Use:   "signal [flags] URL",
		Short: "Signal a wait condition handle",
		Long: `Signal a wait condition handle at its signed URL or, with its token attribute, at its endpoint
attribute. The signal is a success unless a flag says otherwise. It takes any command line of
cfn-signal.

It exits 3 if the signal was refused, or could not be sent by the deadline.`,
		Example: `  ./install.sh; os-collect-config signal --exit-code $? "$handle_url"
  ` + app.TokenVariable + `=$token os-collect-config signal --data ready "$endpoint"`,
		Args: exactly(1, "one argument, the handle's URL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.hasCode = cmd.Flags().Changed("exit-code") || cmd.Flags().Changed("exit")

			return a.signal(cmd.Context(), args[0], f)
		},
	}

	flags := cmd.Flags()
	flags.StringVar(&f.status, "status", "success", "The outcome: success or failure.")
	flags.BoolVar(&f.failure, "failure", false, "Signal a failure.")
	flags.StringVarP(&f.success, "success", "s", "true", "The outcome as cfn-signal takes it: true or false.")
	f.addTo(flags)
	flags.StringVarP(&f.wait.Reason, "reason", "r", "", "Why, for the stack's events.")
	flags.StringVarP(&f.wait.ID, "id", "i", "",
		"What tells this signal from others. (default this server's own for an AWS-style URL, else a new one)")
	flags.StringVarP(&f.wait.Data, "data", "d", "", "Text for the wait condition's data attribute.")
	flags.StringVar(&f.tokenFile, "token-file", "",
		"A file that holds a native handle's token. "+app.TokenVariable+" gives it too.")
	flags.StringVar(&f.wait.Token, "token", "",
		"The token itself, which other users can then see in the list of processes.")

	return a.withCFNSignalSpellings(a.withSettings(cmd))
}

func (a *invocation) signal(ctx context.Context, url string, f signalFlags) error {
	wait, err := f.toWait(url)
	if err != nil {
		return err
	}

	a.applyInsecure(f.cfnSignalFlags)
	applier, err := app.New(a.program)
	if err != nil {
		return err
	}

	return applier.Signal(ctx, wait, f.tokenFile)
}

func (f signalFlags) toWait(arg string) (signal.Wait, error) {
	status := strings.ToLower(f.status)
	if status != "success" && status != "failure" {
		return signal.Wait{}, badUsage("--status takes success or failure")
	}

	url, err := handleURL(arg)
	if err != nil {
		return signal.Wait{}, err
	}

	// As for cfn-signal, an exit code comes before a --success that is no boolean, and one that is no number fails.
	// An empty one is a variable that the script has not set.
	code, err := strconv.ParseInt(f.code(), 0, 0)
	codeIsGood := !f.hasCode || err == nil && code == 0
	success, isBool := config.ParseBool(f.success)
	if !isBool {
		success = f.hasCode
	}

	wait := f.wait
	wait.URL = url
	wait.Success = success && status == "success" && !f.failure && codeIsGood
	if !codeIsGood {
		wait.Reason = cmp.Or(wait.Reason, "Exit code "+cmp.Or(f.code(), "is empty"))
	}
	if !isBool && !success {
		wait.Reason = cmp.Or(wait.Reason, "--success was neither true nor false")
	}

	return wait, nil
}
