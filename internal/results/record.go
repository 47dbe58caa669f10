package results

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// format is the version of the files in .state. Fields are only ever added to it.
const format = 1

// maxEarlier is how much is kept of what a deployment printed before its reboots.
const maxEarlier = 16 << 10

// The states that are recorded on disk.
const (
	Running = "running"
	// Unsent and Refused have a result that has yet to be delivered. Refused was turned down by a server.
	Unsent    = "unsent"
	Refused   = "refused"
	Signalled = "signalled"
	// Abandoned is a run that was cut short, and is left to signal for itself.
	Abandoned = "abandoned"
	// Rebooting has exited with its reboot_code, and runs again in the next boot.
	Rebooting = "rebooting"
)

// The states that follow from the files and the list.
const (
	Pending     = "pending"
	Interrupted = "interrupted"
	// Foreign is marked as run by heat-agents, which keeps no record of its signal.
	Foreign  = "deployed"
	Ignored  = "ignored"
	Replaced = "replaced"
	Tied     = "tied"
)

// A record is what we know of a deployment beyond heat-agents' marker.
type record struct {
	Format  int        `json:"format"`
	State   string     `json:"state"`
	Process process.ID `json:"process"`
	// Deploy is the process that started the run, and writes its result.
	Deploy process.ID `json:"deploy,omitzero"`
	// A label outlasts the marker, which goes with the inputs.
	label
	// Status is the result's deploy_status_code. Failed says that Heat takes the result for a failure, as it
	// does one with an error output whatever its status.
	Status string `json:"code,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Result is the result itself, while a full disk has no room for its file.
	Result string `json:"result,omitempty"`

	// Sent is when a signal last went out that Heat may have taken.
	Sent process.Moment `json:"sent,omitzero"`
	// QueuedFor, if not 0, says that the signal may still be in a Zaqar queue, and is withdrawn this long after Sent.
	QueuedFor time.Duration `json:"queued_for,omitempty"`

	// Error says why the result has not been delivered, with its code and its fix.
	Error     string `json:"error,omitempty"`
	ErrorCode string `json:"error_code,omitempty"`
	Fix       string `json:"fix,omitempty"`

	// Started is zero in the records of the first release, whose files are never removed.
	Started process.Moment `json:"started,omitzero"`
	// Timeout, if not 0, says that Process leads a group which must end this long after Started.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Orderly says that the run was still going when we were told to stop. After a reboot, it tells a
	// shutdown from a power cut.
	Orderly bool `json:"orderly,omitempty"`
	// Noticed is when the run was found to have been cut short.
	Noticed process.Moment `json:"noticed,omitzero"`

	// Settled says that Heat took the result of an earlier run of the same config.
	Settled bool `json:"settled,omitempty"`
	// Wrapped says that an installed hook ran it. The logs are then that hook's, and may quote the inputs.
	Wrapped bool `json:"wrapped,omitempty"`

	// Ended is when the run gave a result, or asked for a reboot.
	Ended process.Moment `json:"ended,omitzero"`

	// Reboots counts those that it has asked for, and RebootOrdered is when the machine accepted the last.
	Reboots       int            `json:"reboots,omitempty"`
	RebootOrdered process.Moment `json:"reboot_ordered,omitzero"`
	// Earlier is the end of what it printed before them, since each run starts the logs afresh.
	Earlier string `json:"earlier,omitempty"`

	// Document is the one that listed it.
	Document string `json:"document,omitempty"`
	// Claimed are the files that its hook wrote, which go when it does.
	Claimed []string `json:"claimed,omitempty"`
	// Retired says that it has left the list, and that we removed its marker to be rid of its inputs.
	Retired bool `json:"retired,omitempty"`
}

// A label says which deployment a record is of, in words that are no secret.
type label struct {
	Name     string `json:"name,omitempty"`
	Group    string `json:"group,omitempty"`
	Stack    string `json:"stack,omitempty"`
	Resource string `json:"resource,omitempty"`
	Action   string `json:"action,omitempty"`
}

func labelOf(d deployment.Deployment) label {
	inputs := d.HeatInputs()

	return label{
		Name:     d.Name,
		Group:    fmt.Sprintf("%.100s", d.Group),
		Stack:    fmt.Sprintf("%.400s", inputs["deploy_stack_id"]),
		Resource: fmt.Sprintf("%.255s", inputs["deploy_resource_name"]),
		Action:   fmt.Sprintf("%.20s", d.Action),
	}
}

// deploymentGroup returns the name of the SoftwareDeploymentGroup that the deployment is a member of, or "". Of a name
// with dashes it returns only the last part.
func (l label) deploymentGroup() string {
	if _, err := strconv.ParseUint(l.Resource, 10, 32); err != nil {
		return ""
	}

	path := nestedPath(l.Stack)

	return path[strings.LastIndex(path, "-")+1:]
}

// nestedPath returns PARENT-RESOURCE if stackID is that of a nested stack, and otherwise "". Heat names such a stack
// after its parent and its resource, and adds a dash and twelve random characters.
func nestedPath(stackID string) string {
	const randomLength = 12

	name, _, _ := strings.Cut(stackID, "/")
	dash := strings.LastIndex(name, "-")
	if dash < 0 || len(name[dash+1:]) != randomLength {
		return ""
	}

	return name[:dash]
}

// hasFailed also goes by the status, which is all that released versions recorded.
func (r record) hasFailed() bool { return r.Failed || r.Status != "" && r.Status != "0" }

func (r *record) setVerdict(d deployment.Deployment, result jsondoc.Value) {
	r.Status = deployment.StatusOf(result)
	r.Failed = deployment.HasFailed(d, result)
}

// setError records why the result is undelivered, or with nil that nothing stands in its way.
func (r *record) setError(err error) {
	r.Error, r.ErrorCode, r.Fix = "", "", ""
	if err != nil {
		r.Error = fmt.Sprintf("%.1000s", err)
		r.ErrorCode = string(problem.CodeOf(err))
		r.Fix = problem.FixOf(err)
	}
}

// keepOutput adds the output in result to r.Earlier.
func (r *record) keepOutput(result jsondoc.Value) {
	all := r.Earlier + result.Get("deploy_stdout").Text() + result.Get("deploy_stderr").Text()
	if all != "" && !strings.HasSuffix(all, "\n") {
		all += "\n"
	}
	all += fmt.Sprintf("[reboot %d]\n", r.Reboots)

	r.Earlier = strings.ToValidUTF8(all[max(len(all)-maxEarlier, 0):], "")
}

// forRerun returns the record of a deployment that is to run again.
func (r record) forRerun() record {
	next := record{
		State:     Pending,
		label:     r.label,
		Claimed:   r.Claimed,
		Settled:   r.Settled || r.State == Signalled,
		Sent:      r.Sent,
		QueuedFor: r.QueuedFor,
	}

	// Until there is a result, all the runs are one, and share the limit on reboots.
	if r.State == Rebooting || r.State == Running || r.State == Interrupted || r.State == Pending {
		next.Reboots = r.Reboots
		next.Earlier = r.Earlier
	}

	return next
}

// encode returns r as it is recorded. That a run was cut short is worked out afresh at each reading.
func (r record) encode() []byte {
	r.Format = format
	if r.State == Interrupted {
		r.State = Running
	}

	data, _ := json.Marshal(r) // it is only numbers, text and times of this machine

	return data
}
