package apply

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/apply/render"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// exitPending is the status with which deploy says that it has work left.
const exitPending = 3

// phases returns what runs them, with our built-in steps.
func (r *refreshRun) phases() *refresh.Runner {
	return &refresh.Runner{
		Folder: r.folder,
		BuiltIns: map[string]refresh.BuiltIn{
			refresh.RenderStep: r.render,
			refresh.DeployStep: r.deploy,
			// A later step may yet fail, so nothing is sent until all have run.
			refresh.ReportStep: func(context.Context, process.Env) error {
				r.reachedReport = true

				return nil
			},
		},
		Timeout:  r.opts.Timeout,
		Starting: func(step refresh.Step) { r.lock.Note(step.Place) },
		Excuses:  func(status int) bool { return r.takeInnerRecall() && status == exitPending },
		Streams:  r.opts.Streams,
		Log:      r.Log,
	}
}

func (r *refreshRun) render(ctx context.Context, env process.Env) error {
	r.lock.Note(refresh.RenderStep)

	var complaints strings.Builder
	opts := render.DefaultOptions(env)
	opts.Log = r.Log
	opts.Stderr = io.MultiWriter(&complaints, r.opts.Stderr)
	if len(opts.Files) == 0 {
		opts.Files = r.cache.Listed()
	}

	err := render.Apply(ctx, opts)
	if err == nil || errors.Is(err, render.ErrNoTemplates) {
		return nil
	}

	failure := deployment.Fail(deployment.StatusFailed, "the templates cannot be rendered: %s", problem.Describe(err))
	failure.Stderr = complaints.String()

	return failure
}

func (r *refreshRun) deploy(ctx context.Context, env process.Env) error {
	if r.listErr != nil {
		return r.listErr
	}
	r.lock.Note("")

	// Earlier steps may have installed scripts, and environment.d may name a folder of hooks.
	program := r.Program
	program.Env = env
	hooks := newRunner(program, r.cfg)
	r.runner.Env = env
	r.runner.HookDirs = hooks.HookDirs
	r.runner.FindHook = hooks.FindHook
	r.runner.Phases = phasesOf(r.folder.Plan())
	r.runner.Phases.Deploys = true

	outcome, err := r.runner.Run(ctx, r.given)
	if err != nil {
		return err
	}

	r.report.Deployed = true
	r.outcome = r.outcome.Add(outcome)

	// The later steps count on the deployments, and all the phases run again after the reboot.
	if outcome.Rebooting {
		return refresh.ErrSuspended
	}

	return nil
}
