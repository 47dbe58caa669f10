package agent

import (
	"log/slog"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// An event is something that happens to a service.
type event interface{ isEvent() }

// These come from the clock and from the Controls.
type (
	// A tick starts the work that is due. No other event starts any, so the command never starts
	// before the Planner has seen the poll that calls for it.
	tick      struct{}
	heartbeat struct{}
	// pollAsked is SIGUSR1, and reloadAsked is SIGHUP.
	pollAsked   struct{}
	reloadAsked struct{}
	// stopAsked says that the service's context has ended.
	stopAsked struct{}
)

// These come from the Planner.
type (
	// planned puts a plan in force.
	planned struct {
		plan Plan
		// saved has the saved data of the sources that are new, which are first polled after delay.
		saved map[string]snapshot
		delay time.Duration
		// newCandidate says that any earlier Candidate is over.
		newCandidate bool
		// reloaded says that the plan comes from reading the settings again.
		reloaded bool
	}
	reloadFailed struct{ err error }
	// cacheMoved says that the settings name another cache, or that this one has another service.
	cacheMoved struct{}
)

// These come from the sources.
type (
	// woken says that a source may have news.
	woken struct{ name string }
	// polled is the end of a poll. changed says that the value of the documents has.
	polled struct {
		name    string
		held    snapshot
		changed bool
		err     error
	}
	// tried is the end of one try of the Candidate. name is the source that worked.
	tried struct {
		name string
		err  error
	}
)

// These come from the goroutine that applies, in this order.
type (
	lockTaken      struct{}
	commandStarted struct{ reason string }
	commandEnded   struct{}
	// applied is the end of the attempt, whether or not the command ran.
	applied struct {
		runResult
		// stamp is that of the cache's files, if all went well.
		stamp stamp.Stamp
	}
)

// These come from the Requests. A request for a poll is a woken event.
type (
	runAsked       struct{}
	signalled      struct{}
	waitingChanged struct{}
)

// cacheTouched says that the cache's files may not be as the last attempt left them.
type cacheTouched struct{}

func (tick) isEvent()           {}
func (heartbeat) isEvent()      {}
func (pollAsked) isEvent()      {}
func (reloadAsked) isEvent()    {}
func (stopAsked) isEvent()      {}
func (planned) isEvent()        {}
func (reloadFailed) isEvent()   {}
func (cacheMoved) isEvent()     {}
func (woken) isEvent()          {}
func (polled) isEvent()         {}
func (tried) isEvent()          {}
func (lockTaken) isEvent()      {}
func (commandStarted) isEvent() {}
func (commandEnded) isEvent()   {}
func (applied) isEvent()        {}
func (cacheTouched) isEvent()   {}
func (runAsked) isEvent()       {}
func (signalled) isEvent()      {}
func (waitingChanged) isEvent() {}

// actions are what a service must do after an event.
type actions struct {
	logs []logLine
	// notices are for the console.
	notices []logging.Notice
	// changed, alive and idle each call the function of that name in the Controls.
	changed bool
	alive   bool
	idle    bool

	// polls, try and apply start goroutines, which end with polled, tried and applied.
	polls []poll
	try   bool
	apply bool

	// learn, if not nil, is shown to the Planner, and reload has it read the settings again.
	learn  *source.Collected
	reload bool
	// promote, if not "", names the source of the Candidate that has worked.
	promote string

	// checkCache may lead to cacheTouched.
	checkCache bool

	// follow, polled and retry call those methods of the Results.
	follow bool
	polled *endedPoll
	retry  bool
}

// An endedPoll is what the Results are told of a poll.
type endedPoll struct {
	name  string
	began time.Time
	err   error
}

// A logLine is one entry for the log.
type logLine struct {
	level   slog.Level
	message string
	attrs   []slog.Attr
}
