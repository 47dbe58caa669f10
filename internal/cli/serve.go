package cli

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// serve runs the service until ctx ends.
func (a *app) serve(ctx context.Context, runner *agent.Agent, planner *planner, plan agent.Plan) error {
	controls := agent.Controls{Reload: a.Reload, PollNow: a.PollNow, Rested: debug.FreeOSMemory, Alive: func() { tellSystemd(daemon.SdNotifyWatchdog) }}
	if limit, _ := daemon.SdWatchdogEnabled(false); limit > 0 {
		heartbeat := time.NewTicker(limit / 3)
		defer heartbeat.Stop()
		controls.Heartbeat = heartbeat.C
	}
	// A service's memory is paid for in every guest for ever, and its garbage is little and rare.
	debug.SetGCPercent(10)
	// Ready comes before any wait, for Heat or for an earlier command, so that boot never hangs on us.
	tellSystemd(daemon.SdNotifyReady)
	defer tellSystemd(daemon.SdNotifyStopping)
	for {
		unlock, waited := a.awaitTurn(ctx, plan, controls)
		if waited && ctx.Err() == nil { // the other agent may have saved newer settings
			planner.server = ""
			plan = planner.plan()
		}
		if ctx.Err() != nil {
			unlock()
			return nil
		}
		a.log.Info("polling "+sourceNames(plan), "version", a.Version, "cachedir", plan.Cache.Dir)
		board := status.For(planner.cfg.StatusDir, plan.Cache.Dir)
		err := a.serveCache(ctx, runner, plan, controls, board)
		if unlock(); !errors.Is(err, agent.ErrMoved) {
			a.log.Info("stopped")
			return err
		}
		plan = planner.plan()
	}
}

// awaitTurn waits until the cache has no other service, or ctx ends.
func (a *app) awaitTurn(ctx context.Context, plan agent.Plan, controls agent.Controls) (unlock func(), waited bool) {
	waiting, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		for waiting.Err() == nil {
			select {
			case <-waiting.Done():
			case <-controls.Heartbeat:
				controls.Alive()
			}
		}
	})
	unlock, err := plan.Cache.LockService(ctx, func() {
		message := "another agent is already running on " + plan.Cache.Dir + "; waiting for it to stop"
		a.log.Error(message)
		tellSystemd("STATUS=" + a.logs.Clean(message))
		waited = true
	})
	if err != nil {
		// The service reports an unusable cache and recovers with it. Commands have a lock of their own.
		return func() {}, waited
	}
	return unlock, waited
}

// serveCache runs one service, and shows its state to systemd and to the status command.
func (a *app) serveCache(ctx context.Context, runner *agent.Agent, plan agent.Plan, controls agent.Controls, board status.Board) error {
	changed := make(chan struct{}, 1)
	controls.Changed = func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	service := agent.NewService(runner, plan, controls)
	showing, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		if err := board.Serve(showing, service.Report); err != nil {
			a.log.Warn("the status command will not see this service: " + err.Error() + ". Fix: set status_dir")
		}
	})
	wg.Go(func() {
		for showing.Err() == nil {
			select {
			case <-showing.Done():
			case <-changed:
			}
			report := service.Report()
			_ = board.Leave(report) // Serve has said if the folder is unusable
			tellSystemd("STATUS=" + redact.Shorten(a.logs.Clean(report.Summary()), 300))
		}
	})
	return service.Run(ctx)
}

// tellSystemd does nothing outside systemd, and a message that is lost is not worth a log line.
func tellSystemd(state string) { _, _ = daemon.SdNotify(false, state) }
