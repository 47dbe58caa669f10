package plan

import (
	"cmp"
	"errors"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// Settings are the guest's own, without what the metadata may add.
type Settings struct {
	Layers *config.Layers
	Config *config.Config
}

// ReadSettings reads the files, flags and variables. Even with an error the Settings are whole, with
// defaults in place of the mistakes.
func (p Program) ReadSettings() (Settings, error) {
	layers, readErr := p.Loader.Read()
	cfg, err := layers.Resolve()

	return Settings{Layers: layers, Config: cfg}, errors.Join(readErr, err)
}

// A Destination says where the log goes.
type Destination bool

const (
	// AsConfigured follows log_file, use_syslog and use_journal.
	AsConfigured Destination = true
	// ToStderr is for a command that only looks.
	ToStderr Destination = false
)

// ConfigureLog applies the logging settings.
func (p Program) ConfigureLog(cfg *config.Config, destination Destination) {
	settings := cfg.Log
	opts := logging.Options{
		Debug:           settings.Debug,
		JSON:            settings.JSON,
		DateFormat:      settings.DateFormat,
		Secrets:         cfg.Secrets(),
		StderrIsJournal: p.StderrIsJournal,
		Console:         cfg.Console,
		ConsoleState:    filepath.Join(cfg.StatusDir, "console.json"),
	}

	if destination == AsConfigured {
		opts.File = logFile(settings)
		opts.Watch = settings.Watch
		opts.Stderr = settings.Stderr
		opts.Syslog = settings.Syslog
		opts.Facility = settings.Facility
		opts.Journal = settings.Journal
		// The agent has the same destinations, and has said what is wrong with them.
		opts.Quiet = p.Loader.Helper && p.Env.Get(config.HandoverVariable) != ""
	}

	p.Logs.Configure(opts)
}

func logFile(settings config.Log) string {
	if settings.Dir == "" || filepath.IsAbs(settings.File) {
		return settings.File
	}

	return filepath.Join(settings.Dir, cmp.Or(settings.File, "os-collect-config.log"))
}

// WarnAbout logs each of cfg's warnings once.
func (p Program) WarnAbout(cfg *config.Config) {
	for _, warning := range cfg.Warnings {
		logging.WarnOnce(p.Log, problem.Describe(warning))
	}
}
