package deploy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// stepStatus is that of a step that fails in the model.
const stepStatus = 7

func (w *world) pickGroup() string {
	if !w.refreshes {
		return "script"
	}

	// An ungrouped config is text here.
	groups := []string{"script", "script", deployment.ApplyConfig, deployment.ApplyConfig, deployment.Ungrouped}

	return groups[w.random.IntN(len(groups))]
}

// command does as the guest's does. A refresh has a step before the deployments and one after them.
func (w *world) command(ctx context.Context, given listing.Listing) error {
	r := w.runner()
	if !w.refreshes {
		_, err := r.Run(ctx, given)

		return err
	}

	r.Observe(ctx, given)

	ids := idsOf(given)
	isRecall := w.recalled == ids && !r.HasWork(given.Deployments)
	w.recalled = "none"

	// The clock tells this refresh's runs from earlier ones.
	w.elapsed += time.Second
	report := Report{Began: r.Now()}
	if !isRecall {
		report.Failure = w.step(given)
	}

	var outcome Outcome
	if report.Failure == nil && ctx.Err() == nil {
		ran, err := r.Run(ctx, given)
		if err != nil {
			return err
		}
		outcome = ran
		report.Deployed = true

		if !isRecall {
			report.Failure = w.step(given)
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}

	for _, d := range given.Deployments {
		c := w.configs[d.ID]
		c.applied = c.applied || report.Failure == nil && !isRecall
	}

	reported, err := r.Report(ctx, given, report)
	if err == nil && report.Failure == nil && outcome.Add(reported).Pending > 0 {
		w.recalled = ids
	}

	return err
}

func idsOf(list listing.Listing) string {
	var ids []string
	for _, d := range list.Deployments {
		ids = append(ids, d.ID)
	}
	slices.Sort(ids)

	return fmt.Sprint(ids)
}

// step is a phase script, during which anything may happen.
func (w *world) step(given listing.Listing) *deployment.Failure {
	w.mu.Lock()
	defer w.mu.Unlock()

	if w.calm || w.maybeStop(12) {
		return nil
	}
	if w.random.IntN(5) == 0 {
		w.changeHeat()
		w.poll()
	}
	if w.random.IntN(5) != 0 {
		return nil
	}

	w.note("a step fails")
	for _, d := range given.Deployments {
		w.configs[d.ID].spoilt = true
	}

	return deployment.Fail(stepStatus, "a step failed")
}

// checkReport notes a fault if status is not the truth about c and the phases.
func (w *world) checkReport(c *modelConfig, status string) {
	isStepFailure := status == fmt.Sprint(stepStatus)

	switch {
	case isStepFailure && !c.spoilt:
		w.faults = append(w.faults, c.id+" failed with a step that ran without it")
	case isStepFailure && c.runs > c.cutShort && !c.rerun:
		w.faults = append(w.faults, c.id+" failed with a step, although it had run")
	case status == "0" && c.group == deployment.ApplyConfig && !c.applied:
		w.faults = append(w.faults, c.id+" succeeded, although the phases never have with it")
	case status == "0" && c.group == deployment.Ungrouped:
		w.faults = append(w.faults, c.id+" succeeded, although nothing runs it")
	case status == "0" && c.heard && c.status != "0":
		w.faults = append(w.faults, c.id+" succeeded after it had failed")
	}

	if !c.heard {
		c.status = status
	}
}
