// Package cfninit applies an AWS::CloudFormation::Init block to this machine. Start at [Runner.Run]; each of
// the block's seven sections has a file of its own.
//
// What it logs and returns names the items that it works on, and holds no file's contents, no command's text,
// no value of a variable and no URL's query.
package cfninit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// Key is the block's name in a resource's metadata.
const Key = "AWS::CloudFormation::Init"

// A Runner applies blocks.
type Runner struct {
	// Env is that of the programs that it runs, which it finds on Env's PATH.
	Env process.Env
	// Download writes what is at an http or https URL to a file.
	Download func(ctx context.Context, url string, file *os.File) error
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

	// Strict ends the run at a failure that the Python program goes on after.
	Strict bool
	// DryRun, if not nil, is told each step, and none is taken.
	DryRun func(step string)
	Log    *slog.Logger
}

// An Outcome is what a run did, as far as it got.
type Outcome struct {
	// Configs are the names of the configs that were begun.
	Configs []string
	// Tolerated are the failures that did not end the run.
	Tolerated []string
}

// A run is one config on its way.
type run struct {
	Runner
	config  jsondoc.Value
	outcome *Outcome
	// changed holds what the run has changed, since a service may ask to be restarted then.
	changed map[item]bool
}

// An item is something that a config names. Its section is "files", "sources", "commands" or a package manager.
type item struct {
	section string
	name    string
}

// Run applies the configs that sets selects from block. sets is a list with commas, and may be empty.
func (r Runner) Run(ctx context.Context, block jsondoc.Value, sets string) (Outcome, error) {
	names, err := selectConfigs(block, sets)
	if err != nil {
		return Outcome{}, err
	}
	for _, name := range names {
		if err := checkConfig(name, block.Get(name)); err != nil {
			return Outcome{}, err
		}
	}
	r.Secrets = append(SecretsIn(block), r.Secrets...)

	var outcome Outcome
	for _, name := range names {
		outcome.Configs = append(outcome.Configs, name)
		r.step("apply the config %q", name)

		current := &run{Runner: r, config: block.Get(name), outcome: &outcome, changed: map[item]bool{}}
		if err := current.applyConfig(ctx); err != nil {
			return outcome, err
		}
	}

	return outcome, nil
}

// A section is one of a config's seven.
type section struct {
	name  string
	apply func(*run, context.Context, jsondoc.Value) error
}

// sections returns them in the order that they are applied.
func sections() []section {
	return []section{
		{name: "packages", apply: (*run).applyPackages},
		{name: "sources", apply: (*run).applySources},
		{name: "groups", apply: (*run).applyGroups},
		{name: "users", apply: (*run).applyUsers},
		{name: "files", apply: (*run).applyFiles},
		{name: "commands", apply: (*run).applyCommands},
		{name: "services", apply: (*run).applyServices},
	}
}

func (r *run) applyConfig(ctx context.Context) error {
	r.warnAboutUnknownSections()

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

// step says what is about to be done, and reports whether to do it.
func (r Runner) step(format string, args ...any) bool {
	text := fmt.Sprintf(format, args...)
	if r.DryRun != nil {
		r.DryRun(text)

		return false
	}

	r.Log.Info(text)

	return true
}

// tolerate returns nil for a failure after which the Python program goes on and exits 0, since stacks that
// complete today rely on that. It does not go on without a program that it needs.
func (r *run) tolerate(ctx context.Context, err error) error {
	// In a dry run, an earlier step may be what would have installed the program.
	lacksProgram := errors.Is(err, ErrNotInstalled) && r.DryRun == nil
	if err == nil || r.Strict || lacksProgram || ctx.Err() != nil {
		return err
	}

	r.Log.Error(problem.Describe(err))
	r.outcome.Tolerated = append(r.outcome.Tolerated, err.Error())

	return nil
}
