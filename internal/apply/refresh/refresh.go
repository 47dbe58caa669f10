// Package refresh runs an image's phase scripts as os-refresh-config does, with built-in steps where
// heat-agents and TripleO have theirs. It needs neither Python, bash nor run-parts.
package refresh

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// OldName is the name of the Python program, which this binary answers to.
const OldName = "os-refresh-config"

// A BuiltIn is a step that needs no script. It gets the environment that a script would.
type BuiltIn func(context.Context, process.Env) error

// A PhaseRunner runs the phases.
type PhaseRunner struct {
	// Folder has the phases, and the environment that each starts from.
	Folder Folder
	// BuiltIns has one for each of RenderStep, DeployStep and ReportStep.
	BuiltIns map[string]BuiltIn
	// Timeout, if not 0, is the time for all the phases together. error.d has as long again.
	Timeout time.Duration
	// Starting is told of each script before it runs.
	Starting func(Step)

	// Secrets and those of Deployments are masked in what the scripts print.
	Secrets     []string
	Deployments []deployment.Deployment

	child.Streams
	Log *slog.Logger

	// secrets is computed only if a script runs.
	secrets func() redact.Secrets
}

// ErrSuspended from a built-in step ends the phases there, although nothing has failed.
var ErrSuspended = errors.New("the rest of the phases are left for later")

var errTimedOut = errors.New("the time is up")

// Run runs the phases until a step fails, and then error.d. It returns that step's *deployment.Failure,
// ErrSuspended, or the cause of ctx's end.
func (r *PhaseRunner) Run(ctx context.Context) error {
	r.secrets = sync.OnceValue(func() redact.Secrets { return deployment.SecretsWith(r.Secrets, r.Deployments...) })

	err := r.runPhases(ctx, Phases())
	if err == nil || ctx.Err() != nil || errors.Is(err, ErrSuspended) {
		return err
	}

	if handlerErr := r.runPhases(ctx, []string{errorPhase}); handlerErr != nil && ctx.Err() == nil {
		r.Log.Warn(handlerErr.Error())
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}

	return err
}

func (r *PhaseRunner) runPhases(ctx context.Context, phases []string) error {
	if r.Timeout > 0 {
		limited, cancel := context.WithTimeoutCause(ctx, r.Timeout, errTimedOut)
		defer cancel()
		ctx = limited
	}

	for _, phase := range phases {
		if err := r.runPhase(ctx, phase); err != nil {
			return err
		}
	}

	return nil
}

// runPhase reads the folder only now, since an earlier phase may have filled it.
func (r *PhaseRunner) runPhase(ctx context.Context, phase string) error {
	steps, err := r.Folder.Steps(phase)
	if err != nil {
		return deployment.Fail(deployment.StatusFailed, "the phase %s cannot be read: %v", phase, err)
	}

	inPhase := phaseEnv{env: r.Folder.Env, umask: unchanged}
	if r.Folder.isDir(filepath.Join(r.Folder.Base, phase+".d")) {
		inPhase, err = r.source(ctx, inPhase)
	}
	if errors.Is(err, errExited) {
		r.Log.Warn(fmt.Sprintf("the phase %s is skipped, since %v", phase, err))

		return nil
	}
	if err != nil {
		return err
	}

	restore := inPhase.setUmask()
	defer restore()

	for _, step := range steps {
		if err := r.runStep(ctx, step, inPhase); err != nil {
			return err
		}
	}

	return nil
}

func (r *PhaseRunner) runStep(ctx context.Context, step Step, inPhase phaseEnv) error {
	// environment.d may have put an interpreter on the PATH, and an earlier step may have installed one.
	if step.Script != "" {
		folder := r.Folder
		folder.Env = inPhase.env
		step.Missing = folder.missingFor(step)
	}

	switch {
	case ctx.Err() != nil:
		return r.interruption(ctx, "the step "+step.Name)
	case step.IsSkipped():
		r.Log.Warn(fmt.Sprintf("%s needs %.200q, which is not installed, so it is passed over. "+
			"Fix: remove that script and its hook", step.Script, step.Missing))

		return nil
	case !step.IsBuiltIn():
		return r.runScript(ctx, step, inPhase)
	case step.Script != "":
		r.Log.Warn(fmt.Sprintf("%s needs %.200q, which is not installed, so the built-in step runs in its place. "+
			"Fix: remove that script", step.Script, step.Missing))
	}

	r.Log.Debug("running the built-in step " + step.Name)
	err := r.BuiltIns[step.Name](ctx, inPhase.env)

	switch {
	case err == nil || errors.Is(err, ErrSuspended):
		return err
	case ctx.Err() != nil:
		return r.interruption(ctx, "the built-in step "+step.Name)
	}

	if failure, ok := errors.AsType[*deployment.Failure](err); ok {
		return failure
	}

	return deployment.Fail(deployment.StatusFailed,
		"the built-in step %s failed: %s", step.Name, problem.Describe(err))
}

// interruption returns the error for a step, named by what, during which ctx ended. After a timeout it kills all
// descendant processes.
func (r *PhaseRunner) interruption(ctx context.Context, what string) error {
	if cause := context.Cause(ctx); !errors.Is(cause, errTimedOut) {
		return cause
	}

	process.KillDescendants()

	return deployment.Fail(deployment.StatusTimedOut,
		"the phases timed out after %s (--timeout), in %s", r.Timeout, what)
}
