// Package deploy runs Heat's software deployments through their hooks. It keeps no record and sends no signal: the
// results.Manager says what may start, and takes each result.
package deploy

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results"
)

// nestingVariable tells a script's children which deploy is running it.
const nestingVariable = "OS_CONFIG_DEPLOYING"

// An outerDeploy is the value of that variable.
type outerDeploy struct {
	Process process.ID `json:"process"`
	Dir     string     `json:"dir"`
}

// A Runner runs the deployments of one list. Its methods are called in this order: Open, any others, and Close.
type Runner struct {
	results.Settings
	RunTimeout time.Duration
	MaxLogSize int64

	List    results.List
	Results *results.Client

	// Env is the environment of scripts and hooks.
	Env      process.Env
	HookDirs []string
	FindHook func(deployment.Deployment) (deployment.Deployment, hook.Hook)
	Log      *slog.Logger
	// Announce writes to the console.
	Announce func(kind string, rate logging.Rate, line string) bool

	// welcome is zero if there is no session.
	welcome results.Welcome
	byID    map[string]deployment.Deployment
	// scriptEnv is Env with nestingVariable.
	scriptEnv process.Env
	// workRoot holds a folder for each run's outputs. It is apart from the markers, which a script may delete.
	workRoot string
	// hasRun says that Run has been through the list.
	hasRun bool
	// cutShort is the deployment whose run the context has ended.
	cutShort *deployment.Deployment
}

// Open starts the session of caller.
func (r *Runner) Open(ctx context.Context, caller results.Caller) error {
	// A guest with no deployments gets no folder for them.
	if len(r.List.Deployments) == 0 && !r.HasFolder() || r.IsNested() {
		return nil
	}

	r.byID = map[string]deployment.Deployment{}
	for _, d := range slices.Backward(r.List.Deployments) {
		r.byID[d.ID] = d
	}

	welcome, err := r.Results.Open(ctx, caller)
	r.welcome = welcome

	// A guest that leaves all its deployments to other programs has no use for markers.
	isOurs := func(d deployment.Deployment) bool { return !slices.Contains(r.IgnoreGroups, d.Group) }
	if problem.CodeOf(err) == problem.MarkersUnusable && !slices.ContainsFunc(r.List.Deployments, isOurs) {
		return nil
	}

	return err
}

func (r *Runner) isOpen() bool { return r.welcome != results.Welcome{} }

// IsNested reports whether a running deployment started this process. Waiting for its turn would be waiting for
// itself.
func (r *Runner) IsNested() bool {
	var outer outerDeploy
	_ = json.Unmarshal([]byte(r.Env.Get(nestingVariable)), &outer) // most often it is not set

	// sudo and `env -i` drop the variable.
	return outer.Dir == r.Dir && outer.Process.Alive() || r.welcome.Script.IsAncestor()
}

// Pending returns what there is to do. phases is nil unless the caller is refresh.
func (r *Runner) Pending(ctx context.Context, phases *results.Phases) (results.Queue, error) {
	if !r.isOpen() {
		return results.Queue{}, nil
	}

	return r.Results.Pending(ctx, phases)
}

// Run runs each deployment that is pending. One that fails does not stop the others. It reports whether the machine
// is to go down for one, so that nothing more should be started.
func (r *Runner) Run(ctx context.Context, phases *results.Phases) (isRebooting bool, err error) {
	if !r.isOpen() {
		return false, nil
	}

	queue, err := r.Results.Pending(ctx, phases)
	if err != nil {
		return false, err
	}
	r.prepare()

	if err := r.failText(ctx, queue); err != nil {
		return false, err
	}

	var failure error
	for _, id := range queue.Hooked {
		asksReboot, _, err := r.run(ctx, r.byID[id], false)
		if ctx.Err() != nil {
			return false, context.Cause(ctx)
		}

		isRebooting = isRebooting || asksReboot
		switch {
		case problem.CodeOf(err) == problem.SignalUnconfirmed && !r.Results.IsUnderService():
			r.Log.Warn(fmt.Sprintf("deployment %s is not run: %v", r.byID[id].Name, err)) // Close counts it as pending
		case err != nil:
			failure = cmp.Or(failure, fmt.Errorf("deployment %s is not run: %w", r.byID[id].Name, err))
		}
	}
	r.hasRun = true

	return isRebooting, failure
}

// Rerun runs one of the deployments again now, and no other.
func (r *Runner) Rerun(ctx context.Context, id string) error {
	d, isListed := r.byID[id]
	if !isListed {
		return fmt.Errorf("deployment %s is not run again: it has left the metadata", id)
	}
	r.prepare()

	_, refusal, err := r.run(ctx, d, true)
	if refusal != "" {
		return fmt.Errorf("deployment %s is not run again: %s", d.Name, refusal)
	}

	return err
}

func (r *Runner) prepare() {
	for _, d := range r.List.Deployments {
		if d.Value.Kind() != jsondoc.Object {
			r.Log.Error(fmt.Sprintf("a deployment is %s, not an object, and is skipped", d.Value.Kind()))
		}
	}

	self, _ := json.Marshal(outerDeploy{Process: process.Self(), Dir: r.Dir}) // it is only numbers and text
	r.scriptEnv = r.Env.With(nestingVariable, string(self))

	r.openRunDir()
	r.sweep()
}

// Close ends the session, and returns how many deployments are pending. That is none if the service or an outer
// refresh will finish them.
func (r *Runner) Close(ctx context.Context, ending results.Ending) (pending int, err error) {
	// A caller that is stopped must not wait, and the Manager finds it gone.
	if !r.isOpen() || ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}

	ending.IsInner = r.IsNested() || r.welcome.Refresh.IsAncestor()
	reasons, err := r.Results.Close(ctx, ending)
	for _, reason := range reasons {
		r.Log.Warn(reason)
	}

	return len(reasons), err
}
