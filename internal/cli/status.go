package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/diagnose"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON, wait bool
	var timeout string
	cmd := &cobra.Command{
		Use:   "status [flags]",
		Short: "Show what the running service is doing",
		Long: `Show each source's last success, last error and next poll, what is pending, the command's state, and
each deployment's. It exits 1 if the service is not running, or if --wait timed out.`,
		Args: exactly(0, "no arguments"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			limit, err := time.ParseDuration(timeout)
			if seconds, notNumber := strconv.ParseFloat(timeout, 64); notNumber == nil {
				limit, err = time.Duration(seconds*float64(time.Second)), nil
			}
			if err != nil || limit < 0 {
				return usage("--timeout takes seconds, or a duration such as 10m")
			}
			return a.status(cmd.Context(), asJSON, wait, limit)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "Print JSON.")
	cmd.Flags().BoolVar(&wait, "wait", false, "First wait until the metadata has been applied, even by a service that has yet to start.")
	cmd.Flags().StringVar(&timeout, "timeout", "10m", "How long --wait waits, in seconds or as a duration.")
	return a.withSettings(cmd, only("DEFAULT.cachedir", "DEFAULT.status_dir"))
}

type fullStatus struct {
	status.Report
	Deployments []deploy.Status `json:"deployments"`
}

func (a *app) status(ctx context.Context, asJSON, wait bool, limit time.Duration) error {
	// A service keeps its old settings when the new ones are bad, and should still be seen.
	_, cfg, err := a.load()
	if a.configureLog(cfg, false); errors.Is(err, config.ErrFlag) {
		return err
	} else if err != nil {
		a.log.Warn(problem.Describe(err))
	}
	board, store := status.For(cfg.StatusDir, cfg.CacheDir), cache.Cache{Dir: cfg.CacheDir, Log: a.log}
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	full := fullStatus{Deployments: []deploy.Status{}}
	done := func() bool { return full.Service == status.Running && (full.Applied || !wait) }
	for {
		if full.Report, err = board.Read(); err != nil {
			return err
		}
		if done() || !wait || !retry.Sleep(waiting, 100*time.Millisecond) {
			break
		}
	}
	if full.Pending == "" && store.Unfinished() {
		full.Pending = "the last run did not succeed"
	}
	deployments, err := deploy.Load(store.Listed())
	if err != nil {
		a.log.Warn("the deployments are not shown: " + err.Error())
	}
	for _, d := range deployments {
		full.Deployments = append(full.Deployments, a.deployRunner(cfg).Status(d))
	}
	if !asJSON {
		a.printStatus(full)
	} else if err := printJSON(a, full); err != nil {
		return err
	}
	switch {
	case done():
		return nil
	case wait:
		return fmt.Errorf("timed out after %s waiting for the metadata to be applied", limit)
	}
	return &exit{code: exitFailure}
}

func (a *app) printStatus(s fullStatus) {
	switch s.Service {
	case status.Running:
		fmt.Fprintf(a.Stdout, "service: %s, pid %d, started %s\n", diagnose.Paint(diagnose.OK, s.Service, a.colour()), s.PID, relative(s.Started))
	case status.Unresponsive:
		fmt.Fprintf(a.Stdout, "service: %s: it is there, but does not answer\n", diagnose.Paint(diagnose.Error, s.Service, a.colour()))
	default:
		fmt.Fprintf(a.Stdout, "service: %s (not running)\n", diagnose.Paint(diagnose.Error, s.Service, a.colour()))
	}
	if s.Service != status.Running && s.PID != 0 {
		a.say("what follows is the last that pid %d recorded", s.PID)
	}
	for _, source := range s.Sources {
		a.say("source %s: last success %s, next poll %s", source.Name, relative(source.LastSuccess), relative(source.NextPoll))
		if fault := source.LastError; fault != nil {
			a.say("  last error %s: [%s] %s", relative(&fault.Time), fault.Code, fault.Message)
			if source.Failing && fault.Fix != "" {
				a.say("  fix: %s", fault.Fix)
			}
		}
	}
	a.say("pending: %s", cmp.Or(s.Pending, "nothing"))
	switch c := s.Command; {
	case c.RunningSince != nil:
		a.say("command: running for %s", time.Since(*c.RunningSince).Round(time.Second))
	case c.LastError != "":
		a.say("command: %s; next try %s", c.LastError, relative(c.NextTry))
	case c.LastEnded != nil:
		a.say("command: succeeded %s", relative(c.LastEnded))
	default:
		a.say("command: has not run")
	}
	for _, d := range s.Deployments {
		line := fmt.Sprintf("deployment %s (%s): %s", d.Name, d.Group, d.State)
		if d.StatusCode != "" {
			line += ", status " + d.StatusCode
		}
		if d.Error != "" {
			line += ": " + d.Error
		}
		a.say("%s", line)
	}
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
