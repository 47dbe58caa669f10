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
	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// A Daemon is the service of one process.
type Daemon struct {
	Agent   *agent.Agent
	Planner *plan.Planner
	// Reload and PollNow carry SIGHUP and SIGUSR1.
	Reload  <-chan struct{}
	PollNow <-chan struct{}
}

// Serve polls from current onwards, until ctx ends.
func (d Daemon) Serve(ctx context.Context, current agent.Plan) error {
	controls := agent.Controls{
		Reload:  d.Reload,
		PollNow: d.PollNow,
		Rested:  process.Rest,
		Alive:   func() { tellSystemd(systemd.SdNotifyWatchdog) },
	}
	if limit, _ := systemd.SdWatchdogEnabled(false); limit > 0 {
		heartbeat := time.NewTicker(limit / 3)
		defer heartbeat.Stop()
		controls.Heartbeat = heartbeat.C
	}

	// A service's memory is paid for in every guest for ever, and its garbage is little and rare.
	debug.SetGCPercent(10)

	// Ready comes before any wait, for Heat or for an earlier command, so that boot never hangs on us.
	tellSystemd(systemd.SdNotifyReady)
	defer tellSystemd(systemd.SdNotifyStopping)

	for {
		err := d.serveCache(ctx, current, controls)
		if !errors.Is(err, agent.ErrMoved) {
			return err
		}

		current = d.Planner.Refresh()
	}
}

// serveCache is the service of current's cache, until ctx ends or the settings name another.
func (d Daemon) serveCache(ctx context.Context, current agent.Plan, controls agent.Controls) error {
	unlock, waited := d.awaitTurn(ctx, current.Cache, controls)
	defer unlock()

	if ctx.Err() != nil {
		return nil
	}
	if waited {
		current = d.Planner.Refresh()
	}

	log := d.Planner.Log
	log.Info("polling "+plan.SourceNames(current), "version", d.Planner.Version, "cachedir", current.Cache.Dir)

	err := d.runAndShow(ctx, current, controls)
	if !errors.Is(err, agent.ErrMoved) {
		log.Info("stopped")
	}

	return err
}

// awaitTurn waits until the cache has no other service, or ctx ends.
func (d Daemon) awaitTurn(ctx context.Context, c cache.Cache, controls agent.Controls) (unlock func(), waited bool) {
	waiting, stop := context.WithCancel(ctx)
	var heartbeats sync.WaitGroup
	defer heartbeats.Wait()
	defer stop()

	heartbeats.Go(func() {
		for waiting.Err() == nil {
			select {
			case <-waiting.Done():
			case <-controls.Heartbeat:
				controls.Alive()
			}
		}
	})

	unlock, err := c.LockService(ctx, func() {
		message := "another agent is already running on " + c.Dir + "; waiting for it to stop"
		d.Planner.Log.Error(message)
		tellSystemd("STATUS=" + d.Planner.Logs.Clean(message))
		waited = true
	})
	if err != nil {
		// The service reports an unusable cache and recovers with it. Commands have a lock of their own.
		return func() {}, waited
	}

	return unlock, waited
}

// runAndShow runs one service, and shows its state to systemd and to the status command.
func (d Daemon) runAndShow(ctx context.Context, current agent.Plan, controls agent.Controls) error {
	changed := make(chan struct{}, 1)
	controls.Changed = func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}

	service := agent.NewService(d.Agent, current, controls)
	board := status.For(d.Planner.Config().StatusDir, current.Cache.Dir)

	showing, stop := context.WithCancel(ctx)
	var showers sync.WaitGroup
	defer showers.Wait()
	defer stop()

	showers.Go(func() {
		if err := board.Serve(showing, service.Report); err != nil {
			d.Planner.Log.Warn("the status command will not see this service: " + err.Error() + ". Fix: set status_dir")
		}
	})
	showers.Go(func() {
		for showing.Err() == nil {
			select {
			case <-showing.Done():
			case <-changed:
			}

			report := service.Report()
			_ = board.Leave(report) // Serve has said if the folder is unusable
			tellSystemd("STATUS=" + redact.Shorten(d.Planner.Logs.Clean(report.Summary()), 300))
		}
	})

	return service.Run(ctx)
}

// tellSystemd does nothing outside systemd, and a message that is lost is not worth a log line.
func tellSystemd(state string) { _, _ = systemd.SdNotify(false, state) }
