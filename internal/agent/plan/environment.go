package plan

import (
	"context"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// NotifierName is the name under which the program is heat-agents' notifier.
const NotifierName = "heat-config-notify"

// commandEnvironment returns the command's: ours, with our settings, our notifier and our trust.
func (w *Wiring) commandEnvironment(ctx context.Context) []string {
	// These are systemd's words to us alone.
	env := w.Env.Without("NOTIFY_SOCKET").Without("WATCHDOG_USEC").Without("WATCHDOG_PID")
	env = env.With(config.HandoverVariable, w.cfg.Handover())
	env = WithNotifier(env, w.CacheOf(w.cfg).StateDir())

	return w.withTrust(ctx, env)
}

// withTrust writes the agent's CAs to a bundle, and names it in env.
func (w *Wiring) withTrust(ctx context.Context, env process.Env) process.Env {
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
		w.Log.Warn("the command gets only the system's CAs: " + problem.Describe(err))
	}

	path, err = filepath.Abs(path)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err == nil && !durable.Holds(path, bundle) {
		err = write(path, bundle, 0o644)
	}
	if err != nil {
		w.Log.Warn("the command gets no CA bundle: " + err.Error())

		return env
	}

	env = env.With("OS_CONFIG_CA_BUNDLE", path)
	if adds {
		env = env.With("REQUESTS_CA_BUNDLE", path).With("CURL_CA_BUNDLE", path)
	}

	return env
}

// LinkDir returns the installed folder of links to this program under other names, or "".
func LinkDir() string {
	self, err := os.Executable()
	if err != nil {
		return ""
	}

	dir := filepath.Join(filepath.Dir(self), "../libexec/os-collect-config")
	if _, err := os.Stat(dir); err != nil {
		return ""
	}

	return dir
}

// WithNotifier points heat-agents at our notifier, unless env names one: theirs cannot be given a CA.
// A binary that was not installed from a package gets its link in stateDir.
func WithNotifier(env process.Env, stateDir string) process.Env {
	const variable = "HEAT_CONFIG_NOTIFY"
	if env.Get(variable) != "" {
		return env
	}

	if dir := LinkDir(); dir != "" {
		return env.With(variable, filepath.Join(dir, NotifierName))
	}

	link, err := linkSelf(filepath.Join(stateDir, NotifierName))
	if err != nil {
		return env // heat-agents then looks on PATH, as it would without us
	}

	return env.With(variable, link)
}

// linkSelf makes path a link to this program, and returns it in full.
func linkSelf(path string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}

	path, err = filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if target, _ := os.Readlink(path); target == self {
		return path, nil
	}

	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}

	return path, renameio.Symlink(self, path)
}
