package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/base/command"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/diagnose"
)

func (a *app) bareCommand() *cobra.Command {
	return a.withSettings(&cobra.Command{
		Use:   "os-collect-config [flags] [collector...]",
		Short: "Collect an OpenStack server's metadata from Heat, and apply it",
		Long: `os-collect-config polls Heat for this server's metadata over verified TLS, caches it, and runs a
command when it changes. With 'os-collect-config deploy' as that command, it runs the stack's
software deployments and signals their results.

With no subcommand it takes the Python agent's flags and exits as that does: it prints the metadata
if no command is set, and a source that is down is not an error.

Collectors: heat_local, ec2, cfn, heat, request, local, zaqar.`,
		Example: `  os-collect-config selftest          # prove the binary, with no cloud
  os-collect-config doctor            # why is the stack stuck?
  os-collect-config collect --once    # one cycle, with strict exit codes`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.collect(cmd.Context(), collectFlags{}) },
	}, allSettings)
}

type collectFlags struct {
	// strict is false for the Python agent's behaviour.
	strict, once, dryRun bool
}

func (a *app) collectCommand() *cobra.Command {
	flags := collectFlags{strict: true}
	cmd := &cobra.Command{
		Use:   "collect [flags] [collector...]",
		Short: "Poll, cache, and run the command on change",
		Long: `Poll each source, keep the cache up to date, and run the command whenever the metadata changes.
SIGHUP rereads the settings, SIGUSR1 polls now, and SIGTERM stops but leaves a running command alone.

With --once, do one cycle and exit: 0 on success, 1 for bad settings, 2 for bad usage, 3 if a source
failed, 4 if the command failed.`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.collect(cmd.Context(), flags) },
	}
	cmd.Flags().BoolVar(&flags.once, "once", false, "Do one cycle, with a line for each source on standard error.")
	cmd.Flags().BoolVar(&flags.dryRun, "dry-run", false, "Do one cycle that shows what changed and what would run, and writes nothing.")
	return a.withSettings(cmd, allSettings)
}

func (a *app) collect(ctx context.Context, flags collectFlags) error {
	layers, cfg, err := a.load()
	if err != nil {
		return err
	}
	mode := agent.Apply
	switch {
	case cfg.PrintCacheDir:
		_, err := fmt.Fprintln(a.Stdout, cfg.CacheDir)
		return err
	case flags.dryRun && cfg.Print:
		return usage("--dry-run and --print both write to standard output; choose one")
	case flags.dryRun:
		mode = agent.Preview
	case cfg.Print || cfg.Command == "" && !flags.strict:
		mode = agent.Print
	case cfg.Force:
		mode = agent.Force
	}
	planner := a.newPlanner(mode == agent.Print || mode == agent.Preview)
	plan := planner.start(ctx, layers, cfg)
	runner := &agent.Agent{Planner: planner, Streams: a.Streams, Log: a.log}
	if plan.Command == "" && !planner.readOnly {
		a.log.Warn("no command is set, so the cache is kept up to date and nothing is run")
	}
	if mode == agent.Apply && !flags.once && !cfg.OneTime {
		return a.serve(ctx, runner, planner, plan)
	}

	cycle, err := runner.Once(ctx, plan, mode, func(c agent.Cycle) { a.reportSources(c, planner.cfg, flags.strict) })
	if err == nil && mode == agent.Print {
		err = a.printMetadata(cycle)
	} else if err == nil && mode == agent.Preview {
		err = a.printPreview(cycle, cfg)
	}
	failure, commandFailed := errors.AsType[*command.Failure](err)
	switch {
	case commandFailed && flags.strict:
		return &exit{exitCommandFailed, err}
	case commandFailed:
		a.log.Error(err.Error())
		return &exit{code: failure.Status}
	case err == nil && flags.strict && cycle.Failed():
		return &exit{code: exitSourceFailed}
	}
	return err
}

func (a *app) reportSources(c agent.Cycle, cfg *config.Config, strict bool) {
	for i, name := range cfg.Collectors {
		at := slices.IndexFunc(c.Outcomes, func(o agent.Outcome) bool { return o.Name == name })
		switch {
		case slices.Index(cfg.Collectors, name) < i, !strict && (at < 0 || c.Outcomes[at].Err == nil):
		case at < 0:
			fmt.Fprintf(a.Stderr, "%s: not configured\n", name)
		case !strict:
			a.log.Warn(name + ": " + problem.Describe(c.Outcomes[at].Err))
		case c.Outcomes[at].Err == nil:
			fmt.Fprintf(a.Stderr, "%s: ok, %s\n", name, count(c.Outcomes[at].Documents, "document"))
		case c.Outcomes[at].Optional:
			fmt.Fprintf(a.Stderr, "%s: absent: %s\n", name, a.logs.Clean(c.Outcomes[at].Err.Error()))
		default:
			a.complain(name+": failed: ", c.Outcomes[at].Err)
		}
	}
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (a *app) printMetadata(c agent.Cycle) error {
	members := make([]jsondoc.Member, len(c.Documents))
	for i, doc := range c.Documents {
		members[i] = jsondoc.Member{Key: doc.Name, Value: doc.Value}
	}
	_, err := a.Stdout.Write(append(jsondoc.NewObject(members...).Indented(), '\n'))
	return err
}

func (a *app) printPreview(c agent.Cycle, cfg *config.Config) error {
	changes, err := c.Plan.Cache.Compare(c.Documents)
	if err != nil {
		return err
	}
	for _, doc := range c.Documents {
		if slices.Contains(changes.Documents, doc.Name) {
			a.say("%s", c.Plan.Cache.Path(doc.Name))
			for _, line := range diagnose.Diff(c.Plan.Cache.Applied(doc.Name), doc.Value) {
				a.say("  %s", line)
			}
		}
	}
	switch {
	case !cfg.Force && (!changes.Any() || len(c.Documents) == 0 && c.Failed()):
		a.say("no change; nothing would run")
	case c.Plan.Command == "":
		a.say("no command is set; nothing would run (%s)", changes)
	default:
		a.say("would run: %s (%s)", cfg.Shown(cfg.Setting("DEFAULT.command"), false).Text(), cmp.Or(changes.String(), "forced"))
	}
	return nil
}
