package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/app"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/results"
)

const oneDeployment = "the name, resource or id of one deployment"

func (a *invocation) deploymentsCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "deployments [flags]",
		Short: "List the deployments that ran, show one's output, or run one again",
		Long:  "List the deployments that ran here, replaced ones too, and those that have yet to. The newest is last.",
		Example: `  os-collect-config deployments
  os-collect-config deployments show install_app`,
		Args: exactly(0, "no arguments but a subcommand: show NAME or rerun NAME"),
		RunE: func(*cobra.Command, []string) error { return a.listDeployments(asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "Print JSON.")
	cmd.AddCommand(a.showDeploymentCommand(), a.rerunCommand())

	return a.withSettings(cmd)
}

func (a *invocation) showDeploymentCommand() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:   "show NAME [flags]",
		Short: "Show a deployment's output",
		Long: `Show how a deployment ended and what it printed, but never its inputs. NAME is its name or id, or
the name of its resource or SoftwareDeploymentGroup. Of several with one name, it is the current one.`,
		Example: `  os-collect-config deployments show install_app --follow`,
		Args:    exactly(1, oneDeployment),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.showDeployment(cmd.Context(), args[0], follow)
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "Go on showing the output until the run ends.")

	return a.withSettings(cmd)
}

func (a *invocation) rerunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rerun NAME [flags]",
		Short: "Run a deployment again now",
		Long: `Run a deployment again now, and show its output. One that has been replaced is refused. Heat keeps the
first result that it took, so a stack that has failed needs an update all the same.

It exits 4 if the deployment fails, and 3 if its result has yet to reach Heat.`,
		Example: `  os-collect-config deployments rerun install_app`,
		Args:    exactly(1, oneDeployment),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.rerun(cmd.Context(), args[0]) },
	}

	return a.withSettings(cmd)
}

func (a *invocation) listDeployments(asJSON bool) error {
	applier, err := app.New(a.program)
	if err != nil {
		return err
	}

	runs, err := applier.View().History()
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(a.Stdout, runs)
	case len(runs) == 0:
		a.printClean("no deployment has run here, and none is listed")

		return nil
	}

	table := tabwriter.NewWriter(a.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STARTED\tDURATION\tSTATE\tSTATUS\tACTION\tRESOURCE\tNAME\tID")
	for _, run := range runs {
		resource := cmp.Or(run.DeploymentGroup, run.Resource)
		cells := []string{
			startOf(run), durationOf(run), stateOf(run), statusOf(run), run.Action, resource, run.Name, run.ID,
		}
		for i, cell := range cells {
			cells[i] = cmp.Or(redact.Printable(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}

	return table.Flush()
}

func stateOf(run results.Run) string {
	if run.Behind != "" {
		return run.State + " behind " + run.Behind
	}

	return run.State
}

func statusOf(run results.Run) string {
	if run.Failed && run.StatusCode == "0" {
		return "0, failed"
	}

	return run.StatusCode
}

func startOf(run results.Run) string {
	if run.Started == nil {
		return ""
	}

	return run.Started.Local().Format(time.DateTime)
}

func durationOf(run results.Run) string {
	if run.Duration == nil {
		return ""
	}

	return time.Duration(*run.Duration * float64(time.Second)).Round(100 * time.Millisecond).String()
}

func (a *invocation) showDeployment(ctx context.Context, name string, follow bool) error {
	applier, err := app.New(a.program)
	if err != nil {
		return err
	}

	_, err = a.printRun(ctx, applier, name, follow)

	return err
}

// printRun prints a run's output and then its state, which it returns.
func (a *invocation) printRun(
	ctx context.Context, applier *app.Applier, name string, follow bool,
) (results.Run, error) {
	view := applier.View()
	run, err := view.Find(name)
	if err != nil {
		return run, err
	}

	page := &outputPage{out: a.Stdout}
	if follow {
		view.Follow(ctx, run, page.add)
	} else {
		view.Show(run, page.add)
	}
	page.endLine()

	run, err = applier.View().Find(run.ID)
	if err != nil {
		return run, err
	}

	status := results.Status{
		Name:       run.Name,
		Group:      run.Group,
		State:      run.State,
		StatusCode: run.StatusCode,
		Failed:     run.Failed,
		Behind:     run.Behind,
	}
	line := describeDeployment(status)
	if run.Started != nil {
		line += ", started " + startOf(run)
	}
	if run.Duration != nil {
		line += ", ran for " + durationOf(run)
	}
	a.printClean("%s", line)

	return run, context.Cause(ctx)
}

func (a *invocation) rerun(ctx context.Context, name string) error {
	applier, err := app.New(a.program)
	if err != nil {
		return err
	}

	before, err := applier.View().Find(name)
	if err != nil {
		return err
	}

	pending, err := applier.Rerun(ctx, before)
	if err != nil {
		return err
	}

	after, err := a.printRun(ctx, applier, before.ID, false)
	if err != nil {
		return err
	}

	if before.IsSettled() {
		a.printClean("Heat has already settled this deployment, and keeps the earlier result. " +
			"To change the stack's state it needs a stack update: openstack stack update --existing STACK")
	}

	switch {
	case pending > 0:
		return a.exitForPending(pending)
	case after.Failed:
		return &exit{code: exitCommandFailed}
	}

	return nil
}

// An outputPage prints a deployment's streams under headings, with nothing in them that could drive a terminal.
type outputPage struct {
	out     io.Writer
	stream  string
	midLine bool
}

func (p *outputPage) add(stream, text string) {
	if text == "" {
		return
	}

	if stream != p.stream {
		p.endLine()
		fmt.Fprintf(p.out, "--- %s\n", stream)
		p.stream = stream
	}

	fmt.Fprint(p.out, redact.PrintableLines(text))
	p.midLine = !strings.HasSuffix(text, "\n")
}

func (p *outputPage) endLine() {
	if p.midLine {
		fmt.Fprintln(p.out)
		p.midLine = false
	}
}
