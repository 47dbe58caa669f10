package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results"
)

// RefreshOptions are the flags of os-refresh-config, and the streams of the phase scripts.
type RefreshOptions struct {
	// LockFile is "" for the usual one.
	LockFile string
	Timeout  time.Duration
	child.Streams
}

// LockFileOf returns the usual lock of refresh.
func LockFileOf(cfg *config.Config) string {
	return filepath.Join(filepath.Dir(absolute(cfg.Deploy.RunDir)), refresh.LockName)
}

// ErrNestedRefresh is in the chain of refresh.ErrLocked if a deployment of the refresh that has the lock started us.
var ErrNestedRefresh = errors.New("it is running the deployment that started this one")

// A refreshRun is one call of Applier.Refresh.
type refreshRun struct {
	*Applier
	opts       RefreshOptions
	lock       *refresh.Lock
	folder     refresh.Folder
	runner     *deploy.Runner
	ownerCheck plan.OwnerCheck

	// deployErr says why no deployment is known or can be run. Only the built-in steps need them.
	deployErr error
	// reachedReport says that the phases got as far as the built-in report.
	reachedReport bool
	// held says why the phases have not all run, although nothing has failed.
	held string
}

// Refresh runs the phases, and hands over the results of the deployments that wait for them. It returns how many
// deployments are pending. Its error is refresh.ErrLocked if another is at work.
func (a *Applier) Refresh(ctx context.Context, opts RefreshOptions) (pending int, err error) {
	// The journal goes away during a shutdown, just when a run's end must be recorded.
	restore := process.SurviveClosedPipes()
	defer restore()

	r := &refreshRun{Applier: a, opts: opts, ownerCheck: a.OwnerCheck(ctx, a.settings)}
	if err := a.checkOwner(r.ownerCheck); err != nil {
		return 0, err
	}

	list, listErr := results.LoadList(a.givenFiles())
	r.runner = a.runner(ctx, list)
	defer r.runner.Results.Stop()

	// The session comes before the lock, so that a command which hides our exit code cannot pass for having finished.
	r.deployErr = cmp.Or(listErr, r.runner.Open(ctx, results.Caller{Name: "refresh", Agent: a.agent}))
	failure := r.lockAndRun(ctx)

	ending := results.Ending{Failure: a.describe(failure), Held: r.held}
	if r.runner.IsNested() {
		ending = results.Ending{}
	}

	pending, err = r.runner.Close(ctx, ending)
	if r.held != "" && !r.runner.Results.IsUnderService() {
		pending = max(pending, 1)
	}

	return pending, cmp.Or(failure, err)
}

func (r *refreshRun) lockAndRun(ctx context.Context) error {
	lock, err := refresh.TryLock(cmp.Or(r.opts.LockFile, LockFileOf(r.cfg)))
	if errors.Is(err, refresh.ErrLocked) && r.runner.IsNested() {
		return fmt.Errorf("%w; %w", err, ErrNestedRefresh)
	}
	if err != nil {
		return err
	}
	defer lock.Release()

	r.lock = lock
	r.folder = refresh.Find("", r.hookEnvironment(ctx))
	r.folder.Base = absolute(r.folder.Base)

	if r.runner.IsNested() {
		return r.runNested(ctx)
	}

	return r.run(ctx)
}

// runNested runs the phases for a deployment of a plain deploy. The deployments are that deploy's.
func (r *refreshRun) runNested(ctx context.Context) error {
	r.Log.Warn("refresh was called by a deployment that is running, so it runs and signals no deployments")

	phases := r.phases(ctx)
	phases.BuiltIns[refresh.DeployStep] = func(context.Context, process.Env) error { return nil }

	return stepProblem(phases.Run(ctx))
}

func (r *refreshRun) run(ctx context.Context) error {
	// The phases are held with the deployments, since they may need what cloud-init installs, and a step that fails
	// for want of it would fail the stack.
	queue, err := r.runner.Pending(ctx, new(phasesOf(r.folder.Plan())))
	if err != nil {
		return err
	}
	if queue.Held != "" && r.isUnderAgent() {
		r.held = queue.Held
		r.Log.Info("the phases are held: " + r.held)

		return nil
	}

	failure := r.runPhases(ctx)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)

	case errors.Is(failure, refresh.ErrSuspended):
		r.held = "a deployment waits for its reboot"

		return nil
	}

	return errors.Join(stepProblem(failure), r.report(ctx, failure))
}

func (r *refreshRun) runPhases(ctx context.Context) error {
	// heat-agents' scripts read the list before deploy would write it, and fail if there is none.
	if r.deployErr == nil {
		if err := r.runner.Publish(); err != nil {
			r.Log.Debug("phase scripts will not find the list of deployments: " + err.Error())
		}
	}

	err := r.phases(ctx).Run(ctx)
	if ctx.Err() == nil && !errors.Is(err, refresh.ErrSuspended) {
		r.lock.NoteEnd(err)
	}

	return err
}

// report says how the phases ended. Earlier steps may have installed scripts, so their folder is read again.
func (r *refreshRun) report(ctx context.Context, failure error) error {
	steps := r.folder.Plan()
	stepFailure, _ := errors.AsType[*deployment.Failure](failure)

	report := deploy.Report{
		Phases:        phasesOf(steps),
		Failure:       stepFailure,
		Deploys:       steps.Replacement(refresh.DeployStep) == "",
		ReachedReport: r.reachedReport,
	}

	return r.runner.Report(ctx, report)
}

// stepProblem adds the fix to the failure of a step. It returns any other error as it is.
func stepProblem(err error) error {
	if _, ok := errors.AsType[*deployment.Failure](err); !ok {
		return err
	}

	return StepProblem(err.Error())
}

// StepProblem returns the error of phases that have failed for reason.
func StepProblem(reason string) error {
	return problem.New(problem.RefreshFailed, "%s", reason).
		WithFix("correct that step, or the metadata that it reads; the service keeps trying")
}
