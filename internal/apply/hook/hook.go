// Package hook runs one deployment and gives its result. It keeps no record and sends nothing.
package hook

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/source/deployment"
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
	// Timeout, if not 0, ends the run's whole process group.
	Timeout time.Duration
	// Started is told the number of each process that the hook starts.
	Started func(pid int)
	// Claim is told of a file before the hook writes it. The file is removed when the config is gone.
	Claim func(path string) error
	Log   *slog.Logger

	// user is nil unless the job is run as another.
	user *otherUser
}

// Run runs job with a hook that Find returned, and heeds the options that every group has.
func Run(ctx context.Context, found Hook, job Job) (jsondoc.Value, error) {
	if err := checkSecretInputs(job); err != nil {
		return jsondoc.Value{}, err
	}

	job, err := job.asItsUser(ctx, found)
	if err != nil {
		return jsondoc.Value{}, err
	}

	return found.Run(ctx, job)
}

// The statuses of runs that gave none, as a shell and timeout(1) use them.
const (
	StatusFailed      = 1
	StatusTimedOut    = 124
	StatusCannotStart = 126
	StatusNotFound    = 127
)

// A Failure is why a deployment could not give a result of its own.
type Failure struct {
	Status int
	// Reason holds no input, since it is logged.
	Reason string
	// Stdout and Stderr are what it had printed by then.
	Stdout string
	Stderr string
}

// Fail returns a Failure whose reason is formatted as by fmt.Sprintf.
func Fail(status int, format string, args ...any) *Failure {
	return &Failure{Status: status, Reason: fmt.Sprintf(format, args...)}
}

func (f *Failure) Error() string { return f.Reason }

// Run implements Hook for a deployment that is known to fail before it starts.
func (f *Failure) Run(context.Context, Job) (jsondoc.Value, error) { return jsondoc.Value{}, f }

// Result returns what tells Heat of the failure.
func (f *Failure) Result() jsondoc.Value {
	return newResult(f.Stdout, f.Stderr+remark(f.Reason), f.Status)
}

// RemarkPrefix starts each line of our own in a result's standard error.
const RemarkPrefix = "os-collect-config deploy: "

func remark(text string) string { return RemarkPrefix + text + "\n" }

// newResult returns the given outputs, followed by what Heat expects of every deployment.
func newResult(stdout, stderr string, status int, outputs ...jsondoc.Member) jsondoc.Value {
	outputs = append(outputs,
		jsondoc.Member{Key: "deploy_stdout", Value: jsondoc.NewString(stdout)},
		jsondoc.Member{Key: "deploy_stderr", Value: jsondoc.NewString(stderr)},
		jsondoc.Member{Key: "deploy_status_code", Value: jsondoc.NewInt(status)},
	)

	return jsondoc.NewObject(outputs...)
}

// Success returns the result of a deployment that other steps have applied.
func Success(stdout string) jsondoc.Value { return newResult(stdout, "", 0) }

// StatusOf returns a result's deploy_status_code. Heat takes a result without one for a success.
func StatusOf(result jsondoc.Value) string {
	status := cmp.Or(result.Get("deploy_status_code").Text(), "0")

	return fmt.Sprintf("%.20s", status)
}
