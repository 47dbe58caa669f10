package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/diagnose"
)

func (a *invocation) doctorCommand() *cobra.Command {
	var asJSON, pollOnly bool
	cmd := &cobra.Command{
		Use:   "doctor [flags] [collector...]",
		Short: "Say why a stack is waiting for this guest, and how to fix it",
		Long: `Walk each source and each signal endpoint through settings, name lookup, proxy, connection, TLS,
clock, credentials and resource, with the code that the service uses. Then look at the deployments,
the service and the cache. It changes and consumes nothing, and its output is safe to paste into a
bug report.

It exits 3 if a needed source or a signal endpoint failed, or if a stack is waiting and will not finish by
itself. It exits 1 for bad settings, or if only the cache or the markers cannot be written.`,
		Example: `  os-collect-config doctor
  os-collect-config doctor --json cfn`,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context(), asJSON, pollOnly) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "Print JSON.")
	cmd.Flags().BoolVar(&pollOnly, "poll-only", false, "Only try the sources, and fail unless Heat answers.")

	return a.withSettings(cmd)
}

func (a *invocation) doctor(ctx context.Context, asJSON, pollOnly bool) error {
	diagnosis, err := diagnose.Doctor(ctx, a.program, pollOnly)
	if err != nil {
		return err
	}

	code := exitFailure
	if diagnosis.Waiting {
		code = exitSourceFailed
	}

	report := findingsReport{OK: diagnosis.Findings.Passes(false), Findings: diagnosis.Findings}

	return a.printFindings(report, asJSON, code)
}
