package deploy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// watchInterval is how often the list and the system are looked at while a deployment runs.
const watchInterval = time.Second

// start runs d if now is the time, and hands its result to the courier. An error means that it is pending.
func (s *session) start(ctx context.Context, d deployment.Deployment) error {
	s.courier.letCatchUp()

	if err := s.checkBeforeStart(ctx, d); err != nil {
		return s.unlessObsolete(d, "is not run", err)
	}

	d, found := s.FindHook(d)
	if s.ignores(d.Group) { // a component's tool
		return nil
	}
	if err := s.hold(ctx, d, found); err != nil {
		return err
	}
	if found == nil {
		found = s.missingHook(d)
	}

	r := s.newRecord(d, Running)
	r.Deploy = process.Of(os.Getpid())
	r.Process = r.Deploy
	r.Wrapped = hook.IsInstalled(found)
	if err := s.store.begin(d, r); err != nil {
		return err
	}

	s.Log.Info("running deployment "+d.Name, "group", fmt.Sprintf("%.100s", d.Group), "id", d.ID)
	for _, warning := range hook.UnknownOptions(d, found) {
		s.Log.Warn(fmt.Sprintf("deployment %s: %s", d.Name, problem.Describe(warning)))
	}

	result, err := s.runHook(ctx, d, r, found)

	if restored, err := s.store.restore(ctx, d.ID); err != nil {
		s.Log.Error(fmt.Sprintf("deployment %s deleted the markers: %s", d.Name, problem.Describe(err)))
	} else if restored {
		s.Log.Warn(fmt.Sprintf("deployment %s deleted the markers in %s; they are put back", d.Name, s.Dir))
	}

	failure, hasFailed := errors.AsType[*deployment.Failure](err)
	switch {
	case hasFailed:
		result = s.resultOf(d, failure)
	case err != nil:
		return nil // we are being stopped, and the next deploy finds the run cut short
	case s.asksForReboot(d, result):
		return s.rebootFor(ctx, d, r, result)
	}

	s.finish(d, result, onTime)

	return nil
}

// newRecord returns the record of a run of d that starts now.
func (s *session) newRecord(d deployment.Deployment, state string) record {
	r := record{
		State:    state,
		label:    labelOf(d),
		Started:  s.Now(),
		Settled:  s.store.files(d.ID).wasNotified(),
		Document: s.given.Document,
	}

	return r.after(s.store.lastRecord(d.ID))
}

// checkBeforeStart returns nil if d is current. One that has come back after its successor must be so
// in a new poll too, since a stale list looks just like a rollback.
func (s *session) checkBeforeStart(ctx context.Context, d deployment.Deployment) error {
	if err := s.judge.check(d); err != nil || !s.store.wasOutdated(d) {
		return err
	}
	if err := s.Metadata.Confirm(ctx); err != nil {
		return err
	}

	return s.judge.check(d)
}

// unlessObsolete returns err, unless it says that Heat does not want d. That is only logged.
func (s *session) unlessObsolete(d deployment.Deployment, consequence string, err error) error {
	if !errors.Is(err, errObsolete) {
		return err
	}

	s.Log.Info(fmt.Sprintf("deployment %s %s, since %v", d.Name, consequence, err), "id", d.ID)

	return nil
}

func (s *session) missingHook(d deployment.Deployment) hook.Hook {
	failure := deployment.Fail(deployment.StatusNotFound, "there is no hook for the group %.100q in %v; install one, "+
		"or list the group in [deploy] ignore_groups if another program applies it", d.Group, s.HookDirs)

	return hook.Failing{Failure: failure}
}

