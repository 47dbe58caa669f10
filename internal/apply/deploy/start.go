package deploy

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results"
)

// stopTimeout is how long a caller that has been told to stop tries to reach the Manager.
const stopTimeout = 5 * time.Second

// run runs listed if the Manager lets it, and hands the result over.
func (r *Runner) run(
	ctx context.Context, listed deployment.Deployment, again bool,
) (isRebooting bool, refusal string, err error) {
	d, found := r.FindHook(listed)
	grant, err := r.Results.Begin(ctx, results.Start{
		ID:        d.ID,
		LacksHook: hook.IsMissing(found, r.Env),
		Wrapped:   hook.IsInstalled(found),
		Again:     again,
	})
	if err != nil || grant.Refusal != "" {
		return false, grant.Refusal, err
	}

	r.Log.Info("running deployment "+d.Name, "group", fmt.Sprintf("%.100s", d.Group), "id", d.ID)
	result, err := r.runHook(ctx, d, r.checkHook(d, found), grant)

	// What has been done must be recorded even if we have just been told to stop.
	ctx, cancel := outlast(ctx)
	defer cancel()

	failure, hasFailed := errors.AsType[*deployment.Failure](err)
	switch {
	case hasFailed:
		return false, "", r.fail(ctx, d, failure)

	case err != nil:
		r.cutShort = &d

		return false, "", r.Results.Progress(ctx, results.Progress{ID: d.ID, Stopped: true})
	}

	isRebooting, err = r.Results.Finish(ctx, results.Result{
		ID:         d.ID,
		JSON:       deployment.ForHeat(result, d).Compact(),
		AsksReboot: r.asksForReboot(d, result),
	})

	return isRebooting, "", err
}

// outlast returns a context that ends stopTimeout after ctx does.
func outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(stopTimeout, cancel) })

	return longer, func() {
		stop()
		cancel()
	}
}

// fail hands over a failure, without the secrets of d and of others.
func (r *Runner) fail(
	ctx context.Context, d deployment.Deployment, failure *deployment.Failure, others ...deployment.Deployment,
) error {
	result := deployment.ForHeat(failure.Result(), d, others...)
	_, err := r.Results.Finish(ctx, results.Result{ID: d.ID, JSON: result.Compact(), Reason: failure.Reason})

	return err
}

// checkHook warns of the options that found ignores, and returns a hook that fails if found is nil.
func (r *Runner) checkHook(d deployment.Deployment, found hook.Hook) hook.Hook {
	for _, warning := range hook.UnknownOptions(d, found) {
		r.Log.Warn(fmt.Sprintf("deployment %s: %s", d.Name, problem.Describe(warning)))
	}
	if found != nil {
		return found
	}

	failure := deployment.Fail(deployment.StatusNotFound, "there is no hook for the group %.100q in %v; install one, "+
		"or list the group in [deploy] ignore_groups if another program applies it", d.Group, r.HookDirs)

	return hook.Failing{Failure: failure}
}

func (r *Runner) runHook(
	ctx context.Context, d deployment.Deployment, found hook.Hook, grant results.Grant,
) (jsondoc.Value, error) {
	workDir, err := r.makeWorkDir(d.ID)
	if err != nil {
		return jsondoc.Value{}, deployment.Fail(deployment.StatusFailed, "its outputs have no folder: %v", err)
	}

	lease, release := r.Results.Lease(d.ID)
	defer release()

	job := r.jobOf(d, workDir, grant.Reboots)
	job.Stop = lease
	job.TrackFile = func(path string) error { return r.Results.Progress(ctx, results.Progress{ID: d.ID, Claim: path}) }
	job.Started = func(script process.ID) {
		// Without this, the Manager only fails to wait for a script that outlives us.
		_ = r.Results.Progress(ctx, results.Progress{ID: d.ID, Script: script, Timeout: job.Timeout})
	}

	watch, stopShowing := r.showProgress(ctx, d, found)
	defer stopShowing()
	job.Watch = watch

	result, err := hook.Run(ctx, found, job)

	// A run that we leave behind may still write there.
	if ctx.Err() == nil {
		hook.RemoveWorkDir(workDir)
	}

	return result, err
}

// jobOf returns a run of d, after so many reboots, that reports to nobody.
func (r *Runner) jobOf(d deployment.Deployment, workDir string, reboots int) hook.Job {
	return hook.Job{
		Deployment: d,
		Env:        r.scriptEnv.With(hook.RebootsVariable, strconv.Itoa(reboots)),
		ScriptDir:  r.ScriptDir,
		WorkDir:    workDir,
		GroupsDir:  filepath.Dir(r.Dir),
		Logs:       r.logsOf(d),
		Timeout:    r.timeoutOf(d),
		StopGrace:  results.StopGrace,
		Log:        r.Log,
	}
}

func (r *Runner) logsOf(d deployment.Deployment) hook.Logs {
	return hook.Logs{Stdout: r.LogFile(d.ID, "stdout"), Stderr: r.LogFile(d.ID, "stderr"), MaxSize: r.MaxLogSize}
}

// timeoutOf returns how long d may run, or 0 for ever.
func (r *Runner) timeoutOf(d deployment.Deployment) time.Duration {
	const tenYears = 10 * 365 * 24 * 3600

	option := d.Value.Get("options", "timeout")
	if !option.IsSet() {
		return r.RunTimeout
	}

	seconds, err := strconv.ParseFloat(option.Text(), 64)
	if isValid := err == nil && seconds >= 0; !isValid {
		r.Log.Warn(fmt.Sprintf("deployment %s: its timeout option is not a number of seconds, and is ignored", d.Name))

		return r.RunTimeout
	}

	return time.Duration(min(seconds, tenYears) * float64(time.Second))
}

// asksForReboot reports whether result has the status that d's reboot_code option names.
func (r *Runner) asksForReboot(d deployment.Deployment, result jsondoc.Value) bool {
	option := d.Value.Get("options", "reboot_code")
	if !option.IsSet() || option.Kind() == jsondoc.Null {
		return false
	}

	code, err := strconv.ParseUint(option.Text(), 10, 8)
	if err != nil || code == 0 {
		r.Log.Warn(fmt.Sprintf("deployment %s: reboot_code is not a number from 1 to 255, and is ignored", d.Name))

		return false
	}

	return deployment.StatusOf(result) == strconv.FormatUint(code, 10)
}
