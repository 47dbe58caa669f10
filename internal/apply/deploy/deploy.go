// Package deploy runs Heat's software deployments, each once, and signals their results. It keeps
// heat-agents' markers, so that either can take over from the other.
package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/apply/notify"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// A Runner runs deployments.
type Runner struct {
	// Dir holds the markers, results and logs.
	Dir                    string
	HookDirs, IgnoreGroups []string
	// CloudInitDir is where cloud-init shows that it is running, and so may yet install a hook.
	CloudInitDir string
	// Env is the environment of scripts and hooks.
	Env  []string
	Send func(ctx context.Context, to notify.Target, result jsondoc.Value) error
	Log  *slog.Logger
}

// Run does what each deployment still needs, and returns how many must be looked at again. One that
// fails does not stop the others, and once its failure is signalled it is not pending.
func (r *Runner) Run(ctx context.Context, deployments []Deployment) (pending int, err error) {
	used, _ := durable.Exists(stateDir(r.Dir))
	if !used && !slices.ContainsFunc(deployments, func(d Deployment) bool { return !r.ignores(d.Group) }) {
		return 0, nil
	}
	if err := os.MkdirAll(stateDir(r.Dir), 0o700); err != nil {
		return 0, err
	}
	unlock, err := durable.Lock(ctx, filepath.Join(stateDir(r.Dir), "lock"), func() { r.Log.Info("waiting for another deploy") })
	if err != nil {
		return 0, err
	}
	defer unlock()
	sweep(r.Dir)
	for _, d := range deployments {
		err := r.advance(ctx, d)
		if ctx.Err() != nil {
			return pending, context.Cause(ctx)
		}
		if err != nil {
			pending++
			r.Log.Warn(fmt.Sprintf("deployment %s is pending: %s", d.Name, problem.Describe(err)))
		}
		if errors.Is(err, errStillRunning) { // deployments never overlap
			break
		}
	}
	return pending, nil
}

var errStillRunning = errors.New("it is still running, although the deploy that started it is gone")

func (r *Runner) ignores(group string) bool {
	return group == "os-apply-config" || group == "Heat::Ungrouped" || slices.Contains(r.IgnoreGroups, group)
}

// advance takes d as far as it can go. An error means that it is pending.
func (r *Runner) advance(ctx context.Context, d Deployment) error {
	if d.Value.Kind() != jsondoc.Object {
		r.Log.Error(fmt.Sprintf("a deployment is %s, not an object, and is skipped", d.Value.Kind()))
		return nil
	}
	if r.ignores(d.Group) {
		return nil
	}
	f := files{r.Dir, d.ID}
	rec, err := f.read()
	if err != nil {
		return err
	}
	switch rec.State {
	case Pending:
		return r.start(ctx, d, f)
	case Running:
		return errStillRunning
	case Interrupted:
		return r.resume(ctx, d, f, rec)
	case Unsent:
		saved, err := cache.ReadDocument(f.result())
		if _, unreadable := errors.AsType[*os.PathError](err); unreadable && !os.IsNotExist(err) {
			return err
		} else if err != nil {
			saved = r.failure(d, 1, "it ran, but its result was lost: "+err.Error())
		}
		return r.signal(ctx, d, f, saved)
	}
	return nil
}

// A job runs one deployment and returns its result. It calls started with its child's number.
type job func(ctx context.Context, started func(pid int)) jsondoc.Value

// choose returns what runs d, or nil if it is left to others.
func (r *Runner) choose(d Deployment, f files) (Deployment, job, error) {
	fail := func(code int, reason string) job {
		return func(context.Context, func(int)) jsondoc.Value { return r.failure(d, code, reason) }
	}
	if d.Group == "component" && d.malformed == nil && r.findHook(d.Group) == "" {
		var found bool
		if d, found = d.component(); !found {
			return d, func(context.Context, func(int)) jsondoc.Value {
				return result("the component has no config for the action "+d.input("deploy_action")+"\n", "", 0)
			}, nil
		}
	}
	switch hook := r.findHook(d.Group); {
	case r.ignores(d.Group):
		return d, nil, nil
	case d.malformed != nil:
		return d, fail(1, "it is malformed: "+d.malformed.Error()), nil
	case hook != "":
		return d, func(ctx context.Context, started func(int)) jsondoc.Value { return r.runHook(ctx, hook, d, f, started) }, nil
	case d.Group == "script":
		return d, func(ctx context.Context, started func(int)) jsondoc.Value { return r.runScript(ctx, d, f, started) }, nil
	case r.cloudInitRunning():
		return d, nil, fmt.Errorf("there is no hook for the group %.100q yet, and cloud-init may still install one", d.Group)
	}
	return d, fail(127, fmt.Sprintf("there is no hook for the group %.100q in %v; install one, or list the group in [deploy] ignore_groups if another program applies it",
		d.Group, r.HookDirs)), nil
}

