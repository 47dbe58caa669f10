package apply

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/apply/render"
	"github.com/oscollectconfig/os-collect-config/internal/base/command"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// exitPending is the status with which deploy says that it has work left.
const exitPending = 3

// RefreshOptions are the flags of os-refresh-config, and the streams of the phase scripts.
type RefreshOptions struct {
	// LockFile is "" for the usual one.
	LockFile string
	Timeout  time.Duration
	command.Streams
}

// LockFileOf returns the usual lock of refresh.
func LockFileOf(cfg *config.Config) string {
	return filepath.Join(filepath.Dir(absolute(cfg.Deploy.RunDir)), refresh.LockName)
}

// A refreshRun is one call of Applier.Refresh.
type refreshRun struct {
	*Applier
	opts   RefreshOptions
	lock   *refresh.Lock
	folder refresh.Folder
	runner *deploy.Runner

	given listing.Listing
	// listErr says why there is none. Only the built-in steps need it.
	listErr error

	report deploy.Report
	// reachedReport says that the phases got as far as the built-in report.
	reachedReport bool
	outcome       deploy.Outcome
	// hasInnerRecall says that a part of outcome is that of a deploy which a script ran.
	hasInnerRecall bool
}

// Refresh runs the phases, and signals the deployments that wait for them. Its error is
// refresh.ErrLocked if another is at work.
func (a *Applier) Refresh(ctx context.Context, opts RefreshOptions) (Rest, error) {
	// The journal goes away during a shutdown, just when a run's end must be recorded.
	restore := process.SurviveClosedPipes()
	defer restore()

	if opts.LockFile == "" {
		opts.LockFile = LockFileOf(a.cfg)
	}
	lock, err := refresh.TryLock(opts.LockFile)
	if err != nil {
		return Rest{}, err
	}
	defer lock.Release()

	r := &refreshRun{Applier: a, opts: opts, lock: lock}
	r.given, r.listErr = listing.Load(a.givenFiles())
	r.runner = a.runner(r.given)
	r.runner.Env = a.hookEnvironment()
	r.folder = refresh.Find("", r.runner.Env)
	r.folder.Base = absolute(r.folder.Base)
	r.runner.Phases = phasesOf(r.folder.Plan())

	if r.runner.IsNested(r.given) {
		return Rest{}, r.runNested(ctx)
	}

	return r.run(ctx)
}

// IsNested reports whether a running deployment started this process.
func (a *Applier) IsNested() bool {
	given, _ := listing.Load(a.givenFiles()) // the variable alone may tell
	runner := newRunner(a.Program, a.cfg)
	runner.Env = a.Env

	return runner.IsNested(given)
}

func phasesOf(plan refresh.Plan) deploy.Phases {
	script := plan.Replacement(refresh.ReportStep)

	return deploy.Phases{
		Deploys:      plan.Replacement(refresh.DeployStep) == "",
		Reports:      script == "",
		ReportScript: script,
		HasScripts:   plan.HasOwnScripts(),
	}
}

// runNested runs the phases for a deployment of a plain deploy. The deployments and the recall are
// that deploy's.
func (r *refreshRun) runNested(ctx context.Context) error {
	r.Log.Warn("refresh was called by a deployment that is running, so it runs and signals no deployments")

	phases := r.phases()
	phases.BuiltIns[refresh.DeployStep] = func(context.Context, process.Env) error { return nil }
	phases.Excuses = func(int) bool { return false }

	return stepProblem(phases.Run(ctx))
}

func (r *refreshRun) run(ctx context.Context) (Rest, error) {
	// If we are killed or fail, a command that hides our exit code must not pass for having finished.
	r.recall(r.unfinished())

	// Scripts need not be safe to run every few seconds, and a signal may be refused for hours.
	isRecall := r.takePhasesDone() && !r.runner.HasWork(r.given.Deployments)

	if !isRecall && r.handover != nil {
		held, err := r.runner.Hold(ctx, r.given)
		if err != nil {
			return Rest{}, err
		}
		if held.Pending > 0 {
			return r.restAfter(held), nil
		}
	}

	r.report.Began = r.runner.Now()
	var failure error
	if isRecall {
		r.Log.Info("the phases have run with this metadata, so only the deployments are looked at")
		failure = r.lookAgain(ctx)
	} else {
		failure = r.runPhases(ctx)
	}
	if ctx.Err() != nil {
		return Rest{}, context.Cause(ctx)
	}

	if err := errors.Join(stepProblem(failure), r.sendReport(ctx, failure)); err != nil {
		return Rest{}, err
	}
	if r.outcome.Pending > 0 {
		r.notePhasesDone()
	}

	return r.restAfter(r.outcome), nil
}

func (r *refreshRun) unfinished() cache.Recall {
	return cache.Recall{Reason: "refresh ended before it had finished", Retry: true, Within: r.runner.Interval}
}

func (r *refreshRun) runPhases(ctx context.Context) error {
	// heat-agents' scripts read the list before deploy would write it, and fail if there is none.
	if r.listErr == nil {
		if err := r.runner.Publish(r.given); err != nil {
			r.Log.Debug("phase scripts will not find the list of deployments: " + err.Error())
		}
	}

	err := r.phases().Run(ctx)
	if ctx.Err() == nil {
		r.lock.NoteEnd(err)
	}
	r.takeInnerRecall()

	return err
}

// lookAgain does what is left once the phases have succeeded.
func (r *refreshRun) lookAgain(ctx context.Context) error {
	r.reachedReport = r.runner.Phases.Reports
	if !r.runner.Phases.Deploys {
		return nil
	}

	return r.deploy(ctx, r.runner.Env)
}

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

	failure := hook.Fail(hook.StatusFailed, "the templates cannot be rendered: %s", problem.Describe(err))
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
	if err == nil {
		r.report.Deployed = true
		r.outcome = r.outcome.Add(outcome)
	}

	return err
}

// sendReport tells Heat how the phases ended.
func (r *refreshRun) sendReport(ctx context.Context, failure error) error {
	if r.listErr != nil {
		return nil // no deployment is known, and the steps that needed them have failed
	}

	if failure != nil {
		stepFailure, ok := errors.AsType[*hook.Failure](failure)
		if !ok {
			return nil // the phases have not failed, and neither have they just run
		}
		r.report.Failure = stepFailure
	}

	r.runner.Phases = phasesOf(r.folder.Plan())
	r.runner.Phases.Reports = r.reachedReport || failure != nil && r.runner.Phases.Reports

	outcome, err := r.runner.Report(ctx, r.given, r.report)
	r.outcome = r.outcome.Add(outcome)

	return err
}

// takeInnerRecall takes over the recall of a deploy that a script has run, and reports whether there
// was one.
func (r *refreshRun) takeInnerRecall() bool {
	if r.handover == nil {
		return false
	}

	inner, found := r.cache.TakeRecall()
	r.recall(r.unfinished())
	if !found || inner.Reason == r.unfinished().Reason {
		return false
	}

	r.outcome = r.outcome.Add(deploy.Outcome{Pending: 1, Recall: inner})
	r.hasInnerRecall = true

	return true
}

// stepProblem adds the fix to the failure of a step. It returns any other error as it is.
func stepProblem(err error) error {
	if _, ok := errors.AsType[*hook.Failure](err); !ok {
		return err
	}

	return StepProblem(err.Error())
}

// StepProblem returns the error of phases that have failed for reason.
func StepProblem(reason string) error {
	return problem.New(problem.RefreshFailed, "%s", reason).
		WithFix("correct that step, or the metadata that it reads; the service keeps trying")
}
