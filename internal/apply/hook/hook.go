// Package hook runs one deployment and gives its result. It keeps no record and sends nothing.
package hook

import (
	"context"
	"log/slog"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A Hook applies the deployments of one group.
type Hook interface {
	// Run returns the result for Heat, whether the deployment succeeded or failed. An error means that
	// there is none: it is a *Failure, or the cause of ctx's end if the run was cut short.
	Run(ctx context.Context, job Job) (jsondoc.Value, error)
}

// RebootsVariable tells a script how often it has had the machine rebooted.
const RebootsVariable = "OS_CONFIG_REBOOTS"

// A Job is one run of a deployment.
type Job struct {
	Deployment deployment.Deployment
	Env        process.Env
	// ScriptDir is where scripts are kept and run. WorkDir is empty, and is removed after the run.
	ScriptDir string
	WorkDir   string
	// GroupsDir holds the folders in which the other built-in groups work.
	GroupsDir string
	Logs      Logs
	// Watch, if not nil, is given the output as it comes, masked, with "stdout" or "stderr". The two
	// streams may call it at the same time.
	Watch func(stream string, text []byte)
	// Timeout, if not 0, ends the run's process group and its other descendants.
	Timeout time.Duration
	// Stop may be nil. When it ends, the run's processes get SIGTERM, and SIGKILL after StopGrace. Run then
	// returns a *deployment.Failure whose reason is Stop's cause.
	Stop      context.Context
	StopGrace time.Duration
	// Started is told of each process that the hook starts.
	Started func(process.ID)
	// TrackFile is called before the hook writes a file, so that the file is removed when the config is gone.
	TrackFile func(path string) error
	Log       *slog.Logger

	// user is nil unless the job runs as another user.
	user *otherUser
}

// Run runs job with a hook that Find returned, and heeds the options that every group has.
func Run(ctx context.Context, found Hook, job Job) (jsondoc.Value, error) {
	if failure := job.stopped(); failure != nil {
		return jsondoc.Value{}, failure
	}
	if err := checkOptionNames(job.Deployment, found); err != nil {
		return jsondoc.Value{}, err
	}
	if err := checkSecretInputs(job); err != nil {
		return jsondoc.Value{}, err
	}

	job, err := job.asConfiguredUser(ctx, found)
	if err != nil {
		return jsondoc.Value{}, err
	}

	return found.Run(ctx, job)
}

// stopped returns the failure of a job whose Stop has ended, or nil.
func (j Job) stopped() *deployment.Failure {
	if j.Stop == nil || j.Stop.Err() == nil {
		return nil
	}

	return deployment.Fail(deployment.StatusStopped, "%v", context.Cause(j.Stop))
}

// Failing is the hook of a deployment that is known to fail before it starts.
type Failing struct{ *deployment.Failure }

// Run implements Hook.
func (f Failing) Run(context.Context, Job) (jsondoc.Value, error) { return jsondoc.Value{}, f.Failure }
