package plan

import (
	"context"

	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// commandEnvironment returns the command's: ours, with our settings, our other names and our trust.
func (w *Wiring) commandEnvironment(ctx context.Context) []string {
	// systemd sets these variables for the agent alone.
	env := w.Env.Without("NOTIFY_SOCKET").Without("WATCHDOG_USEC").Without("WATCHDOG_PID")
	env = env.With(config.HandoverVariable, w.cfg.Handover())
	env = WithNotifier(env, w.CacheOf(w.cfg).StateDir())
	env = WithOldNames(env, w.CacheOf(w.cfg).StateDir(), w.Log)

	return w.ExportTrust(ctx, env)
}
