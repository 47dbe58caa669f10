package agent

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
)

// ErrMoved is returned by Service.Run when new settings name another cache, or another service has
// taken this one. The caller should start a new Service.
var ErrMoved = errors.New("the cache has moved")

// Controls connect a Service to the outside. Any of them may be nil.
type Controls struct {
	// Reload asks for the settings to be read again, and PollNow for every source to be polled.
	Reload   <-chan struct{}
	PollNow  <-chan struct{}
	Requests Requests
	// Changed is called when the Report may be different in more than its times.
	Changed func()
	// Alive is called on each tick of Heartbeat, unless a poll or a write to the cache is stuck.
	Heartbeat <-chan time.Time
	Alive     func()
	// Idle is called when a burst of work is over.
	Idle func()
	// ToConsole receives the state of a source or of the command after each poll or run.
	ToConsole func(logging.Notice)
	// EnsureLock is called before each attempt to apply, and reports false if the cache has another service.
	EnsureLock func() bool
}

// A Service polls for ever, and runs the command on each change.
type Service struct {
	*Agent
	controls Controls
	began    time.Time
	events   chan event
	pollers  map[string]*poller
	// candidatePoller runs the tries of the plan's Candidate.
	candidatePoller *poller

	// Only Run's goroutine changes the state. It holds mu to do so, and the others hold mu to read.
	mu    sync.Mutex
	state state
}

// NewService returns a Service that will start from plan.
func NewService(a *Agent, plan Plan, controls Controls) *Service {
	return &Service{
		Agent:    a,
		controls: controls,
		began:    time.Now(),
		events:   make(chan event),
		pollers:  map[string]*poller{},
		state:    state{plan: plan, jitter: jitter},
	}
}

// Report returns the service's state. It may be called from any goroutine.
func (s *Service) Report() status.Report {
	s.mu.Lock()
	report := s.state.report(time.Now())
	s.mu.Unlock()

	// Results is asked after the state, so that a deployment which the command has just handed over is not missed.
	if waiting := s.Results.Waiting(); waiting != "" && report.Command.RunningSince == nil {
		report.Command.Waiting = waiting
		report.Pending = waiting
		report.Applied = false
	}

	report.PID = os.Getpid()
	report.Started = &s.began

	return report
}

// Run returns when ctx ends, or with ErrMoved. No transient fault ends it.
func (s *Service) Run(ctx context.Context) error {
	first := s.state.plan
	s.adopt(ctx, planned{plan: first, delay: rand.N(first.Splay + 1)})
	defer s.stopPollers(Plan{})
	defer func() { s.candidatePoller.stop() }()

	alarm := time.NewTimer(forever)
	defer alarm.Stop()

	for !s.state.isEnding() || s.state.work.attempting {
		alarm.Reset(s.state.untilTick(time.Now()))
		e := s.await(ctx, alarm.C)

		// A poll or a command that the stop interrupted has not failed, so the stop is handled first.
		if ctx.Err() != nil {
			s.handle(ctx, stopAsked{})
		}
		if _, startsWork := e.(tick); startsWork && !s.state.isEnding() {
			s.review(ctx)
		}
		s.handle(ctx, e)
	}

	if s.state.moved {
		return ErrMoved
	}

	return nil
}

// review checks the instance id and the service's lock before any work starts.
func (s *Service) review(ctx context.Context) {
	if plan, ok := s.Planner.Review(ctx); ok {
		s.adopt(ctx, planned{plan: plan})
	}

	isAboutToApply := s.state.untilAttempt(time.Now()) == 0
	if isAboutToApply && s.controls.EnsureLock != nil && !s.controls.EnsureLock() {
		s.handle(ctx, cacheMoved{})
	}
}

// await returns the next event.
func (s *Service) await(ctx context.Context, alarm <-chan time.Time) event {
	if s.state.isEnding() {
		return <-s.events
	}

	select {
	case e := <-s.events:
		return e
	case <-alarm:
		return tick{}
	case <-s.controls.Heartbeat:
		return heartbeat{}
	case <-s.controls.PollNow:
		return pollAsked{}
	case <-s.controls.Reload:
		return reloadAsked{}
	case name := <-s.controls.Requests.Poll:
		return woken{name: name}
	case <-s.controls.Requests.Run:
		return runAsked{}
	case <-s.controls.Requests.Signalled:
		return signalled{}
	case <-s.controls.Requests.Changed:
		return waitingChanged{}
	case <-ctx.Done():
		return stopAsked{}
	}
}

// send passes on an event from applyNewest. Run receives events until applyNewest has returned.
func (s *Service) send(e event) { s.events <- e }

// handle gives an event to the state, and performs the actions that follow.
func (s *Service) handle(ctx context.Context, e event) {
	s.mu.Lock()
	do := s.state.handle(time.Now(), e)
	s.mu.Unlock()

	for _, line := range do.logs {
		s.Log.LogAttrs(ctx, line.level, line.message, line.attrs...)
	}
	for _, notice := range do.notices {
		if s.controls.ToConsole != nil {
			s.controls.ToConsole(notice)
		}
	}
	s.updateResults(do)
	callIf(do.changed, s.controls.Changed)
	callIf(do.alive, s.controls.Alive)
	callIf(do.idle, s.controls.Idle)

	for _, next := range do.polls {
		s.pollers[next.spec.Name].start(next)
	}
	if do.try {
		s.candidatePoller.try(s.state.plan.Candidate, s.state.plan.Cache)
	}
	if do.apply {
		c := s.state.plan.Cache
		go func() { s.send(s.applyNewest(ctx, c)) }()
	}

	if do.learn != nil {
		s.learn(ctx, *do.learn)
	}
	if do.promote != "" {
		s.adopt(ctx, planned{plan: s.Planner.Promote(ctx, do.promote)})
	}
	if do.reload {
		s.reload(ctx)
	}

	if do.checkCache && !s.state.work.stamp.Current() {
		s.handle(ctx, cacheTouched{})
	}
}

func callIf(wanted bool, control func()) {
	if wanted && control != nil {
		control()
	}
}

func (s *Service) updateResults(do actions) {
	if do.follow {
		s.Results.Follow(s.state.collected())
	}
	if do.polled != nil {
		s.Results.Polled(do.polled.name, do.polled.began, do.polled.err)
	}
	callIf(do.retry, s.Results.RetryNow)
}
