// Package cfninit applies an AWS::CloudFormation::Init block to this machine. Start at [Machine.Run]; each of
// the block's seven sections has a file of its own.
//
// Logs and errors name the items, and never hold a file's contents, a command's text, a variable's value or a URL's
// query.
package cfninit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// The names, in a resource's metadata, of the block and of the logins for its downloads.
const (
	Key               = "AWS::CloudFormation::Init"
	AuthenticationKey = "AWS::CloudFormation::Authentication"
)

// A Machine applies blocks to the local machine, and controls its services.
type Machine struct {
	// Env is the environment of child processes. Programs are looked up on its PATH.
	Env process.Env
	// Download writes what is at an http or https URL to a file.
	Download func(ctx context.Context, url string, file *os.File) error
	// Authentication is what the metadata has under AuthenticationKey.
	Authentication jsondoc.Value
	// RestartsDir keeps the pending restarts from one run to the next.
	RestartsDir string
	// LockTimeout is how long one run waits, in all, for the locks of package managers.
	LockTimeout time.Duration
	// TempDir holds downloads until they are whole.
	TempDir string
	// MaxSize limits what one archive unpacks to.
	MaxSize int64
	// Umask is taken from the mode of a new file that is given none.
	Umask int
	// Systemd says that systemd is running.
	Systemd bool
	// Secrets are masked in what programs print.
	Secrets []string

	// Strict ends the run at the first failure.
	Strict bool
	// DryRun, if not nil, is told each step, and none is taken.
	DryRun func(step string)
	Log    *slog.Logger
}

// A Summary is what a run did, as far as it got.
type Summary struct {
	// Configs are the names of the configs that were begun.
	Configs []string
	// Failed are the failures that did not stop the run.
	Failed []string
	// Finished says that the run reached its last step.
	Finished bool
}

// A run is one application of a block.
type run struct {
	Machine
	// staged are the files that have yet to be put in their places.
	staged durable.Stage
	// configName and config are those of the config that is being applied.
	configName string
	config     jsondoc.Value

	summary  Summary
	restarts *restarts
	// lockWait is how long the run has waited for package managers' locks.
	lockWait time.Duration
}

// Run applies the configs that sets selects from block. sets is a list with commas, and may be empty. Run returns
// nil only if every step succeeded.
func (m Machine) Run(ctx context.Context, block jsondoc.Value, sets string) (Summary, error) {
	names, err := selectConfigs(block, sets)
	if err != nil {
		return Summary{}, err
	}
	for _, name := range names {
		if err := checkConfig(name, block.Get(name)); err != nil {
			return Summary{}, err
		}
	}
	m.Secrets = slices.Concat(SecretsIn(block), passwordsIn(m.Authentication), m.Secrets)

	for _, warning := range ignoredPartsOf(block, names) {
		m.Log.Warn(warning)
	}

	current := &run{Machine: m, restarts: m.newRestarts(block)}
	err = current.applyConfigs(ctx, block, names)
	current.summary.Finished = err == nil

	return current.summary, current.summary.runError(err)
}

// runError returns the error of a run that ended with err, which may be nil. It quotes the first failure, since
// that is often the cause of the others.
func (s Summary) runError(err error) error {
	if len(s.Failed) == 0 {
		return err
	}

	summary := "1 step failed: " + s.Failed[0]
	if len(s.Failed) > 1 {
		summary = fmt.Sprintf("%d steps failed, and the first was: %s", len(s.Failed), s.Failed[0])
	}
	if err == nil {
		return errors.New(summary)
	}

	return fmt.Errorf("%w; before that, %s", err, summary)
}

// A section is one of a config's seven.
type section struct {
	name  string
	apply func(*run, context.Context, jsondoc.Value) error
}

// sections returns the sections in the order that they are applied.
func sections() []section {
	return []section{
		{name: "packages", apply: (*run).applyPackages},
		{name: "groups", apply: (*run).applyGroups},
		{name: "users", apply: (*run).applyUsers},
		{name: "sources", apply: (*run).applySources},
		{name: "files", apply: (*run).applyFiles},
		{name: "commands", apply: (*run).applyCommands},
		{name: "services", apply: (*run).applyServices},
	}
}

func (r *run) applyConfigs(ctx context.Context, block jsondoc.Value, names []string) error {
	for _, name := range names {
		r.summary.Configs = append(r.summary.Configs, name)
		r.configName = name
		r.config = block.Get(name)
		r.step("apply the config %q", name)

		if err := r.applyConfig(ctx); err != nil {
			return err
		}
	}

	return r.restartOutdated(ctx, block, names)
}

func (r *run) applyConfig(ctx context.Context) error {
	for _, section := range sections() {
		if err := section.apply(r, ctx, r.config.Get(section.name)); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}

	return nil
}

// step logs the next step, and reports whether to take it: a dry run takes none.
func (m Machine) step(format string, args ...any) bool {
	text := fmt.Sprintf(format, args...)
	if m.DryRun != nil {
		m.DryRun(text)

		return false
	}

	m.Log.Info(text)

	return true
}

// continueAfter counts err, if it is not nil, as a failed step. It returns err only if the run must end.
func (r *run) continueAfter(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case r.DryRun != nil && errors.Is(err, child.ErrNotInstalled):
		r.Log.Warn(err.Error() + ", unless an earlier step installs it")

		return nil
	case r.Strict || ctx.Err() != nil:
		return err
	}

	r.Log.Error(problem.Describe(err))
	r.summary.Failed = append(r.summary.Failed, problem.Describe(err))

	return nil
}

// unlessDone returns a program's failure, or nil if isDone finds that the work was done all the same.
func (m Machine) unlessDone(ctx context.Context, err error, isDone func() bool) error {
	if err == nil || ctx.Err() != nil || errors.Is(err, child.ErrNotInstalled) || !isDone() {
		return err
	}

	m.Log.Warn("the result is as asked, although " + err.Error())

	return nil
}
