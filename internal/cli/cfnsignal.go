package cli

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/oscollectconfig/os-collect-config/internal/cfntools"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// cfnSignalFlags are those of cfn-signal that signal has too, with the same meaning.
type cfnSignalFlags struct {
	exitCode string
	oldExit  string
	insecure bool
}

func (f *cfnSignalFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVarP(&f.exitCode, "exit-code", "e", "", "Signal a failure unless this `code` is 0.")
	flags.StringVar(&f.oldExit, "exit", "", "The old name of --exit-code.")
	flags.Lookup("exit").Hidden = true
	flags.BoolVarP(&f.insecure, "insecure", "k", false,
		"Do not verify the server. Anyone on the path can then read the URL, and signal in this server's place.")
}

func (f *cfnSignalFlags) code() string { return cmp.Or(f.exitCode, f.oldExit) }

// withCFNSignalSpellings lets the flags of cfn-signal be abbreviated.
func (a *invocation) withCFNSignalSpellings(cmd *cobra.Command) *cobra.Command {
	return a.withAbbreviations(cmd, "success", "reason", "data", "id", "exit-code", "exit", "insecure")
}

// applyInsecure turns -k into the setting [tls] insecure.
func (a *invocation) applyInsecure(f cfnSignalFlags) {
	if f.insecure {
		a.program.Log.Warn("-k turns verification off; `trust embed --format script` would carry the CA instead")

		setting := config.Argument{Name: "tls.insecure", Value: "true", Flag: "--insecure"}
		a.program.Loader.Args = append(a.program.Loader.Args, setting)
	}
}

func handleURL(arg string) (string, error) {
	url := strings.TrimSpace(arg)
	if _, err := transport.ParseURL(url); err != nil {
		return "", badUsage("%w", err)
	}

	return url, nil
}

// checkHandleArgument explains the form of AWS's cfn-signal that has no URL.
func checkHandleArgument(cmd *cobra.Command, args []string) error {
	if len(args) == 0 && (cmd.Flags().Changed("stack") || cmd.Flags().Changed("resource")) {
		return badUsage("--stack and --resource signal a CreationPolicy, which Heat does not have. Add an " +
			"AWS::CloudFormation::WaitCondition and its WaitConditionHandle, and give cfn-signal the handle's URL")
	}

	return exactly(1, "one argument, the handle's URL")(cmd, args)
}

func (a *invocation) cfnSignalCommand() *cobra.Command {
	var f cfnSignalFlags
	var wait signal.Wait
	var success string
	cmd := &cobra.Command{
		Use:   "signal [flags] URL",
		Short: "Signal a wait condition handle, with cfn-signal's defaults",
		Long: `Signal a wait condition handle at its signed URL. Called by the name cfn-signal, the program does
just this. A failure without --reason is given the reason for which cfn-init failed, if it did.

It exits 3 if the signal was refused, or could not be sent by the deadline.`,
		Example: `  cfn-init; cfn-signal -e $? "$handle_url"`,
		Args:    checkHandleArgument,
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var err error
		wait.URL, err = handleURL(args[0])
		if err != nil {
			return err
		}

		a.applyInsecure(f)
		hasCode := cmd.Flags().Changed("exit-code") || cmd.Flags().Changed("exit")
		status := cfntools.StatusFlags{HasExitCode: hasCode, ExitCode: f.code(), Success: success}

		return a.runTool(func(tools *cfntools.Tools) error { return tools.Signal(cmd.Context(), wait, status) })
	}

	flags := cmd.Flags()
	flags.StringVarP(&success, "success", "s", "true",
		"Without --exit-code, signal a failure unless this `text` is true.")
	flags.StringVarP(&wait.Reason, "reason", "r", "", "Why, for the stack's events.")
	flags.StringVarP(&wait.Data, "data", "d", cfntools.DefaultData, "Text for the wait condition's Data attribute.")
	flags.StringVarP(&wait.ID, "id", "i", "",
		"What tells this signal from others. (default the server's UUID, else the host's name)")
	f.addTo(flags)
	for _, name := range []string{"stack", "resource", "region"} {
		flags.String(name, "", "AWS's flag, which is accepted and not used.")
		flags.Lookup(name).Hidden = true
	}

	return a.withCFNSignalSpellings(a.withSettings(cmd))
}
