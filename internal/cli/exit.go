package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/results"
)

// The exit codes of the subcommands.
const (
	exitFailure       = 1
	exitUsage         = 2
	exitSourceFailed  = 3
	exitCommandFailed = 4
	exitInterrupted   = 130
	exitTerminated    = 143
)

// An exit is an error with an exit code. With no error, it has already been reported.
type exit struct {
	code int
	err  error
}

func (e *exit) Error() string { return fmt.Sprint(e.err) }
func (e *exit) Unwrap() error { return e.err }

func exitFor(err error) *exit {
	if chosen, ok := errors.AsType[*exit](err); ok {
		return chosen
	}

	switch {
	case errors.Is(err, config.ErrFlag):
		return &exit{code: exitUsage, err: err}
	case errors.Is(err, results.ErrUndelivered):
		return &exit{code: exitSourceFailed, err: err}
	}

	return &exit{code: exitFailure, err: err}
}

func badUsage(format string, args ...any) error {
	return &exit{code: exitUsage, err: fmt.Errorf(format, args...)}
}

// exactly returns a check of the number of arguments, whose failure is bad usage.
func exactly(n int, what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return badUsage("%s takes %s", cmd.Name(), what)
		}

		return nil
	}
}
