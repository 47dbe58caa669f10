// Package resultstest stands in for the owner of results in the tests of the agent.
package resultstest

import (
	"fmt"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A State is what a Fake answers, and what it has been told.
type State struct {
	// Ready lasts until the command starts.
	Ready, Waiting string
	Failure, Hold  string
	// Calls has one line for each call that tells of something.
	Calls []string
}

// A Fake implements agent.Results.
type Fake struct {
	mu    sync.Mutex
	state State
}

// With changes the state, and returns it.
func (f *Fake) With(change func(*State)) State {
	f.mu.Lock()
	defer f.mu.Unlock()

	change(&f.state)

	return f.state
}

func (f *Fake) note(call ...any) State {
	return f.With(func(s *State) { s.Calls = append(s.Calls, fmt.Sprint(call...)) })
}

// Follow implements agent.Results.
func (f *Fake) Follow(sources []source.Collected) {
	count := 0
	for _, from := range sources {
		count += len(from.Documents)
	}

	f.note("follow ", count)
}

// Polled implements agent.Results.
func (f *Fake) Polled(name string, began time.Time, err error) {
	f.note("polled ", name, " in ", time.Since(began), " ", err)
}

// Ready implements agent.Results.
func (f *Fake) Ready() string { return f.With(func(*State) {}).Ready }

// Waiting implements agent.Results.
func (f *Fake) Waiting() string { return f.With(func(*State) {}).Waiting }

// RetryNow implements agent.Results.
func (f *Fake) RetryNow() { f.note("retry") }

// CommandStarting implements agent.Results.
func (f *Fake) CommandStarting() string {
	f.With(func(s *State) { s.Ready = "" })
	f.note("starting")

	return "the-agent"
}

// CommandEnded implements agent.Results.
func (f *Fake) CommandEnded() (failure, hold string) {
	state := f.note("ended")

	return state.Failure, state.Hold
}
