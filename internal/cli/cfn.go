package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/oscollectconfig/os-collect-config/internal/app"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools"
)

const cfnGroup = "cfn"

// addCFNGroup adds the group of commands, unless the command line has "cfn" as the collector's name, as the
// Python agent's does.
func (a *invocation) addCFNGroup(root *cobra.Command, title string) {
	isCalled := a.Args == nil || callsCFNGroup(a.Args)
	if !isCalled && slices.Contains(a.Args, cfnGroup) {
		return
	}

	group := &cobra.Command{
		Use:   cfnGroup,
		Short: "Do the work of cfn-init, cfn-signal and cfn-hup, for CloudFormation templates",
		Long: `Apply a resource's AWS::CloudFormation::Init, signal its wait condition, and keep its services running.
Each command also answers to its old name, such as cfn-init. With no command after it, cfn is the
name of a collector.`,
		Example: `  os-collect-config cfn init --dry-run`,
		GroupID: title,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	root.AddCommand(group)

	// The service never needs these, and would keep them in memory.
	if isCalled {
		group.AddCommand(a.cfnInitCommand(), a.cfnSignalCommand(), a.cfnHupCommand())
		group.AddCommand(a.cfnGetMetadataCommand(), a.cfnLinksCommand())
	}
}

// callsCFNGroup reports whether a command line names one of the group's commands, or asks about them.
func callsCFNGroup(args []string) bool {
	at := slices.Index(args, cfnGroup)
	if at < 1 {
		return false
	}
	if args[at-1] == "help" || isCompletion(args) {
		return true
	}
	if at == len(args)-1 {
		return false
	}

	next := args[at+1]

	return next == "--help" || next == "-h" || slices.Contains(cfntools.Names(), "cfn-"+next)
}

// addOriginFlags adds the flags that say where the metadata comes from.
func addOriginFlags(flags *pflag.FlagSet, origin *cfntools.Origin) {
	flags.StringVarP(&origin.Stack, "stack", "s", "", "The stack's `name` or ARN.")
	flags.StringVarP(&origin.Resource, "resource", "r", "", "The resource's `name` in the template.")
	flags.StringVar(&origin.Keys.Access, "access-key", "",
		"Ask Heat with this `key`. Without keys, this server's newest copy of the metadata is read.")
	flags.StringVar(&origin.Keys.Secret, "secret-key", "", "The `secret` that goes with --access-key.")
	flags.StringVar(&origin.KeyFile, "credential-file", "",
		"Take the keys from this `file`, which has the lines AWSAccessKeyId=... and AWSSecretKey=...")
	flags.StringVarP(&origin.URL, "url", "u", "", "The cfn API's `URL`, in place of the one that the server was given.")
	flags.String("region", "", "Accepted, and not used.")
}

// checkOriginFlags wants no arguments. Like the Python programs, it refuses a flag that has taken the next one
// for its value, as after an empty variable: a secret would then be shown as a name.
func checkOriginFlags(cmd *cobra.Command, args []string) error {
	err := exactly(0, "no arguments")(cmd, args)
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Name != "secret-key" && strings.HasPrefix(flag.Value.String(), "--") {
			err = badUsage("the flag --%s needs a value, and is followed by another flag", flag.Name)
		}
	})

	return err
}

// runTool calls do with the tools, and does not repeat an error that they have logged.
func (a *invocation) runTool(do func(*cfntools.Tools) error) error {
	tools, err := app.NewCFNTools(a.program)
	if err != nil {
		return err
	}

	err = do(tools)
	if errors.Is(err, cfntools.ErrLogged) {
		return &exit{code: exitFor(err).code}
	}

	return err
}

func (a *invocation) cfnInitCommand() *cobra.Command {
	var request cfntools.InitRequest
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "init [flags]",
		Short: "Apply a resource's AWS::CloudFormation::Init",
		Long: `Install the packages, add the groups and users, unpack the sources, write the files, run the commands
and start the services that the metadata lists. Called by the name cfn-init, the program does just this.

It exits 0 only if every step has succeeded, and otherwise 1. After a package, source, download, owner,
user or service that fails, it first takes the remaining steps. A command that fails ends the run.`,
		Example: `  cfn-init -s "$stack" -r Server --access-key "$key" --secret-key "$secret"
  os-collect-config cfn init --dry-run --metadata-file metadata.json`,
		Args: checkOriginFlags,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dryRun {
				request.DryRun = func(step string) { a.printClean("would %s", step) }
			}

			return a.runTool(func(tools *cfntools.Tools) error { return tools.Init(cmd.Context(), request) })
		},
	}

	flags := cmd.Flags()
	addOriginFlags(flags, &request.Origin)
	flags.StringVarP(&request.Sets, "configsets", "c", "", "The configSets to apply, as a `list` with commas.")
	flags.StringVar(&request.File, "metadata-file", "", "Read the metadata in this JSON `file`, and keep no record.")
	flags.BoolVar(&request.Strict, "strict", false, "Stop at the first step that fails.")
	flags.BoolVar(&dryRun, "dry-run", false, "List the steps, and take none.")
	flags.BoolP("verbose", "v", false, "Accepted: each step is logged with or without it.")

	a.withSettings(cmd)

	return a.withAbbreviations(cmd, "stack", "resource", "access-key", "secret-key", "region", "configsets")
}