func (s *session) runHook(
	ctx context.Context, d deployment.Deployment, r record, found hook.Hook,
) (jsondoc.Value, error) {
	workDir, err := s.makeWorkDir(d.ID)
	if err != nil {
		return jsondoc.Value{}, deployment.Fail(deployment.StatusFailed, "cannot make a folder for its outputs: %v", err)
	}

	env := process.Env(append(slices.Clip(s.Env), s.nestingVariable()))
	env = env.With(hook.RebootsVariable, strconv.Itoa(r.Reboots))

	timeout := s.timeoutOf(d)
	job := hook.Job{
		Deployment: d,
		Env:        env,
		ScriptDir:  s.ScriptDir,
		WorkDir:    workDir,
		GroupsDir:  filepath.Dir(s.Dir),
		Claim:      func(path string) error { return s.claim(d.ID, path) },
		Logs:       s.logsOf(d),
		Timeout:    timeout,
		Log:        s.Log,
		Started: func(pid int) {
			// Without this, a later deploy only fails to wait for a script that outlives us.
			_ = s.store.update(d.ID, func(r *record) {
				r.Process = process.Of(pid)
				r.Timeout = timeout
			})
		},
	}

	watching, stopWatching := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		s.watch(watching, d)

		// This cannot wait for the hook to return: SIGKILL may be close behind.
		if ctx.Err() != nil {
			s.markOrderly(d)
		}
	})

	result, err := hook.Run(ctx, found, job)
	stopWatching()
	watcher.Wait()

	// A run that we leave behind may still write there.
	if ctx.Err() == nil {
		hook.RemoveWorkDir(workDir)
	}

	return result, err
}

func (s *session) logsOf(d deployment.Deployment) hook.Logs {
	f := s.store.files(d.ID)

	return hook.Logs{Stdout: f.log("stdout"), Stderr: f.log("stderr"), MaxSize: s.MaxLogSize}
}

// timeoutOf returns how long d may run, or 0 for ever.
func (s *session) timeoutOf(d deployment.Deployment) time.Duration {
	const tenYears = 10 * 365 * 24 * 3600

	option := d.Value.Get("options", "timeout")
	if !option.IsSet() {
		return s.RunTimeout
	}

	seconds, err := strconv.ParseFloat(option.Text(), 64)
	if isValid := err == nil && seconds >= 0; !isValid {
		s.Log.Warn(fmt.Sprintf("deployment %s: its timeout option is not a number of seconds, and is ignored", d.Name))

		return s.RunTimeout
	}

	return time.Duration(min(seconds, tenYears) * float64(time.Second))
}

// watch notes, until ctx ends, the order in which configs appear and whether the system is being shut down.
func (s *session) watch(ctx context.Context, d deployment.Deployment) {
	for retry.Sleep(ctx, watchInterval) {
		s.judge.look()

		// The SIGTERM at the end of a shutdown may come too late for us to write anything.
		if s.AgentStopping() && s.SystemStopping(ctx) != "" {
			s.markOrderly(d)
		}
	}
}

func (s *session) markOrderly(d deployment.Deployment) {
	// If this is lost, the stop passes for a power cut, and the script still has time to signal.
	_ = s.store.update(d.ID, func(r *record) { r.Orderly = true })
}

// resultOf logs a failure, tells the console, and returns it as a result.
func (s *session) resultOf(d deployment.Deployment, failure *deployment.Failure) jsondoc.Value {
	s.Log.Error(fmt.Sprintf("deployment %s: %s", d.Name, failure.Reason))
	s.tellOfFailure(d, failure.Reason)

	return failure.Result()
}

// finish keeps a result, and hands it to the courier.
func (s *session) finish(d deployment.Deployment, result jsondoc.Value, when timing) {
	result = deployment.ForHeat(result, d)
	if when == onTime {
		s.store.rememberEnd(d.ID, s.Now())
	}
	if err := s.store.keepResult(d.ID, result); err != nil {
		s.Log.Error(fmt.Sprintf("deployment %s: sending a result that cannot be kept: %v", d.Name, err))
	}
	if status := deployment.StatusOf(result); status != "0" {
		path := s.store.files(d.ID).result()
		s.Log.Error(fmt.Sprintf("deployment %s failed with status %s; see %s", d.Name, status, path))
		s.tellOfFailure(d, "it ended with status "+status) // unless resultOf has told a better reason
	}

	s.courier.deliver(d, result, when)
}