func (r *Runner) start(ctx context.Context, d Deployment, f files) error {
	d, run, err := r.choose(d, f)
	if run == nil {
		return err
	}
	if err := durable.Remove(f.result()); err != nil { // an earlier run's must not pass for this one's
		return err
	}
	if err := f.write(record{State: Running, Process: process.Of(os.Getpid())}); err != nil {
		return err
	}
	if err := durable.Write(f.marker(), d.forHook().Indented(), fileMode); err != nil {
		return err
	}
	r.Log.Info("running deployment "+d.Name, "group", fmt.Sprintf("%.100s", d.Group), "id", d.ID)
	outcome := run(ctx, func(pid int) {
		// Without this, a later deploy only fails to wait for a script that outlives us.
		_ = f.write(record{State: Running, Process: process.Of(pid)})
	})
	if !outcome.IsSet() {
		return context.Cause(ctx)
	}
	return r.conclude(ctx, d, f, outcome)
}

// resume deals with a run that was cut short.
func (r *Runner) resume(ctx context.Context, d Deployment, f files, rec record) error {
	choice := d.Value.Get("options", "on_interrupt").Text()
	if choice != "" && !slices.Contains([]string{"fail", "rerun", "wait"}, choice) {
		r.Log.Warn(fmt.Sprintf("deployment %s: on_interrupt is not fail, rerun or wait, and is ignored", d.Name))
		choice = ""
	}
	how := "was cut short"
	if rec.Process.Rebooted() {
		how, choice = "was cut short by a reboot", cmp.Or(choice, "wait")
	}
	switch choice {
	case "rerun":
		r.Log.Warn(fmt.Sprintf("deployment %s %s, and is run again", d.Name, how))
		if err := durable.Remove(f.marker()); err != nil {
			return err
		}
		return r.start(ctx, d, f)
	case "wait":
		r.Log.Warn(fmt.Sprintf("deployment %s %s; nothing is sent, so the stack waits until the deployment signals for itself", d.Name, how))
		return f.write(record{State: Abandoned})
	}
	return r.conclude(ctx, d, f, r.failure(d, 1, fmt.Sprintf("it %s: interrupted before it gave a result; its output so far is in %s", how, f.log("*"))))
}

// conclude keeps the result, so that it can be sent again without running anything, and sends it.
func (r *Runner) conclude(ctx context.Context, d Deployment, f files, outcome jsondoc.Value) error {
	outcome = notify.Fit(outcome, notify.MaxResult)
	if err := durable.Write(f.result(), outcome.Indented(), fileMode); err != nil {
		r.Log.Error(fmt.Sprintf("deployment %s: sending a result that cannot be kept: %v", d.Name, err))
	}
	if code := statusCode(outcome); code != "0" {
		r.Log.Error(fmt.Sprintf("deployment %s failed with status %s; see %s", d.Name, code, f.result()))
	}
	return r.signal(ctx, d, f, outcome)
}

func (r *Runner) signal(ctx context.Context, d Deployment, f files, outcome jsondoc.Value) (err error) {
	rec := record{State: Signalled, Code: statusCode(outcome)}
	target := notify.TargetOf(d.Value)
	if target.Wanted() {
		err = r.Send(ctx, target, outcome)
	}
	switch {
	case err == nil && target.Wanted():
		r.Log.Info("signalled deployment "+d.Name, "status", rec.Code)
	case err == nil:
		r.Log.Info("finished deployment "+d.Name+", which wants no signal", "status", rec.Code)
	case notify.IsPermanent(err):
		rec.State, rec.Error = Refused, err.Error()
		r.Log.Error(fmt.Sprintf("deployment %s: its signal was refused, and will not be sent again: %s", d.Name, problem.Describe(err)))
	default:
		rec.State, rec.Error = Unsent, err.Error()
		return errors.Join(fmt.Errorf("its result could not be sent: %w", err), f.write(rec))
	}
	return f.write(rec)
}

func statusCode(outcome jsondoc.Value) string {
	return fmt.Sprintf("%.20s", cmp.Or(outcome.Get("deploy_status_code").Text(), "0"))
}

// failure is the result of a deployment that could not give its own. reason must hold no input.
func (r *Runner) failure(d Deployment, code int, reason string) jsondoc.Value {
	r.Log.Error(fmt.Sprintf("deployment %s: %s", d.Name, reason))
	return result("", "os-collect-config deploy: "+reason+"\n", code)
}

func (r *Runner) cloudInitRunning() bool {
	started, _ := durable.Exists(filepath.Join(r.CloudInitDir, "status.json"))
	ended, _ := durable.Exists(filepath.Join(r.CloudInitDir, "result.json"))
	return started && !ended
}
