package diagnose

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// A warningCollector keeps warnings out of the log, so that they can be findings.
type warningCollector struct {
	slog.Handler
	warnings []string
}

func (c *warningCollector) Handle(ctx context.Context, r slog.Record) error {
	if r.Level < slog.LevelWarn {
		return c.Handler.Handle(ctx, r)
	}

	c.warnings = append(c.warnings, r.Message)

	return nil
}

// addTo adds the warnings since the last call that findings do not already have.
func (c *warningCollector) addTo(findings Findings, subject string) Findings {
	for _, warning := range c.warnings {
		if !slices.ContainsFunc(findings, func(f Finding) bool { return isDuplicate(f, warning) }) {
			message := strings.TrimPrefix(warning, subject+": ")
			findings.Add(subject, Warning, problem.New(problem.SettingsSuspect, "%s", message))
		}
	}
	c.warnings = nil

	return findings
}

func isDuplicate(f Finding, warning string) bool {
	isAboutTheClock := f.Code == problem.ClockWrong && strings.Contains(warning, "clock")

	return f.Level == Warning && (strings.HasPrefix(warning, f.Message) || isAboutTheClock)
}
