// Package cli is the command line, and the one place where the parts are wired together.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/base/command"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// The exit codes of the subcommands.
const (
	exitFailure       = 1
	exitUsage         = 2
	exitSourceFailed  = 3
	exitCommandFailed = 4
)

// A Process is all that the commands take from the outside.
type Process struct {
	// Args starts with the program's name.
	Args []string
	Env  []string
	command.Streams
	// Reload and PollNow carry SIGHUP and SIGUSR1.
	Reload, PollNow <-chan struct{}
	Version, Commit string
}

// An app is one run of the command line.
type app struct {
	Process
	logs   *logging.Log
	log    *slog.Logger
	loader config.Loader

	declared  []*config.Setting
	spellings spellings
	// warned holds the warnings about settings that have been logged.
	warned map[string]bool
}

// An exit is an error with an exit code. With no error, it has already been reported.
type exit struct {
	code int
	err  error
}

func (e *exit) Error() string { return fmt.Sprint(e.err) }
func (e *exit) Unwrap() error { return e.err }

func usage(format string, args ...any) error { return &exit{exitUsage, fmt.Errorf(format, args...)} }

// Main runs the command line and returns the exit code. The cause of ctx's end should be
// command.ErrInterrupt after SIGINT.
func Main(ctx context.Context, p Process) int {
	if filepath.Base(p.Args[0]) == "heat-config-notify" {
		p.Args = slices.Concat(p.Args[:1], []string{"notify"}, p.Args[1:])
	}
	a := newApp(p)
	defer a.logs.Close()
	root := a.root()
	root.SetArgs(p.Args[1:])
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case errors.Is(context.Cause(ctx), command.ErrInterrupt):
		return 130
	case ctx.Err() != nil:
		return 143
	}
	code := exitFailure
	if e, ok := errors.AsType[*exit](err); ok {
		code, err = e.code, e.err
	} else if errors.Is(err, config.ErrFlag) {
		code = exitUsage
	}
	for _, err := range problem.Split(err) {
		a.complain("os-collect-config: error: ", err)
	}
	if code == exitUsage {
		fmt.Fprintf(a.Stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return code
}

func newApp(p Process) *app {
	a := &app{Process: p, logs: logging.New(p.Stderr)}
	a.log, a.loader.LookupEnv, a.declared = a.logs.Logger(), a.lookupEnv, config.Declared()
	a.spellings = newSpellings(a.declared)
	return a
}

// Command returns the tree of commands, for making manual pages and completions.
func Command() *cobra.Command { return newApp(Process{}).root() }

func (a *app) root() *cobra.Command {
	root := a.bareCommand()
	// No cobra template is ever set: text/template would stop the linker from dropping unused methods.
	root.Version = fmt.Sprintf("%s (commit %s)", a.Version, a.Commit)
	root.Flags().Bool("version", false, "Print the version and exit.")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetOut(a.Stdout)
	root.SetErr(a.Stderr)
	root.SetFlagErrorFunc(a.explainFlagError)
	root.AddCommand(a.collectCommand(), a.deployCommand(), a.notifyCommand(), a.signalCommand(), a.doctorCommand(),
		a.statusCommand(), a.checkCommand(), a.configCommand(), a.trustCommand(), a.selftestCommand())
	return root
}

func (a *app) lookupEnv(name string) (string, bool) {
	for _, variable := range a.Env {
		if rest, ok := strings.CutPrefix(variable, name); ok && strings.HasPrefix(rest, "=") {
			return rest[1:], true
		}
	}
	return "", false
}

func (a *app) getenv(name string) string {
	value, _ := a.lookupEnv(name)
	return value
}

// complain prints an error and its fix on standard error, wherever the log goes.
func (a *app) complain(prefix string, err error) {
	fmt.Fprintln(a.Stderr, prefix+a.logs.Clean(err.Error()))
	if fix := problem.FixOf(err); fix != "" {
		fmt.Fprintln(a.Stderr, "  fix: "+a.logs.Clean(fix))
	}
}

// say prints one line of output that may hold text from metadata.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.Stdout, a.logs.Clean(fmt.Sprintf(format, args...)))
}

func printJSON[T any](a *app, value T) error {
	out := json.NewEncoder(a.Stdout)
	out.SetEscapeHTML(false)
	out.SetIndent("", "  ")
	return out.Encode(value)
}

func (a *app) colour() bool {
	return a.getenv("NO_COLOR") == "" && a.getenv("TERM") != "dumb" && command.IsTerminal(a.Stdout)
}

// exactly returns a check of the number of arguments, whose failure is bad usage.
func exactly(n int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return usage("%s takes %s", cmd.Name(), what)
		}
		return nil
	}
}
