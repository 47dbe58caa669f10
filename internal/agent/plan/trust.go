package plan

import (
	"context"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/cabundle"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// ExportTrust writes the agent's CAs to a bundle, and names it in env.
func (w *Wiring) ExportTrust(ctx context.Context, env process.Env) process.Env {
	path := w.cfg.TLS.ExportBundle
	export, isBool := config.ParseBool(path)
	if isBool && !export {
		return env
	}
	if isBool || path == "" {
		path = w.BundlePath("ca-bundle.pem")
	}

	path, err := filepath.Abs(path)
	if err != nil {
		logging.WarnOnce(w.Log, "the command gets no CA bundle: "+err.Error())

		return env
	}

	sources, err := w.exporter.Sources(ctx, path)
	if err != nil {
		logging.WarnOnce(w.Log, "the command gets only the system's CAs: "+problem.Describe(err))
	}

	adds, err := sources.Write(path)
	if err != nil {
		logging.WarnOnce(w.Log, "the command gets no CA bundle: "+err.Error())

		return env
	}

	return cabundle.Name(env, path, adds)
}

// BundlePath returns the usual place of a bundle: a folder beside the cache, since the cache is closed to other users.
// An agent that may write only its cache keeps the bundle there.
func (w *Wiring) BundlePath(name string) string {
	dir := w.bundleDir()
	if dir == "" || !cabundle.IsSafeFolder(dir) {
		dir = w.CacheOf(w.cfg).StateDir()
	}

	return filepath.Join(dir, name)
}

// bundleDir returns the folder beside the cache, or "" if the current folder is gone.
func (w *Wiring) bundleDir() string {
	dir, err := filepath.Abs(w.cfg.CacheDir)
	if err != nil {
		return ""
	}

	return dir + "-trust"
}
