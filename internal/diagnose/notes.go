package diagnose

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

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
func (n *noteTaker) addTo(findings Findings, subject string) Findings {
	for _, note := range n.notes {
		if !slices.ContainsFunc(findings, func(f Finding) bool { return saysTheSame(f, note) }) {
			message := strings.TrimPrefix(note, subject+": ")
			findings.Add(subject, Warning, problem.New(problem.SettingsSuspect, "%s", message))
		}
	}
	n.notes = nil

	return findings
}

func saysTheSame(f Finding, note string) bool {
	isAboutTheClock := f.Code == problem.ClockWrong && strings.Contains(note, "clock")

	return f.Level == Warning && (strings.HasPrefix(note, f.Message) || isAboutTheClock)
}
