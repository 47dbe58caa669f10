package cfntools

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// DefaultData is what cfn-signal sends without --data.
const DefaultData = "Application has completed configuration."

// StatusFlags holds cfn-signal's --exit-code and --success, as they were typed.
type StatusFlags struct {
	// HasExitCode says that ExitCode was given. An empty one is a variable that the script has not set.
	HasExitCode bool
	ExitCode    string
	Success     string
}

// Succeeded reports the outcome. An exit code comes first, and only "0" and "true" are good.
func (f StatusFlags) Succeeded() bool {
	if f.HasExitCode {
		return f.ExitCode == "0"
	}

	return f.Success == "true"
}

// Signal signals a wait condition handle, with cfn-signal's defaults for what wait leaves empty.
func (t *Tools) Signal(ctx context.Context, wait signal.Wait, status StatusFlags) error {
	t.logAs(SignalName)

	wait.Success = status.Succeeded()
	if !status.HasExitCode && status.Success != "true" && status.Success != "false" {
		t.Log.Warn(fmt.Sprintf("--success %.40q counts as a failure, since it is not `true`", status.Success))
	}

	outcome := "success"
	reason := "Configuration Complete"
	if !wait.Success {
		outcome = "failure"
		reason = t.reasonForFailure(status)
	}
	wait.Reason = cmp.Or(wait.Reason, reason)
	wait.ID = cmp.Or(wait.ID, t.instanceID())
	wait.Key = t.renewalKey

	err := t.sendWait(ctx, wait)
	if code := problem.CodeOf(err); code == problem.SignalExpired || code == problem.SignalRefused {
		// The sender's own fix is for a deployment.
		err = problem.New(code, "%w", err).
			WithFix("give cfn-init the keys of an AWS::IAM::AccessKey, with which an old URL is signed afresh, " +
				"or have the cloud raise Keystone's [credential] auth_ttl")
	}
	if err != nil {
		return t.logged(err)
	}
	t.Log.Info(fmt.Sprintf("signalled %s to %s", outcome, redact.URL(wait.URL)))

	return nil
}

// reasonForFailure tells the stack why cfn-init failed, if it has since the boot.
func (t *Tools) reasonForFailure(status StatusFlags) string {
	if record, _ := LastInit(t.cfg); record.Failure != "" && !record.Process.Rebooted() {
		return InitName + ": " + record.Failure
	}
	if status.HasExitCode {
		return "Exit code " + cmp.Or(status.ExitCode, "is empty")
	}

	return "Configuration failed"
}

// instanceID returns the server's UUID, or else the host's name. Unlike the Python program, it does not ask the
// metadata service, which may never answer.
func (t *Tools) instanceID() string {
	// A snapshot has its original's nova_meta.json, which only the Python program writes, and only once.
	isUUID := regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`).MatchString
	if id := t.cloudInitID(); isUUID(id) {
		return id
	}

	nova, _ := t.store.Read(filepath.Join(t.store.DataDir, "nova_meta.json"))
	if id := nova.Get("uuid").Text(); id != "" {
		return id
	}

	for _, path := range machine.IdentityFiles() {
		data, _ := textfile.Read(path, 4096) // most guests lack one or another
		if id := strings.ToLower(strings.TrimSpace(string(data))); isUUID(id) {
			return id
		}
	}

	host, _ := os.Hostname() // without one, the signal gets an id of its own

	return host
}