func (a *invocation) cfnHupCommand() *cobra.Command {
	var request cfntools.HupRequest
	cmd := &cobra.Command{
		Use:   "hup [flags]",
		Short: "Start the services that have stopped, and run the hooks for what has changed",
		Long: `Make one pass over the hooks in /etc/cfn: fetch the metadata of each resource that they name, start its
ensureRunning services that have stopped, and run the hooks for service.restarted and post.update.
Called by the name cfn-hup, the program does just this. It is not a daemon: run it with -f from
cron or a timer.

It exits 1 if its config is wrong, Heat cannot be asked, or a service or an action fails. A post.update
action that fails is run again by the next pass, and then after pauses that grow to an hour.`,
		Example: `  cfn-hup -f`,
		Args:    exactly(0, "no arguments"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.runTool(func(tools *cfntools.Tools) error { return tools.Hup(cmd.Context(), request) })
		},
	}

	flags := cmd.Flags()
	flags.StringVarP(&request.HooksDir, "config", "c", "",
		"Read the hooks in this `folder`, in place of /etc/cfn/hooks.d.")
	flags.BoolVarP(&request.NoDaemon, "no-daemon", "f", false,
		"Expect one pass, and do not warn that there is only one.")
	flags.BoolVarP(&request.Verbose, "verbose", "v", false, "Log what is checked, too.")

	a.withSettings(cmd)

	return a.withAbbreviations(cmd, "config", "no-daemon", "verbose")
}

func (a *invocation) cfnGetMetadataCommand() *cobra.Command {
	var origin cfntools.Origin
	var query string
	cmd := &cobra.Command{
		Use:     "get-metadata [flags]",
		Short:   "Print a resource's metadata as JSON",
		Example: `  cfn-get-metadata -s web -r Server --credential-file /etc/cfn/cfn-credentials -k "app.'db.host'"`,
		Args:    checkOriginFlags,
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed("stack") || !cmd.Flags().Changed("resource") {
			return badUsage("get-metadata needs --stack and --resource")
		}

		return a.runTool(func(tools *cfntools.Tools) error {
			line, err := tools.GetMetadata(cmd.Context(), origin, query)
			if line == "" {
				return err
			}

			return a.printLine(line)
		})
	}

	addOriginFlags(cmd.Flags(), &origin)
	cmd.Flags().StringVarP(&query, "key", "k", "",
		"Print only what is at these `keys`, with dots between them. Put one that holds a dot in single quotes.")

	a.withSettings(cmd)

	return a.withAbbreviations(cmd,
		"stack", "resource", "access-key", "secret-key", "region", "credential-file", "url", "key")
}

func (a *invocation) cfnLinksCommand() *cobra.Command {
	var request cfntools.LinkRequest
	cmd := &cobra.Command{
		Use:     "create-aws-symlinks [flags]",
		Short:   "Link cfn-init and the other names in /opt/aws/bin to this program",
		Example: `  os-collect-config cfn create-aws-symlinks --force`,
		Args:    exactly(0, "no arguments"),
		RunE: func(*cobra.Command, []string) error {
			return a.runTool(func(tools *cfntools.Tools) error {
				return tools.CreateLinks(request, func(line string) { a.printClean("%s", line) })
			})
		},
	}

	// It takes no settings as flags, since one of them is --force.
	flags := cmd.Flags()
	flags.StringVarP(&request.Target, "target", "t", "", "Make the links in this `folder`, in place of /opt/aws/bin.")
	flags.StringVarP(&request.Source, "source", "s", "", "Link the cfn-* files in this `folder`, and not this program.")
	flags.BoolVarP(&request.Force, "force", "f", false, "Replace what is there.")
	flags.BoolP("help", "h", false, "Show this help.")

	return a.withAbbreviations(cmd, "target", "source", "force")
}
