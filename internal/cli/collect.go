package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/daemon"
	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/app"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/diagnose"
)

func (a *invocation) bareCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "os-collect-config [flags] [collector...]",
		Short: "Collect an OpenStack server's metadata from Heat, and apply it",
		Long: `os-collect-config polls Heat for this server's metadata over verified TLS, caches it, and runs a
command when it changes. With 'os-collect-config refresh' as that command, it runs the stack's
software deployments and signals their results.

With no subcommand it takes the Python agent's flags and exits as that does: it prints the metadata
if no command is set, and a source that is down is not an error.
Collectors: ` + strings.Join(config.Collectors(), ", ") + ".",
		Example: `  os-collect-config selftest          # test the binary, with no cloud
  os-collect-config doctor            # why is the stack stuck?
  os-collect-config collect --once    # one cycle, with strict exit codes`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.collect(cmd.Context(), collectFlags{}) },
	}

	return a.withSettings(cmd, "command", "one-time", "force", "print", "debug")
}

// collectFlags are those of collect that are not settings.
type collectFlags struct {
	plan.Request
	showSecrets bool
}

func (a *invocation) collectCommand() *cobra.Command {
	request := collectFlags{Request: plan.Request{Strict: true}}
	cmd := &cobra.Command{
		Use:   "collect [flags] [collector...]",
		Short: "Poll, cache, and run the command on change",
		Long: `Poll each source, keep the cache up to date, and run the command whenever the metadata changes.
SIGHUP rereads the settings, SIGUSR1 polls now, and SIGTERM stops but leaves a running command alone.

With --once, do one cycle and exit: 0 on success, 1 for bad settings, 2 for bad usage, 3 if a source
or a signal failed, 4 if the command failed.`,
		Example: `  os-collect-config collect --once cfn    # poll one source, and apply what has changed
  os-collect-config collect --dry-run     # only show what has changed`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.collect(cmd.Context(), request) },
	}

	flags := cmd.Flags()
	flags.BoolVar(&request.Once, "once", false, "Do one cycle, with a line for each source on standard error.")
	flags.BoolVar(&request.DryRun, "dry-run", false,
		"Do one cycle that shows what changed and what would run, and writes nothing.")
	flags.BoolVar(&request.showSecrets, "show-secrets", false, "With --dry-run, show the values of strings.")

	return a.withSettings(cmd, "command", "force", "print", "debug")
}

func (a *invocation) collect(ctx context.Context, request collectFlags) error {
	if request.showSecrets && !request.DryRun {
		return badUsage("--show-secrets needs --dry-run")
	}

	settings, err := a.program.ReadSettings()
	if err != nil {
		daemon.ReportBadSettings(a.program, settings.Config, err)

		return err
	}
	if settings.Config.PrintCacheDir {
		_, err := fmt.Fprintln(a.Stdout, settings.Config.CacheDir)

		return err
	}

	mode, err := request.Mode(settings.Config)
	if err != nil {
		return badUsage("%w", err)
	}

	isService := request.IsService(mode, settings.Config)
	collector, stop := app.NewCollector(ctx, a.program, settings, mode, isService, a.Streams)
	defer stop()

	if isService {
		return collector.Serve(ctx, a.Reload, a.PollNow)
	}

	report := a.warnOfSources
	if request.Strict {
		report = a.printSources
	}
	cycle, err := collector.Once(ctx, report)
	if err == nil {
		err = a.printCycle(cycle, mode, settings.Config, request.showSecrets)
	}

	undelivered := collector.Flush(ctx)
	if request.Strict {
		return strictExit(cycle, cmp.Or(err, undelivered))
	}

	return a.pythonExit(err)
}

func strictExit(cycle agent.Cycle, err error) error {
	if _, commandFailed := errors.AsType[*child.Failure](err); commandFailed {
		return &exit{code: exitCommandFailed, err: err}
	}
	if err == nil && cycle.Failed() {
		return &exit{code: exitSourceFailed}
	}

	return err
}

// pythonExit passes on the command's own status, as the Python agent does.
func (a *invocation) pythonExit(err error) error {
	failure, commandFailed := errors.AsType[*child.Failure](err)
	if !commandFailed {
		return err
	}

	a.program.Log.Error(err.Error())

	return &exit{code: failure.Status}
}

func (a *invocation) warnOfSources(cycle agent.Cycle, _ []string) {
	for _, outcome := range cycle.Polls {
		if outcome.Err != nil {
			a.program.Log.Warn(outcome.Name + ": " + problem.Describe(outcome.Err))
		}
	}
}

func (a *invocation) printSources(cycle agent.Cycle, collectors []string) {
	for i, name := range collectors {
		if slices.Index(collectors, name) < i {
			continue
		}

		at := slices.IndexFunc(cycle.Polls, func(o agent.PollResult) bool { return o.Name == name })
		if at < 0 {
			fmt.Fprintf(a.program.Logs.Stderr(), "%s: not configured\n", name)

			continue
		}

		switch outcome := cycle.Polls[at]; {
		case outcome.Err == nil:
			fmt.Fprintf(a.program.Logs.Stderr(), "%s: ok, %s\n", name, diagnose.Count(outcome.Documents, "document"))
		case outcome.Optional:
			fmt.Fprintf(a.program.Logs.Stderr(), "%s: absent: %s\n", name, a.program.Logs.Clean(outcome.Err.Error()))
		default:
			a.printError(name+": failed: ", outcome.Err)
		}
	}
}

// printCycle prints what --print and --dry-run ask for.
func (a *invocation) printCycle(cycle agent.Cycle, mode agent.Mode, cfg *config.Config, showSecrets bool) error {
	switch mode {
	case agent.Print:
		var members []jsondoc.Member
		for _, doc := range cycle.Documents {
			members = append(members, jsondoc.Member{Key: doc.Name, Value: doc.Value})
		}
		_, err := a.Stdout.Write(append(jsondoc.NewObject(members...).Indented(), '\n'))

		return err

	case agent.Preview:
		lines, err := diagnose.Preview(cycle, cfg, showSecrets)
		for _, line := range lines {
			if showSecrets {
				fmt.Fprintln(a.Stdout, redact.Printable(line))
			} else {
				a.printClean("%s", line)
			}
		}

		return err
	}

	return nil
}
