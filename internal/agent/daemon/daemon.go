// Package daemon runs the agent as a service: the only one on its cache, and seen by systemd and by
// the status command.
package daemon

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// startNotice is the kind of the notices about the agent's start.
const startNotice = "start"

// A Daemon is the service of one process.
type Daemon struct {
	Agent   *agent.Agent
	Planner *plan.Planner
	// Reload and PollNow carry SIGHUP and SIGUSR1.
	Reload  <-chan struct{}
	PollNow <-chan struct{}
	// Requests are those of the Agent's Results.
	Requests agent.Requests

	watch *trustWatch
}

// Serve polls from current onwards, until ctx ends.
func (d Daemon) Serve(ctx context.Context, current agent.Plan) error {
	trimmer := &heapTrimmer{trim: debug.FreeOSMemory}
	defer trimmer.stop()

	controls := agent.Controls{
		Reload:    d.Reload,
		PollNow:   d.PollNow,
		Requests:  d.Requests,
		Idle:      trimmer.request,
		ToConsole: d.Planner.Logs.ToConsole,
		Alive:     func() { notifySystemd(systemd.SdNotifyWatchdog) },
	}
	if limit, _ := systemd.SdWatchdogEnabled(false); limit > 0 {
		heartbeat := time.NewTicker(limit / 3)
		defer heartbeat.Stop()
		controls.Heartbeat = heartbeat.C
	}

	controls.ToConsole(logging.Notice{Kind: startNotice, Headline: "the agent has now started"})

	d.watch = newTrustWatch(d.Planner.Program)
	defer d.watch.announceStop()

	// A service's memory is paid for in every guest for ever, and its garbage is little and rare.
	debug.SetGCPercent(10)

	// Ready comes before any wait, for Heat or for an earlier command, so that boot never hangs on us.
	notifySystemd(systemd.SdNotifyReady)
	defer notifySystemd(systemd.SdNotifyStopping)

	for {
		err := d.serveCache(ctx, current, controls)
		if !errors.Is(err, agent.ErrMoved) {
			return err
		}

		current = d.Planner.Refresh()
	}
}

// ReportBadSettings says on the console why the agent cannot start. cfg has defaults in place of the
// mistakes.
func ReportBadSettings(program plan.Program, cfg *config.Config, err error) {
	program.ConfigureLog(cfg, plan.ToStderr)

	first := problem.Split(err)[0]
	program.Logs.ToConsole(logging.Notice{Kind: startNotice, Headline: "the agent cannot start", Err: first})
}

// serveCache is the service of current's cache, until ctx ends or the settings name another.
func (d Daemon) serveCache(ctx context.Context, current agent.Plan, controls agent.Controls) error {
	lock := &serviceLock{cache: current.Cache}
	defer lock.release()

	waited := d.awaitLock(ctx, lock, controls)
	if ctx.Err() != nil {
		return nil
	}
	if waited {
		current = d.Planner.Refresh()
	}

	log := d.Planner.Log
	log.Info("polling "+plan.SourceNames(current), "version", d.Planner.Version, "cachedir", current.Cache.Dir)

	err := d.runAndShow(ctx, current, controls, lock)
	if !errors.Is(err, agent.ErrMoved) {
		log.Info("stopped")
	}

	return err
}

// runAndShow runs one service, and shows its state to systemd and to the status command.
func (d Daemon) runAndShow(ctx context.Context, current agent.Plan, controls agent.Controls, lock *serviceLock) error {
	display := newDisplay(d.Planner.Program)

	// The service calls these in the goroutine in which it uses the Planner.
	controls.Changed = func() {
		endpoint := status.For(d.Planner.Config().StatusDir, current.Cache.Dir)
		display.update(place{endpoint: endpoint, generation: lock.generation})
		d.watch.update(d.Planner)
	}
	controls.EnsureLock = func() bool {
		before := lock.generation
		isOurs := lock.ensure(ctx)
		if lock.generation != before {
			controls.Changed()
		}

		return isOurs
	}

	service := agent.NewService(d.Agent, current, controls)

	showing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()

	report := func() status.Report {
		now := service.Report()
		now.Version = d.Planner.Version
		now.Warnings = *d.watch.warnings.Load()

		return now
	}

	d.watch.update(d.Planner)
	running.Go(func() { display.run(showing, report) })
	running.Go(func() { d.watch.run(showing, service.Report) })

	return service.Run(ctx)
}

// notifySystemd does nothing outside systemd, and a message that is lost is not worth a log line.
func notifySystemd(state string) { _, _ = systemd.SdNotify(false, state) }
