package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/app"
	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/diagnose"
)

// exitLocked is what os-refresh-config exits with while another runs: the number of EAGAIN.
const exitLocked = 11

type refreshFlags struct {
	printBase   bool
	printPhases bool
	logLevel    string
	lockFile    string
	timeout     string
}

func (a *invocation) refreshCommand() *cobra.Command {
	var given refreshFlags
	cmd := &cobra.Command{
		Use:   "refresh [flags]",
		Short: "Run the phase scripts, render the templates, and run and signal the deployments",
		Long: `Do all that the metadata asks for. Use it as the agent's command: 'command = os-collect-config refresh'.
It also answers to the name os-refresh-config.

It runs the scripts in pre-configure.d, configure.d, post-configure.d and migration.d, which are in
$OS_REFRESH_CONFIG_BASE_DIR or /usr/libexec/os-refresh-config. Three steps are built in, unless a
script of that name is installed: 20-os-apply-config renders, 55-heat-config deploys, and
99-refresh-completed has the os-apply-config deployments signalled once the phases have run.

It exits 1 if a step fails, 3 while a deployment is pending that no service will finish, and 11 if
another refresh is running.`,
		Example: `  os-collect-config refresh --timeout 1800`,
		Args:    exactly(0, "no arguments"),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.refresh(cmd, given) },
	}

	flags := cmd.Flags()
	flags.BoolVar(&given.printBase, "print-base", false, "Print the folder of the phases and exit.")
	flags.BoolVar(&given.printPhases, "print-phases", false, "Print the phases, with tabs between them, and exit.")
	flags.StringVar(&given.logLevel, "log-level", "INFO",
		"Log only from this `level`: DEBUG, INFO, WARN, ERROR or CRITICAL.")
	flags.StringVar(&given.lockFile, "lockfile", "",
		"The `file` that keeps a second refresh out. (default /var/run/"+refresh.LockName+")")
	flags.StringVar(&given.timeout, "timeout", "0",
		"Kill what is running, and fail, after this many `seconds`. 0 means never.")

	if !a.isOldRefresh() {
		return a.withSettings(cmd)
	}

	return a.withAbbreviations(cmd, "print-base", "print-phases", "log-level", "lockfile", "timeout")
}

func (a *invocation) isOldRefresh() bool {
	return len(a.Args) > 0 && filepath.Base(a.Args[0]) == refresh.OldName
}

func (a *invocation) refresh(cmd *cobra.Command, given refreshFlags) error {
	// Without the flag, the level comes from the agent's settings.
	if cmd.Flags().Changed("log-level") {
		if err := a.setLogLevel(given.logLevel); err != nil {
			return err
		}
	}

	// The library's own numbers would take 0600 for octal.
	seconds, err := strconv.ParseInt(given.timeout, 10, 32)
	if err != nil {
		return badUsage("--timeout is a whole number of seconds")
	}

	switch {
	case given.printBase:
		fmt.Fprintln(a.Stdout, refresh.Find("", a.Env).Base)

		return nil
	case given.printPhases:
		fmt.Fprintln(a.Stdout, strings.Join(refresh.Phases(), "\t"))

		return nil
	}

	applier, err := app.New(a.program)
	if err != nil {
		return err
	}

	pending, err := applier.Refresh(cmd.Context(), app.RefreshOptions{
		LockFile: given.lockFile,
		Timeout:  time.Duration(seconds) * time.Second,
		Streams:  a.Streams,
	})

	switch {
	case errors.Is(err, app.ErrNestedRefresh) && !a.isOldRefresh():
		a.program.Log.Warn("refresh was called by a deployment that it is running, so this call does nothing")

		return nil
	case errors.Is(err, refresh.ErrLocked):
		return &exit{code: exitLocked, err: err}
	case err != nil || pending == 0:
		return err
	}

	return a.exitForPending(pending)
}

func (a *invocation) setLogLevel(name string) error {
	levels := map[string]slog.Level{
		"DEBUG":    slog.LevelDebug,
		"INFO":     slog.LevelInfo,
		"WARN":     slog.LevelWarn,
		"ERROR":    slog.LevelError,
		"CRITICAL": slog.LevelError + 1,
	}

	level, isKnown := levels[name]
	if !isKnown {
		return badUsage("--log-level is DEBUG, INFO, WARN, ERROR or CRITICAL")
	}
	a.program.Logs.SetLevel(level)

	return nil
}

// exitForPending exits 1 under the old name, whose callers expect 0 or 1 and retry after 1.
func (a *invocation) exitForPending(pending int) error {
	err := fmt.Errorf("%s still pending", diagnose.Count(pending, "deployment"))
	if a.isOldRefresh() {
		return err
	}

	return &exit{code: exitSourceFailed, err: err}
}
