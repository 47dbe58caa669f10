package daemon

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// A place is where a service shows its state.
type place struct {
	endpoint status.Endpoint
	// generation changes when the service takes its lock anew: another may have used the endpoint in between.
	generation int
}

// A display shows a service's state to systemd and to the status command.
type display struct {
	plan.Program
	wanted  atomic.Pointer[place]
	changed chan struct{}

	// shown is where the status command is being answered, until stopServing is called.
	shown       place
	stopServing func()
}

func newDisplay(program plan.Program) *display {
	return &display{Program: program, changed: make(chan struct{}, 1), stopServing: func() {}}
}

// update says that the state may have changed, and where it is to be shown. It never blocks.
func (d *display) update(at place) {
	d.wanted.Store(&at)

	select {
	case d.changed <- struct{}{}:
	default:
	}
}

// run shows each change until ctx ends, and then the last state.
func (d *display) run(ctx context.Context, report func() status.Report) {
	defer func() { d.stopServing() }()

	for isLast := false; !isLast; {
		select {
		case <-ctx.Done():
			isLast = true
		case <-d.changed:
		}

		at := d.wanted.Load()
		if at == nil {
			continue
		}
		if *at != d.shown {
			d.serve(ctx, *at, report)
		}

		now := report()
		_ = at.endpoint.Save(now) // serve warns of an unusable folder
		notifySystemd("STATUS=" + redact.Shorten(d.Logs.Clean(now.Summary()), 300))
	}
}

// serve answers the status command at a new place, and no longer at the old.
func (d *display) serve(ctx context.Context, at place, report func() status.Report) {
	d.stopServing()

	ctx, stop := context.WithCancel(ctx)
	var server sync.WaitGroup
	server.Go(func() {
		if err := at.endpoint.Serve(ctx, report); err != nil {
			logging.WarnOnce(d.Log,
				"the status command will not see this service: "+err.Error()+". Fix: set status_dir")
		}
	})

	d.shown = at
	d.stopServing = func() {
		stop()
		server.Wait()
	}
}
