package diagnose

import (
	"context"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
)

// refusalOf returns why the guest cannot reach Heat, if that is because it is another's snapshot.
func refusalOf(program plan.Program, settings plan.Settings) error {
	if !program.MayBeCopy(settings.Config) {
		return nil
	}

	planner := plan.New(program, plan.Assist)
	planner.Start(context.Background(), settings)

	return planner.Refusal()
}

// withRefusal marks g as a snapshot that has refused its inherited credentials, if refusal is not nil. Heat then waits
// for none of the deployments on the disk.
func (g guest) withRefusal(refusal error) guest {
	if refusal != nil {
		g.refusal = refusal
		g.list = nil
		g.deployments = nil
		g.unfinished = false
	}

	return g
}

// checkSettings adds a finding if the agent has refused its credentials, still uses its old settings, or warns of its
// trust.
func (g guest) checkSettings(findings *Findings) {
	if g.refusal != nil {
		findings.Add("settings", Error, g.refusal)
	}

	if !g.serviceIsRunning() {
		return
	}

	if fault := g.service.Unproven; fault != nil {
		findings.Add("settings", Warning, fault.Err())
	}
	for _, fault := range g.service.Warnings {
		findings.Add("trust", Warning, fault.Err())
	}
}

// examineCandidate tries the settings that have yet to work, and goes on with them if they do.
func (d *doctor) examineCandidate(ctx context.Context) {
	if !d.plan.Candidate.IsSet() {
		return
	}

	name, err := d.plan.Candidate.Try(ctx, d.plan.Cache)
	if err != nil {
		d.findings.Add("settings", Warning, err)

		return
	}

	d.plan = d.planner.Promote(ctx, name)
}

// withoutRepeats removes from more each finding about the settings that findings already has.
func withoutRepeats(more, findings Findings) Findings {
	return slices.DeleteFunc(more, func(f Finding) bool {
		isAboutSettings := f.Subject == "settings" || f.Subject == "trust"
		isSame := func(earlier Finding) bool { return earlier.Code == f.Code && earlier.Level == f.Level }

		return isAboutSettings && slices.ContainsFunc(findings, isSame)
	})
}
