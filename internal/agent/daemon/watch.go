package daemon

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

const (
	// firstPollWait is how long the console's line about the start waits for a poll, which shows the CA in use.
	firstPollWait = 5 * time.Second
	// shortestCheck is the least pause between two looks at the trust. At rest, the pause is the polling interval.
	shortestCheck = time.Second
)

// A trustWatch keeps a service's CAs current, and tells the console when the service starts and stops, which CA it
// uses, and what is about to expire.
type trustWatch struct {
	plan.Program
	latest   atomic.Pointer[watched]
	changed  chan struct{}
	warnings atomic.Pointer[[]status.Fault]

	// hasStarted says that the console has had the line about the start, and shownCA is what it last had of the CA.
	hasStarted bool
	shownCA    string
}

// watched is what a trustWatch needs of the plan in force.
type watched struct {
	wiring   *plan.Wiring
	interval time.Duration
}

func newTrustWatch(program plan.Program) *trustWatch {
	w := &trustWatch{Program: program, changed: make(chan struct{}, 1)}
	w.warnings.Store(new([]status.Fault))

	return w
}

// update says that the service's state or its plan may have changed. It never blocks.
func (w *trustWatch) update(planner *plan.Planner) {
	w.latest.Store(&watched{wiring: planner.Wiring(), interval: planner.Config().PollingInterval.Duration()})

	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// run looks at the trust after each update and each polling interval, until ctx ends. update must have been called.
func (w *trustWatch) run(ctx context.Context, report func() status.Report) {
	alarm := time.NewTimer(firstPollWait)
	defer alarm.Stop()

	for {
		isOverdue := false
		select {
		case <-ctx.Done():
			w.announceCA()

			return
		case <-w.changed:
		case <-alarm.C:
			isOverdue = true
		}

		polls, hasAnswers := report().Polls()
		if w.hasStarted || hasAnswers || isOverdue {
			w.announceCA()
			w.maintain(ctx, polls)
			alarm.Reset(max(w.latest.Load().interval, shortestCheck))
		}
	}
}

// announceCA tells the console of the start, and then of each change of the CA in use.
func (w *trustWatch) announceCA() {
	var about string
	if ca := w.latest.Load().wiring.PolledChains().CA(); ca != nil {
		about = fmt.Sprintf("; its CA %q expires on %s", ca.Subject, ca.NotAfter.UTC().Format(time.DateOnly))
	}

	switch {
	case !w.hasStarted:
		w.announce("has started" + about)
	case about != w.shownCA && about != "":
		w.announce("polls Heat" + about)
	}

	w.hasStarted = true
	w.shownCA = about
}

// announceStop is called once run has returned.
func (w *trustWatch) announceStop() {
	if w.hasStarted {
		w.announce("has stopped")
	}
}

// announce has a rate limit, since systemd may restart a service every few seconds for ever.
func (w *trustWatch) announce(event string) {
	w.Logs.Announce("service", logging.Rate{Burst: 20, Spacing: time.Minute}, "version "+w.Version+" "+event)
}

func (w *trustWatch) maintain(ctx context.Context, polls []problem.Code) {
	wiring := w.latest.Load().wiring
	warnings := wiring.MaintainTrust(ctx, polls...)
	if ctx.Err() != nil {
		return
	}

	var faults []status.Fault
	for _, warning := range warnings.All() {
		logging.WarnOnce(w.Log, problem.Describe(warning))
		faults = append(faults, status.FaultOf(time.Now(), warning))
	}
	w.warnings.Store(&faults)

	w.tell("refresh", warnings.Refresh, "the CAs are not refreshed", "the CAs are refreshed again")

	// Before a poll has been answered, no warning does not mean that all is well.
	if wiring.PolledChains() != nil {
		w.tell("ca", warnings.CA, "Heat's CA is near its end", "Heat's CA is no longer near its end")
		w.tell("certificate", warnings.Certificate,
			"Heat's certificate is near its end", "Heat's certificate has been renewed")
	}
}

func (w *trustWatch) tell(name string, warning error, headline, recovery string) {
	if warning == nil {
		headline = recovery
	}

	w.Logs.ToConsole(logging.Notice{Kind: "certificate", Name: name, Headline: headline, Err: warning})
}
