package app

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/apply/render"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// phases returns what runs them, with our built-in steps.
func (r *refreshRun) phases(ctx context.Context) *refresh.PhaseRunner {
	// The server's credentials most often come from the boot metadata, which only a plan reads.
	secrets := r.cfg.Secrets()
	if slices.ContainsFunc(r.folder.Plan(), func(step refresh.Step) bool { return step.Script != "" }) {
		r.plan(ctx)
		secrets = r.planned.Secrets()
	}

	return &refresh.PhaseRunner{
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
		Timeout:     r.opts.Timeout,
		Starting:    func(step refresh.Step) { r.lock.Note(step.Name) },
		Secrets:     secrets,
		Deployments: r.runner.List.Deployments,
		Streams:     r.opts.Streams,
		Log:         r.Log,
	}
}

func (r *refreshRun) render(ctx context.Context, env process.Env) error {
	r.lock.Note(refresh.RenderStep)

	var complaints strings.Builder
	opts := render.DefaultOptions(env)
	opts.Log = r.Log
	opts.CheckOwner = r.ownerCheck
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
	if r.deployErr != nil {
		return r.deployErr
	}
	r.lock.Note("")

	// environment.d may name a folder of hooks.
	setEnvironment(r.runner, r.cfg, env)

	isRebooting, err := r.runner.Run(ctx, new(phasesOf(r.folder.Plan())))
	if err != nil {
		return err
	}

	// The later steps count on the deployments, and all the phases run again after the reboot.
	if isRebooting {
		return refresh.ErrSuspended
	}

	return nil
}
