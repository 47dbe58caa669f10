package app

import (
	"context"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// Once is runner.Once, with the care for the CAs that a service takes as it goes.
func Once(
	ctx context.Context, runner *agent.Agent, planner *plan.Planner, first agent.Plan, mode agent.Mode,
	polled func(agent.Cycle),
) (agent.Cycle, error) {
	if plan.PurposeOf(mode) != plan.Collect {
		return runner.Once(ctx, first, mode, polled)
	}

	// The published CAs may be the only ones that verify Heat. The call after the polls returns the same warnings.
	planner.Wiring().MaintainTrust(ctx)

	return runner.Once(ctx, first, mode, func(cycle agent.Cycle) {
		polled(cycle)

		for _, warning := range planner.Wiring().MaintainTrust(ctx, outcomesOf(cycle)...).All() {
			runner.Log.Warn(problem.Describe(warning))
		}
	})
}

// outcomesOf returns the code of each transport's failure, or "" for its success.
func outcomesOf(cycle agent.Cycle) []problem.Code {
	var outcomes []problem.Code
	for _, poll := range cycle.Polls {
		switch {
		case !poll.Transport:
		case poll.Err != nil:
			outcomes = append(outcomes, problem.CodeOf(poll.Err))
		default:
			outcomes = append(outcomes, "")
		}
	}

	return outcomes
}
