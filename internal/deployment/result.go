package deployment

import (
	"cmp"
	"fmt"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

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

// Result returns what tells Heat of the failure.
func (f *Failure) Result() jsondoc.Value {
	return NewResult(f.Stdout, f.Stderr+Remark(f.Reason), f.Status)
}

// RemarkPrefix starts each line of our own in a result's standard error.
const RemarkPrefix = "os-collect-config deploy: "

func Remark(text string) string { return RemarkPrefix + text + "\n" }

// NewResult returns the given outputs, followed by what Heat expects of every deployment.
func NewResult(stdout, stderr string, status int, outputs ...jsondoc.Member) jsondoc.Value {
	outputs = append(outputs,
		jsondoc.Member{Key: "deploy_stdout", Value: jsondoc.NewString(stdout)},
		jsondoc.Member{Key: "deploy_stderr", Value: jsondoc.NewString(stderr)},
		jsondoc.Member{Key: "deploy_status_code", Value: jsondoc.NewInt(status)},
	)

	return jsondoc.NewObject(outputs...)
}

// Success returns the result of a deployment that other steps have applied.
func Success(stdout string) jsondoc.Value { return NewResult(stdout, "", 0) }

// StatusOf returns a result's deploy_status_code. Heat takes a result without one for a success.
func StatusOf(result jsondoc.Value) string {
	status := cmp.Or(result.Get("deploy_status_code").Text(), "0")

	return fmt.Sprintf("%.20s", status)
}

// TimedOut returns the failure of a run that was ended after timeout, with its output so far.
func TimedOut(timeout time.Duration, stdout, stderr string) *Failure {
	failure := Fail(StatusTimedOut,
		"it timed out after %s (the timeout option, or [deploy] run_timeout), and was ended", timeout)
	failure.Stdout = stdout
	failure.Stderr = stderr

	return failure
}
