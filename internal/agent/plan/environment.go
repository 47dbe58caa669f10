package plan

import (
	"context"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// commandEnvironment returns the command's: ours, with our settings, our other names and our trust.
func (w *Wiring) commandEnvironment(ctx context.Context) []string {
	// These are systemd's words to us alone.
	env := w.Env.Without("NOTIFY_SOCKET").Without("WATCHDOG_USEC").Without("WATCHDOG_PID")
	env = env.With(config.HandoverVariable, w.cfg.Handover())
	env = WithNotifier(env, w.CacheOf(w.cfg).StateDir())
	env = WithOldNames(env, w.CacheOf(w.cfg).StateDir(), w.Log)

	return w.WithTrust(ctx, env)
}

// WithTrust writes the agent's CAs to a bundle, and names it in env.
func (w *Wiring) WithTrust(ctx context.Context, env process.Env) process.Env {
	path := w.cfg.TLS.ExportBundle
	export, isBool := config.ParseBool(path)
	if isBool && !export {
		return env
	}

	write := durable.Write
	if isBool || path == "" {
		// Only the command reads this one, and it is checked before each run.
		path = filepath.Join(w.CacheOf(w.cfg).StateDir(), "ca-bundle.pem")
		write = durable.WriteVolatile
	}

	bundle, adds, err := w.exporter.Bundle(ctx)
	if err != nil {
		logging.WarnOnce(w.Log, "the command gets only the system's CAs: "+problem.Describe(err))
	}

	path, err = filepath.Abs(path)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err == nil && !durable.Holds(path, bundle) {
		err = write(path, bundle, 0o644)
	}
	if err != nil {
		logging.WarnOnce(w.Log, "the command gets no CA bundle: "+err.Error())

		return env
	}

	env = env.With("OS_CONFIG_CA_BUNDLE", path)
	if adds {
		env = env.With("REQUESTS_CA_BUNDLE", path).With("CURL_CA_BUNDLE", path)
	}

	return env
}
