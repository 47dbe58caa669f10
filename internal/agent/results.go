package agent

import (
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// IDVariable tells the command which agent has started it. Its form is private.
const IDVariable = "OS_CONFIG_AGENT"

// Results keeps the records of deployments and delivers their results. The agent is its host.
type Results interface {
	// Follow receives each source's documents, whenever they or the plan have changed. Like Polled, it is never
	// called at the same time as a method of the Planner.
	Follow(sources []source.Collected)
	// Polled is called at the end of each poll, after Follow.
	Polled(name string, began time.Time, err error)

	// Ready says why the command must run although the metadata has not changed, or returns "".
	Ready() string
	// Waiting says what is unfinished, or returns "".
	Waiting() string
	// RetryNow ends the pauses between attempts to deliver.
	RetryNow()

	// CommandStarting returns the value of IDVariable.
	CommandStarting() string
	// CommandEnded says why the command has not done its work, whatever it exited with. After a failure it runs again
	// after a pause, and after a hold when Requests.Run says so.
	CommandEnded() (failure, hold string)
}

// Requests carry the requests of Results to a Service. Each channel may be nil.
type Requests struct {
	// Poll names a source that is to be polled now.
	Poll <-chan string
	// Run says that Results.Ready has a reason.
	Run <-chan struct{}
	// Signalled says that Heat has been signalled, so that a change is likely.
	Signalled <-chan struct{}
	// Changed says that Results.Waiting has another answer.
	Changed <-chan struct{}
}
