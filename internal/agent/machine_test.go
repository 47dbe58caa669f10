package agent

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// The tests of the state give events to it, with no jitter, no goroutines and no files.

// A wait lets time pass between two events.
type wait time.Duration

func (wait) isEvent() {}

// A machine is a state and its clock.
type machine struct {
	state
	now time.Time
}

// give hands over the events, and returns the actions that follow the last.
func (m *machine) give(events ...event) actions {
	var do actions
	for _, e := range events {
		if pause, ok := e.(wait); ok {
			m.now = m.now.Add(time.Duration(pause))
		} else {
			do = m.handle(m.now, e)
		}
	}

	return do
}

// spec returns a source that is told from another by its name.
func spec(name string) source.Spec {
	return source.Spec{
		Name:      name,
		Source:    source.Down{Err: os.ErrInvalid},
		Transport: name == "cfn" || name == "zaqar",
		Queue:     name == "zaqar",
		Boot:      name == "local",
		Optional:  name == "optional",
		Timeout:   time.Second,
	}
}

func planOf(names ...string) Plan {
	plan := Plan{Command: "c", MinInterval: time.Second, Interval: 30 * time.Second, StartupWait: 5 * time.Second}
	for _, name := range names {
		plan.Sources = append(plan.Sources, spec(name))
	}

	return plan
}

// starting returns a machine that has just been given its plan.
func starting(names ...string) *machine {
	m := &machine{now: time.Unix(1_000_000_000, 0)}
	m.jitter = func(pause time.Duration) time.Duration { return pause }
	m.give(planned{plan: planOf(names...)})

	return m
}

// resting returns a machine that has applied the data of cfn and ec2, and polls them next in 30 seconds.
func resting() *machine {
	m := starting("cfn", "ec2")
	m.give(tick{}, gives("cfn"), gives("ec2"), tick{}, applied{}, tick{})
	for range 5 {
		m.give(pollAsked{}, tick{}, same("cfn"), same("ec2"))
	}

	return m
}

func gives(name string) polled {
	e := same(name)
	e.changed = true

	return e
}

func same(name string) polled {
	return polled{name: name, held: snapshot{Snapshot: source.Snapshot{Documents: number(name, 1)}}}
}

func fails(name string) polled { return failsWith(name, errors.New("down")) }

func failsWith(name string, err error) polled {
	e := same(name)
	e.err = err

	return e
}

func reloaded(change func(*Plan)) planned {
	plan := planOf("cfn", "ec2")
	if change != nil {
		change(&plan)
	}

	return planned{plan: plan, reloaded: true}
}

func succeeded() applied { return applied{runResult: runResult{ran: true}} }

func failed() applied {
	return applied{runResult: runResult{ran: true, status: 5, err: errors.New("exit 5")}}
}

func held() applied { return applied{runResult: runResult{ran: true, hold: "held"}} }

// attempting returns the events that start an attempt in a resting machine, and then more.
func attempting(more ...event) []event {
	return append([]event{reloaded(nil), tick{}, lockTaken{}}, more...)
}

func (do actions) String() string {
	var words []string
	note := func(wanted bool, word string) {
		if wanted {
			words = append(words, word)
		}
	}

	for _, line := range do.logs {
		note(line.level >= 0, fmt.Sprint(line.level, " ", line.message))
		for _, attr := range line.attrs {
			note(line.level >= 0, attr.String())
		}
	}
	note(do.changed, "changed")
	note(do.alive, "alive")
	note(do.idle, "idle")
	for _, next := range do.polls {
		note(true, fmt.Sprintf("poll %s with %d retries", next.spec.Name, next.policy.Retries))
	}
	note(do.apply, "apply")
	note(do.learn != nil, "learn")
	note(do.reload, "reload")
	note(do.checkCache, "check")

	return strings.Join(words, "; ")
}
