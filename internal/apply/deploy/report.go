package deploy

import (
	"context"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// A Report is how the phases ended.
type Report struct {
	Phases results.Phases
	// Failure is that of the step which failed, or nil.
	Failure *deployment.Failure
	// Deploys says that the built-in step runs the deployments, rather than an installed script.
	Deploys bool
	// ReachedReport says that the phases got as far as the built-in report.
	ReachedReport bool
}

// Report gives their result to the deployments that the phases apply. If a step failed before Run could do its work,
// it also fails those that were waiting to run.
func (r *Runner) Report(ctx context.Context, report Report) error {
	queue, err := r.Pending(ctx, &report.Phases)
	if err != nil {
		return err
	}

	if report.Failure != nil {
		return r.reportFailure(ctx, queue, report)
	}
	if !report.ReachedReport {
		return nil
	}

	for _, id := range queue.Data {
		result := results.Result{ID: id, JSON: deployment.Success("the phases have run\n").Compact()}
		if failure := textFailure(r.byID[id]); failure != nil {
			result.JSON, result.Reason = failure.Result().Compact(), failure.Reason
		}

		if _, err := r.Results.Finish(ctx, result); err != nil {
			return err
		}
	}

	return nil
}

func (r *Runner) reportFailure(ctx context.Context, queue results.Queue, report Report) error {
	if d := r.cutShort; d != nil {
		failure := deployment.Fail(report.Failure.Status, "it was ended, since %s", report.Failure.Reason)
		failure.Stdout, failure.Stderr = r.logsOf(*d).Read()
		if err := r.fail(ctx, *d, failure); err != nil {
			return err
		}
	}

	if err := r.failText(ctx, queue); err != nil {
		return err
	}

	ids := queue.Data
	if report.Deploys && !r.hasRun {
		ids = slices.Concat(queue.Hooked, ids)
	}

	// One that wants no signal stays pending, and is applied once the step is mended.
	ids = slices.DeleteFunc(ids, func(id string) bool {
		return !signal.TargetOf(r.byID[id]).Wanted() || textFailure(r.byID[id]) != nil
	})
	if len(ids) == 0 {
		return nil
	}

	excuse, err := r.Results.Excuse(ctx)
	if err != nil || excuse != "" {
		r.Log.Info("a step has failed, but no deployment does: " + excuse)

		return err
	}

	for _, id := range ids {
		failure := *report.Failure
		if slices.Contains(queue.Hooked, id) {
			failure.Reason = "it was not run, since " + failure.Reason
		}

		// A step sees all the metadata, so its output may quote any deployment.
		if err := r.fail(ctx, r.byID[id], &failure, r.List.Deployments...); err != nil {
			return err
		}
	}

	return nil
}

// failText fails the data that nothing will apply. That need not wait for the phases to end.
func (r *Runner) failText(ctx context.Context, queue results.Queue) error {
	for _, id := range queue.Data {
		if failure := textFailure(r.byID[id]); failure != nil {
			if err := r.fail(ctx, r.byID[id], failure); err != nil {
				return err
			}
		}
	}

	return nil
}

// textFailure returns nil if d is no text under a group that is for data. Heat makes "" of an empty map.
func textFailure(d deployment.Deployment) *deployment.Failure {
	config := d.Value.Get("config")

	switch {
	case config.Kind() == jsondoc.Object:
		return nil

	case d.Group == deployment.Ungrouped:
		return deployment.Fail(deployment.StatusFailed,
			"its config is text and has no group, so nothing runs it; add `group: script` to the SoftwareConfig, "+
				"or list %s in [deploy] ignore_groups if another program applies it", d.Group)

	case d.Group == deployment.ApplyConfig && config.Text() != "":
		return deployment.Fail(deployment.StatusFailed,
			"its config is %s, and the group %s takes only a map, so nothing applies it; "+
				"use OS::Heat::StructuredConfig, or `group: script` for a script", config.Kind(), d.Group)
	}

	return nil
}
