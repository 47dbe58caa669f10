// Package status lets the status command see what the service is doing.
//
// A running service answers on a socket, so that a poll at rest writes nothing. It also leaves a
// file whenever its state changes, which is all there is to read once it is dead.
package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// The states of a service.
const (
	Running      = "running"
	Unresponsive = "unresponsive"
	Stopped      = "stopped"
)

// A Report is the service's state. Its JSON is the output of `status --json`; unknown times are null.
type Report struct {
	Service string     `json:"service"`
	Version string     `json:"version"`
	PID     int        `json:"pid"`
	Started *time.Time `json:"started"`
	// Applied says that every source that is needed has answered, and the command has succeeded with
	// what they gave.
	Applied bool `json:"applied"`
	// Pending says why the command has yet to run or to succeed, or is "".
	Pending string   `json:"pending"`
	Sources []Source `json:"sources"`
	Command Command  `json:"command"`
	// Unproven says why the newest settings in the metadata are not in use. It is absent if they are.
	Unproven *Fault `json:"unproven,omitempty"`
	// Warnings say what will cut the guest off from Heat unless someone acts. They are absent if there are none.
	Warnings []Fault `json:"warnings,omitempty"`
}

// A Source is the state of one collector.
type Source struct {
	Name        string     `json:"name"`
	LastSuccess *time.Time `json:"last_success"`
	// LastError stays after the source recovers; Failing says whether it has.
	LastError *Fault     `json:"last_error"`
	Failing   bool       `json:"failing"`
	NextPoll  *time.Time `json:"next_poll"`
	// Age is how many seconds ago its last successful poll began, while the service is running.
	Age *float64 `json:"age"`
	// Transport says that it reaches Heat, and Needed that the metadata is not whole without it.
	Transport bool `json:"transport"`
	Needed    bool `json:"needed"`
}

// A Fault is one failure.
type Fault struct {
	Time    time.Time    `json:"time"`
	Code    problem.Code `json:"code"`
	Message string       `json:"message"`
	Fix     string       `json:"fix"`
}

// FaultOf returns err as it is reported.
func FaultOf(at time.Time, err error) Fault {
	return Fault{Time: at, Code: problem.CodeOf(err), Message: err.Error(), Fix: problem.FixOf(err)}
}

// Err undoes FaultOf.
func (f Fault) Err() error { return problem.New(f.Code, "%s", f.Message).WithFix("%s", f.Fix) }

// A Command is the state of the refresh command.
type Command struct {
	RunningSince *time.Time `json:"running_since"`
	LastEnded    *time.Time `json:"last_ended"`
	// LastStatus is null if the command has not run.
	LastStatus *int       `json:"last_status"`
	LastError  string     `json:"last_error"`
	NextTry    *time.Time `json:"next_try"`
	// Waiting says which deployment is unfinished and why, or is "". That is no failure of the command.
	Waiting string `json:"waiting"`
}

// Polls returns the latest outcome of each transport that has been polled: the code of its failure, or "". hasAnswers
// says that one of them works, or that all have been polled.
func (r Report) Polls() (outcomes []problem.Code, hasAnswers bool) {
	isWaiting := len(r.Sources) == 0
	for _, s := range r.Sources {
		switch {
		case !s.Transport:
		case s.Failing:
			outcomes = append(outcomes, s.LastError.Code)
		case s.LastSuccess != nil:
			outcomes = append(outcomes, "")
		default:
			isWaiting = true
		}
	}

	return outcomes, !isWaiting || slices.Contains(outcomes, "")
}

// Summary returns the state in one line.
func (r Report) Summary() string {
	if r.Command.RunningSince != nil {
		return "running the command (" + r.Pending + ")"
	}

	// A source that is needed may well be what a result is waiting for.
	needed := r.outage(func(s Source) bool { return s.Needed })
	if r.Command.Waiting != "" && needed != "" {
		return r.Command.Waiting + "; " + needed
	}

	state := "waiting for metadata"
	if r.Applied {
		state = "the metadata is applied"
	}
	if r.Unproven != nil {
		state += "; " + r.Unproven.Message
	}
	other := r.outage(func(s Source) bool { return !s.Needed })

	return cmp.Or(r.Command.Waiting, needed, other, r.Command.LastError, state)
}

// outage describes the first source that counts and is down, or returns "".
func (r Report) outage(counts func(Source) bool) string {
	for _, s := range r.Sources {
		if s.Failing && counts(s) {
			return s.Name + " is down: " + s.LastError.Message
		}
	}

	return ""
}
