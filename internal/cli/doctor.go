package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/apply/notify"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/diagnose"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/cfn"
)

func (a *app) doctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor [flags] [collector...]",
		Short: "Contact each source step by step, and name the cause of a failure and its fix",
		Long: `Walk each source and each signal endpoint through settings, name lookup, proxy, connection, TLS,
clock, credentials and resource, with the code that the service uses, and then look at the cache.
It changes and consumes nothing, and its output is safe to paste into a bug report.

It exits 3 if a source or a signal endpoint failed, and 1 for bad settings or an unusable cache.`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context(), asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "Print JSON.")
	return a.withSettings(cmd, only())
}

func (a *app) doctor(ctx context.Context, asJSON bool) error {
	var findings diagnose.Findings
	layers, base, err := a.load()
	if err != nil {
		findings.Add("settings", diagnose.Error, err)
		return a.report(findings, asJSON, exitFailure)
	}
	planner := a.newPlanner(true)
	planner.quiet = true
	// The findings carry the warnings that the parts would log.
	notes := &noteTaker{Handler: a.log.Handler()}
	a.log = slog.New(notes)
	plan := planner.start(ctx, layers, base)
	findings.Add("settings", diagnose.Warning, planner.cfg.Warnings...)
	if len(plan.Sources) > 0 && !planner.cfg.IsSet("DEFAULT.collectors") && !slices.ContainsFunc(plan.Sources, isHeat) {
		findings.Add("settings", diagnose.Warning, problem.New(problem.SettingsNoSource, "no transport to Heat is configured, and the boot metadata names none").
			WithFix("create the server with `user_data_format: SOFTWARE_CONFIG`, and check that cloud-init or the config drive delivers user_data"))
	}

	var deployments jsondoc.Value
	examined := map[string]bool{}
	for _, spec := range plan.Sources {
		if !examined[spec.Name] {
			examined[spec.Name] = true
			findings = append(findings, diagnose.Examine(ctx, sourcePatient(plan, spec, &deployments))...)
			findings = notes.addTo(findings, spec.Name)
		}
	}
	sender := planner.wiring.sender()
	for deployment := range deployments.Items() {
		target := notify.TargetOf(deployment)
		if name := signalName(target); target.Wanted() && !examined[name] {
			examined[name] = true
			findings = append(findings, diagnose.Examine(ctx, diagnose.Patient{
				Name: name, Credentials: target.URL == "",
				Try: func(ctx context.Context) (string, error) {
					return "reachable; no signal was sent", sender.Probe(ctx, target)
				},
			})...)
		}
	}
	code := exitFailure
	if findings.Count(diagnose.Error) > 0 {
		code = exitSourceFailed
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return a.report(append(findings, diagnose.ExamineCache(plan.Cache.Dir)...), asJSON, code)
}

func isHeat(spec source.Spec) bool { return isTransport(spec.Name) }

// sourcePatient returns how to examine a source. The deployments that it finds replace those so far.
func sourcePatient(plan agent.Plan, spec source.Spec, deployments *jsondoc.Value) diagnose.Patient {
	p := diagnose.Patient{Name: spec.Name, Optional: spec.Optional, Credentials: isHeat(spec)}
	if signed, ok := spec.Source.(*cfn.Source); ok {
		p.SeenAs = signed.SeenAs
	}
	p.Try = func(ctx context.Context) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(plan.Deadline, 20*spec.Timeout))
		defer cancel()
		result, err := spec.Source.Fetch(ctx)
		found := count(len(result.Documents), "document")
		if result.NoNews {
			saved, _ := plan.Cache.Saved(spec) // the cache has a step of its own
			result.Documents, found = saved.Documents, "nothing new; "+count(len(saved.Documents), "saved document")
		}
		for _, doc := range result.Documents {
			if list := doc.Value.Get("deployments"); list.Kind() == jsondoc.Array {
				if isHeat(spec) || !deployments.IsSet() {
					*deployments = list
				}
				found += ", " + count(len(slices.Collect(list.Items())), "deployment")
			}
		}
		return found, err
	}
	return p
}

func signalName(t notify.Target) string {
	switch u, err := transport.ParseURL(t.URL); {
	case err == nil:
		return fmt.Sprintf("signal to %s://%s", u.Scheme, u.Host)
	case t.URL != "":
		return "signal by URL"
	case t.Queue != "":
		return "signal by Zaqar"
	}
	return "signal by Heat's API"
}

// A noteTaker keeps warnings out of the log, so that they can be findings.
type noteTaker struct {
	slog.Handler
	notes []string
}

func (n *noteTaker) Handle(ctx context.Context, r slog.Record) error {
	if r.Level < slog.LevelWarn {
		return n.Handler.Handle(ctx, r)
	}
	n.notes = append(n.notes, r.Message)
	return nil
}

// addTo adds the warnings since the last call that findings do not already have.
func (n *noteTaker) addTo(findings diagnose.Findings, subject string) diagnose.Findings {
	for _, note := range n.notes {
		known := slices.ContainsFunc(findings, func(f diagnose.Finding) bool {
			return f.Level == diagnose.Warning && (strings.HasPrefix(note, f.Message) || f.Code == problem.ClockWrong && strings.Contains(note, "clock"))
		})
		if !known {
			findings.Add(subject, diagnose.Warning, problem.New(problem.SettingsSuspect, "%s", strings.TrimPrefix(note, subject+": ")))
		}
	}
	n.notes = nil
	return findings
}

// report prints findings, and fails with code if one is an error.
func (a *app) report(findings diagnose.Findings, asJSON bool, code int) error {
	return a.reportAs(findings, asJSON, findings.Count(diagnose.Error) == 0, code)
}

func (a *app) reportAs(findings diagnose.Findings, asJSON, ok bool, code int) (err error) {
	findings = findings.Clean(a.logs.Clean)
	if asJSON {
		err = printJSON(a, struct {
			OK       bool              `json:"ok"`
			Findings diagnose.Findings `json:"findings"`
		}{ok, findings})
	} else {
		findings.Print(a.Stdout, a.colour())
		a.say("%s, %s", count(findings.Count(diagnose.Error), "error"), count(findings.Count(diagnose.Warning), "warning"))
	}
	if err == nil && !ok {
		return &exit{code: code}
	}
	return err
}
