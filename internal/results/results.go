// Package results owns the records of deployments, and tells Heat their results.
//
// A Manager is the only code that writes a record or sends a signal. One process on a guest hosts it, under the
// lock in the folder of markers, and serves it on a socket beside that lock. The agent is that host if one is
// running. The commands that run deployments use a Client, which becomes the host when there is none.
//
// Start at next.go, which says what is next for a deployment. The Manager does that, and a View explains it.
package results

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// Settings are the guest's choices about deployments. The [deploy] section documents most of them.
type Settings struct {
	// Dir holds the markers, results and logs.
	Dir       string
	ScriptDir string
	RunDir    string
	// CompletedDir holds the markers of TripleO's 99-refresh-completed.
	CompletedDir string
	// Backup is a file outside Dir. It lists the deployments that have run, in case Dir is lost.
	Backup       string
	IgnoreGroups []string

	CloudInitWait  time.Duration
	OnInterrupt    string
	InterruptGrace time.Duration
	MaxReboots     int
	KeepResults    int

	// MinPause and Interval are the agent's shortest pause between polls, and the one at rest.
	MinPause time.Duration
	Interval time.Duration
}

// Options are all that a Manager works with. A View needs only Settings, Machine and Hooks.
type Options struct {
	Settings
	Machine Machine
	Hooks   Hooks
	Heat    Heat

	// Agent is nil unless an agent is the host.
	Agent *Agent
	// Poll fetches the list afresh. It is nil in the service, whose polls come to Manager.Observe.
	Poll func(context.Context) (List, error)

	Log *slog.Logger
	// Tell writes to the console.
	Tell func(logging.Notice)
}

// An Agent is the agent that hosts a Manager. The functions must not block, and are nil in a one-shot run.
type Agent struct {
	// CacheDir holds the lists that the agent gives to its command.
	CacheDir string
	Command  string

	// RequestPoll asks for a poll now, and RequestRun for a run of the command.
	RequestPoll func()
	RequestRun  func()
	// Signalled says that Heat has all the results, so that the next deployment is due.
	Signalled func()
	// Changed says that Manager.Waiting has another answer.
	Changed func()
}

// Heat takes results. A signal.Sender is the real one.
type Heat interface {
	Deliver(context.Context, signal.Signal) (sent jsondoc.Value, err error)
	Withdraw(context.Context, signal.Target) error
	List(context.Context, signal.Target) ([]deployment.Deployment, error)
}

// Hooks is what a Manager must know of the way that deployments are run.
type Hooks interface {
	// GroupOf returns the group that d runs as, which for a component is its tool.
	GroupOf(d deployment.Deployment) string
	// ReadLog returns as much of a log as Heat would take.
	ReadLog(path string) string
	// Phases says what refresh would do in this image.
	Phases() Phases
}

// A Machine is the guest. Local is the real one.
type Machine interface {
	Now() process.Moment
	// Self returns this process.
	Self() process.ID
	Alive(process.ID) bool
	// Terminate ends a process and its descendants: with SIGTERM, and with SIGKILL after grace.
	Terminate(ctx context.Context, id process.ID, grace time.Duration) error

	// Stopping says that the system is stopping or is about to, or returns "".
	Stopping(context.Context) string
	CloudInit(context.Context) CloudInit
	Reboot(context.Context) error

	// Write replaces a file whole. Overwrite writes into the blocks that a file has, and so needs no free space.
	Write(path string, contents durable.Contents) error
	Overwrite(path string, data []byte) error

	Listen(path string) (net.Listener, error)
	Dial(ctx context.Context, path string) (net.Conn, error)
}

// CloudInit is how far cloud-init has got in this boot.
type CloudInit struct {
	// Running says that it has yet to end, or to make the reboot of its module power_state.
	Running bool
	// Waiting says that it waits for the agent.
	Waiting bool
	// Died says that it has ended with no result, and Errors counts those in its result.
	Died   bool
	Errors int
}

// Phases says what the command does with the deployments that are only data.
type Phases struct {
	// Reports says that refresh signals them.
	Reports bool `json:"reports"`
	// ReportScript is the installed script that takes the place of that step, or "".
	ReportScript string `json:"report_script,omitempty"`
	// HasScripts says that the image has phase scripts of its own, which may apply anything.
	HasScripts bool `json:"has_scripts,omitempty"`
}
