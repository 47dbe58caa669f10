package deployment

import (
	"fmt"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// The statuses of runs that gave none, as a shell and timeout(1) use them.
const (
	StatusFailed      = 1
	StatusTimedOut    = 124
	StatusCannotStart = 126
	StatusNotFound    = 127
	StatusStopped     = 143
)

// The members that Heat expects of every result.
const (
	stdoutKey = "deploy_stdout"
	stderrKey = "deploy_stderr"
	statusKey = "deploy_status_code"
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
	return NewResult(f.Stdout, withRemark(f.Stderr, f.Reason), f.Status)
}

// RemarkPrefix starts each line of our own in a result's standard error.
const RemarkPrefix = "os-collect-config deploy: "

// Remark returns text as such a line.
func Remark(text string) string { return RemarkPrefix + text + "\n" }

// NewResult returns the given outputs, followed by what Heat expects of every deployment.
func NewResult(stdout, stderr string, status int, outputs ...jsondoc.Member) jsondoc.Value {
	outputs = append(outputs,
		jsondoc.Member{Key: stdoutKey, Value: jsondoc.NewString(stdout)},
		jsondoc.Member{Key: stderrKey, Value: jsondoc.NewString(stderr)},
		jsondoc.Member{Key: statusKey, Value: jsondoc.NewInt(status)},
	)

	return jsondoc.NewObject(outputs...)
}

// Success returns the result of a deployment that other steps have applied.
func Success(stdout string) jsondoc.Value { return NewResult(stdout, "", 0) }

// StatusOf returns a result's deploy_status_code. Heat takes a result without one for a success.
func StatusOf(result jsondoc.Value) string {
	status := result.Get(statusKey)

	// Heat tests the status for truth, as Python does.
	switch status.Compact() {
	case "null", "false", `""`, "0.0", "-0.0", "[]", "{}":
		return "0"
	}

	return fmt.Sprintf("%.20s", status.Text())
}

// HasFailed returns Heat's verdict on d's result: it fails by its status, or by having an error output at all.
func HasFailed(d Deployment, result jsondoc.Value) bool { return FailureReason(d, result) != "" }

// FailureReason says why Heat fails d for result, without quoting any output. It returns "" for a success.
func FailureReason(d Deployment, result jsondoc.Value) string {
	if status := StatusOf(result); status != "0" {
		return "it ended with status " + status
	}

	for _, name := range d.errorOutputs() {
		if result.Get(name).Kind() != jsondoc.Absent {
			return fmt.Sprintf("it wrote the error output %.100q", name)
		}
	}

	return ""
}

// errorOutputs returns the names of the outputs that are declared with error_output.
func (d Deployment) errorOutputs() []string {
	var names []string
	for output := range d.Value.Get("outputs").Items() {
		if IsErrorOutput(output) {
			names = append(names, output.Get("name").Text())
		}
	}

	return names
}

// IsErrorOutput reports whether an item of a deployment's outputs fails it by being written.
func IsErrorOutput(output jsondoc.Value) bool { return output.Get("error_output").Compact() == "true" }

// WithFailure returns result as a failure if there are any reasons, with them at the end of its standard error. A
// status that is not 0 stays.
func WithFailure(result jsondoc.Value, reasons ...string) jsondoc.Value {
	if len(reasons) == 0 {
		return result
	}

	stderr := withRemark(result.Get(stderrKey).Text(), strings.Join(reasons, "\n"+RemarkPrefix))
	result = result.With(stderrKey, jsondoc.NewString(stderr))
	if StatusOf(result) != "0" {
		return result
	}

	return result.With(statusKey, jsondoc.NewInt(StatusFailed))
}

// withRemark adds a remark to stderr, on a line of its own.
func withRemark(stderr, text string) string {
	if stderr != "" && !strings.HasSuffix(stderr, "\n") {
		stderr += "\n"
	}

	return stderr + Remark(text)
}

// TimedOut returns the failure of a run that was ended after timeout, with its output so far.
func TimedOut(timeout time.Duration, stdout, stderr string) *Failure {
	failure := Fail(StatusTimedOut,
		"it timed out after %s (the timeout option, or [deploy] run_timeout), and was ended", timeout)
	failure.Stdout = stdout
	failure.Stderr = stderr

	return failure
}
