package cli

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// load reads the settings, without what the metadata may add.
func (a *app) load() (*config.Layers, *config.Config, error) {
	layers, readErr := a.loader.Read()
	cfg, err := layers.Resolve()
	return layers, cfg, errors.Join(readErr, err)
}

// loadForHelper reads and applies the settings of deploy, notify and signal.
func (a *app) loadForHelper() (*config.Config, error) {
	a.loader.Helper = true
	_, cfg, err := a.load()
	if err == nil {
		a.configureLog(cfg, true)
		a.warnAbout(cfg)
	}
	return cfg, err
}

// configureLog applies the logging settings. A command that only looks keeps to standard error.
func (a *app) configureLog(cfg *config.Config, destinations bool) {
	l := cfg.Log
	opts := logging.Options{Debug: l.Debug, JSON: l.JSON, DateFormat: l.DateFormat, Secrets: cfg.Secrets(), StderrIsJournal: a.stderrIsJournal()}
	if destinations {
		opts.File, opts.Watch, opts.Stderr = l.File, l.Watch, l.Stderr
		opts.Syslog, opts.Facility, opts.Journal = l.Syslog, l.Facility, l.Journal
		if l.Dir != "" && !filepath.IsAbs(l.File) {
			opts.File = filepath.Join(l.Dir, cmp.Or(l.File, "os-collect-config.log"))
		}
	}
	a.logs.Configure(opts)
}

func (a *app) stderrIsJournal() bool {
	f, ok := a.Stderr.(*os.File)
	if !ok {
		return false
	}
	info, err := f.Stat()
	return err == nil && a.getenv("JOURNAL_STREAM") == textfile.Identity(info)
}

// warnAbout logs the warnings that the last settings did not have.
func (a *app) warnAbout(cfg *config.Config) {
	warned := map[string]bool{}
	for _, warning := range cfg.Warnings {
		text := problem.Describe(warning)
		if !a.warned[text] && !warned[text] {
			a.log.Warn(text)
		}
		warned[text] = true
	}
	a.warned = warned
}
