package app

import (
	"context"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/daemon"
	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// A Collector is the agent of one process, as a service or as a one-shot run.
type Collector struct {
	planner *plan.Planner
	first   agent.Plan
	mode    agent.Mode
	host    *Host
	agent   *agent.Agent
}

// NewCollector makes the first plan. The caller must call stop.
func NewCollector(
	ctx context.Context, program plan.Program, settings plan.Settings, mode agent.Mode, isService bool,
	streams child.Streams,
) (c *Collector, stop func()) {
	c = &Collector{planner: plan.New(program, plan.PurposeOf(mode)), mode: mode}
	c.first = c.planner.Start(ctx, settings)
	c.host = NewHost(c.planner, isService)
	c.agent = &agent.Agent{Planner: c.planner, Results: c.host, Streams: streams, Log: program.Log}

	// A command that outlives the agent must start nothing more, and be free to become the host.
	release := context.AfterFunc(ctx, c.host.Stop)

	return c, func() {
		release()
		c.host.Stop()
	}
}

// Serve runs the service until ctx ends. reload and pollNow carry SIGHUP and SIGUSR1.
func (c *Collector) Serve(ctx context.Context, reload, pollNow <-chan struct{}) error {
	service := daemon.Daemon{
		Agent:    c.agent,
		Planner:  c.planner,
		Reload:   reload,
		PollNow:  pollNow,
		Requests: c.host.Requests(),
	}

	return service.Serve(ctx, c.first)
}

// Once does one cycle. It calls polled, with the collectors in force, before it runs the command.
func (c *Collector) Once(ctx context.Context, polled func(agent.Cycle, []string)) (agent.Cycle, error) {
	// The published CAs may be the only ones that verify Heat. Its warnings come again after the polls.
	c.maintainTrust(ctx, agent.Cycle{})

	return c.agent.Once(ctx, c.first, c.mode, func(cycle agent.Cycle) {
		polled(cycle, c.planner.Config().Collectors)

		for _, warning := range c.maintainTrust(ctx, cycle) {
			c.agent.Log.Warn(problem.Describe(warning))
		}
	})
}

// Flush is results.Manager.Flush, for the end of a one-shot run.
func (c *Collector) Flush(ctx context.Context) error { return c.host.Flush(ctx) }

func (c *Collector) maintainTrust(ctx context.Context, cycle agent.Cycle) (warnings []error) {
	if plan.PurposeOf(c.mode) != plan.Collect {
		return nil
	}

	return c.planner.Wiring().MaintainTrust(ctx, outcomesOf(cycle)...).All()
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
