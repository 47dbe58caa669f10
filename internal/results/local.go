package results

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/socket"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
)

// deathCheckInterval is how often systemd is asked whether cloud-init has died.
const deathCheckInterval = 10 * time.Second

// Local is the Machine that this process runs on.
type Local struct {
	CloudInitDir machine.CloudInit
	Systemd      machine.Systemd
	// RebootCommand tells the machine to reboot.
	RebootCommand func(context.Context) error

	mu sync.Mutex
	// cloudInitEnd is how cloud-init ended, once it has.
	cloudInitEnd   *CloudInit
	lastDeathCheck time.Time
}

// Now implements Machine.
func (*Local) Now() process.Moment { return process.Now() }

// Self implements Machine.
func (*Local) Self() process.ID { return process.Self() }

// Alive implements Machine.
func (*Local) Alive(id process.ID) bool { return id.Alive() }

// Terminate implements Machine.
func (*Local) Terminate(ctx context.Context, id process.ID, grace time.Duration) error {
	return id.Terminate(ctx, grace)
}

// Stopping implements Machine.
func (l *Local) Stopping(ctx context.Context) string { return l.Systemd.Stopping(ctx) }

// Reboot implements Machine.
func (l *Local) Reboot(ctx context.Context) error { return l.RebootCommand(ctx) }

// CloudInit implements Machine.
func (l *Local) CloudInit(ctx context.Context) CloudInit {
	l.mu.Lock()
	end := l.cloudInitEnd
	checksDeath := time.Since(l.lastDeathCheck) > deathCheckInterval
	if checksDeath {
		l.lastDeathCheck = time.Now()
	}
	l.mu.Unlock()

	if end != nil {
		return *end
	}

	// The result is read last, since systemd also calls a cloud-init over that has just written one.
	hasDied := checksDeath && l.CloudInitDir.Running() && l.Systemd.CloudInitHasDied(ctx)
	isRunning := l.CloudInitDir.Running() && !hasDied
	errorCount, hasResult := l.CloudInitDir.Errors()

	switch {
	case isRunning || (hasResult || hasDied) && machine.HasCloudInitProcess("/proc"):
		return CloudInit{Running: true, Waiting: l.CloudInitDir.Waiting()}
	case !hasResult && !hasDied:
		return CloudInit{} // the image has none, or it has yet to start
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.cloudInitEnd = &CloudInit{Died: !hasResult, Errors: errorCount}

	return *l.cloudInitEnd
}

// Write implements Machine.
func (*Local) Write(path string, contents durable.Contents) error {
	return contents.Update(path, fileMode)
}

// Overwrite implements Machine.
func (*Local) Overwrite(path string, data []byte) error { return durable.Overwrite(path, data) }

// Listen implements Machine.
func (*Local) Listen(path string) (net.Listener, error) { return socket.Listen(path) }

// Dial implements Machine.
func (*Local) Dial(ctx context.Context, path string) (net.Conn, error) { return socket.Dial(ctx, path) }
