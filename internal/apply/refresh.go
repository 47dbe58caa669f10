package apply

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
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

	// If we are killed, fail or find the lock taken, a command that hides our exit code must not pass
	// for having finished.
	a.recall(a.unfinished("refresh"))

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
	if len(r.given.Deployments) > 0 {
		if err := a.checkInstance(ctx, r.given); err != nil {
			return Rest{}, err
		}
	}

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
	r.runner.Observe(ctx, r.given)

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

	if errors.Is(failure, refresh.ErrSuspended) {
		return r.restAfter(r.outcome), nil
	}

	if err := errors.Join(stepProblem(failure), r.sendReport(ctx, failure)); err != nil {
		return Rest{}, err
	}
	if r.outcome.Pending > 0 {
		r.notePhasesDone()
	}

	return r.restAfter(r.outcome), nil
}

func (r *refreshRun) runPhases(ctx context.Context) error {
	// heat-agents' scripts read the list before deploy would write it, and fail if there is none.
	if r.listErr == nil {
		if err := r.runner.Publish(r.given); err != nil {
			r.Log.Debug("phase scripts will not find the list of deployments: " + err.Error())
		}
	}

	err := r.phases().Run(ctx)
	if ctx.Err() == nil && !errors.Is(err, refresh.ErrSuspended) {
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

// sendReport tells Heat how the phases ended.
func (r *refreshRun) sendReport(ctx context.Context, failure error) error {
	if r.listErr != nil {
		return nil // no deployment is known, and the steps that needed them have failed
	}

	if failure != nil {
		stepFailure, ok := errors.AsType[*deployment.Failure](failure)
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
