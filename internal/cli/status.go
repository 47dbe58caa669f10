package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/diagnose"
	"github.com/oscollectconfig/os-collect-config/internal/results"
)

type statusFlags struct {
	asJSON  bool
	check   bool
	wait    bool
	timeout string
}

func (a *invocation) statusCommand() *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status [flags]",
		Short: "Show what the running service is doing",
		Long: `Show each source's last success, last error and next poll, what is pending, the command's state, each
deployment's, and why a stack is waiting. It exits 1 if the service is not running, or if --wait or --check failed.`,
		Example: `  os-collect-config status --wait --timeout 5m
  os-collect-config status --check`,
		Args: exactly(0, "no arguments"),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.status(cmd.Context(), f) },
	}

	flags := cmd.Flags()
	flags.BoolVar(&f.asJSON, "json", false, "Print JSON.")
	flags.BoolVar(&f.check, "check", false,
		"Print one line, and exit 0 only if the service is running, Heat is answering and nothing is stuck.")
	flags.BoolVar(&f.wait, "wait", false,
		"First wait until the metadata is applied and Heat has its results, even for a service that has yet to start.")
	flags.StringVar(&f.timeout, "timeout", "10m", "How long --wait waits, in seconds or as a duration.")

	return a.withSettings(cmd)
}

func (a *invocation) status(ctx context.Context, f statusFlags) error {
	limit, err := parseDuration(f.timeout)
	if err != nil || limit < 0 {
		return badUsage("--timeout takes seconds, or a duration such as 10m")
	}

	reader, err := diagnose.NewStatusReader(a.program)
	if err != nil {
		return err
	}

	var waitErr error
	if f.wait {
		waitErr = reader.Await(ctx, limit)
	}

	now, err := reader.Status()
	if err != nil {
		return err
	}

	switch {
	case f.asJSON:
		err = printJSON(a.Stdout, now)
	case f.check:
		a.printCheck(now)
	default:
		a.printStatus(now)
	}

	hasFailed := f.check && now.Check() != nil || !f.wait && now.Service != status.Running
	if hasFailed && err == nil && waitErr == nil {
		return &exit{code: exitFailure}
	}

	return cmp.Or(err, waitErr)
}

func parseDuration(text string) (time.Duration, error) {
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		return time.Duration(seconds * float64(time.Second)), nil
	}

	return time.ParseDuration(text)
}

func (a *invocation) printCheck(s diagnose.Status) {
	if err := s.Check(); err != nil {
		a.printClean("failed: [%s] %v", problem.CodeOf(err), err)

		return
	}

	line := "ok: version " + s.Version + " is running, Heat answers, and nothing is stuck"
	for _, warning := range s.Warnings {
		line += fmt.Sprintf("; warning: [%s] %s", warning.Code, warning.Message)
	}
	a.printClean("%s", line)
}

func (a *invocation) printStatus(s diagnose.Status) {
	a.printService(s.Report)
	a.printClean("version: %s", cmp.Or(s.Version, "unknown"))
	for _, source := range s.Sources {
		a.printSource(source)
	}

	a.printClean("pending: %s", cmp.Or(s.Pending, "nothing"))
	a.printClean("command: %s", describeCommand(s.Command))
	for _, d := range s.Deployments {
		a.printClean("%s", describeDeployment(d))
	}

	if len(s.Findings) > 0 {
		fmt.Fprintln(a.Stdout)
		s.Findings.Print(a.Stdout, a.useColour())
	}
}

func (a *invocation) printService(report status.Report) {
	if report.Service == status.Running {
		state := diagnose.Paint(diagnose.OK, report.Service, a.useColour())
		fmt.Fprintf(a.Stdout, "service: %s, pid %d, started %s\n", state, report.PID, relative(report.Started))

		return
	}

	state := diagnose.Paint(diagnose.Error, report.Service, a.useColour())
	if report.Service == status.Unresponsive {
		fmt.Fprintf(a.Stdout, "service: %s: it is there, but does not answer\n", state)
	} else {
		fmt.Fprintf(a.Stdout, "service: %s (not running)\n", state)
	}

	if report.PID != 0 {
		a.printClean("what follows is the last that pid %d recorded", report.PID)
	}
}

func (a *invocation) printSource(source status.Source) {
	a.printClean("source %s: last success %s, next poll %s",
		source.Name, relative(source.LastSuccess), relative(source.NextPoll))

	fault := source.LastError
	if fault == nil {
		return
	}

	a.printClean("  last error %s: [%s] %s", relative(&fault.Time), fault.Code, fault.Message)
	if source.Failing && fault.Fix != "" {
		a.printClean("  fix: %s", fault.Fix)
	}
}

func describeCommand(c status.Command) string {
	switch {
	case c.RunningSince != nil:
		return fmt.Sprintf("running for %s", time.Since(*c.RunningSince).Round(time.Second))
	case c.LastError != "":
		return fmt.Sprintf("%s; next try %s", c.LastError, relative(c.NextTry))
	case c.Waiting != "":
		return "has handed over work that is unfinished"
	case c.LastEnded != nil:
		return "succeeded " + relative(c.LastEnded)
	}

	return "has not run"
}

func describeDeployment(d results.Status) string {
	line := fmt.Sprintf("deployment %s (%s): %s", d.Name, d.Group, d.State)
	if d.StatusCode != "" {
		line += ", status " + d.StatusCode
	}
	if d.Failed && d.StatusCode == "0" {
		line += ", failed by an error output"
	}
	if d.Behind != "" {
		line += ", behind " + d.Behind
	}
	if d.Error != "" {
		line += ": " + d.Error
	}

	return line
}

func relative(t *time.Time) string {
	switch {
	case t == nil:
		return "never"
	case t.After(time.Now()):
		return "in " + time.Until(*t).Round(time.Second).String()
	}

	return time.Since(*t).Round(time.Second).String() + " ago"
}
