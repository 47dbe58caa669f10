package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/diagnose"
)

// printClean prints one line of output that may hold text from metadata.
func (a *invocation) printClean(format string, args ...any) {
	fmt.Fprintln(a.Stdout, a.program.Logs.Clean(fmt.Sprintf(format, args...)))
}

// printError prints an error and its fix on standard error, wherever the log goes.
func (a *invocation) printError(prefix string, err error) {
	fmt.Fprintln(a.program.Logs.Stderr(), prefix+a.program.Logs.Clean(err.Error()))
	if fix := problem.FixOf(err); fix != "" {
		fmt.Fprintln(a.program.Logs.Stderr(), "  fix: "+a.program.Logs.Clean(fix))
	}
}

func printJSON[T any](w io.Writer, value T) error {
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	out.SetIndent("", "  ")

	return out.Encode(value)
}

func (a *invocation) useColour() bool {
	return a.Env.Get("NO_COLOR") == "" && a.Env.Get("TERM") != "dumb" && child.IsTerminal(a.Stdout)
}

// A findingsReport is the output of doctor and check.
type findingsReport struct {
	OK       bool              `json:"ok"`
	Findings diagnose.Findings `json:"findings"`
}

// printFindings fails with code unless report is OK.
func (a *invocation) printFindings(report findingsReport, asJSON bool, code int) error {
	report.Findings = report.Findings.Clean(a.program.Logs.Clean)

	if asJSON {
		if err := printJSON(a.Stdout, report); err != nil {
			return err
		}
	} else {
		report.Findings.Print(a.Stdout, a.useColour())
		a.printClean("%s, %s", diagnose.Count(report.Findings.Count(diagnose.Error), "error"),
			diagnose.Count(report.Findings.Count(diagnose.Warning), "warning"))
	}

	if !report.OK {
		return &exit{code: code}
	}

	return nil
}

// readFile reads standard input if path is "-".
func (a *invocation) readFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	if path == "-" {
		return a.readStdin(ctx, limit)
	}

	return textfile.Read(path, limit)
}

// readStdin reads to the end, or gives up when a signal ends ctx. The process then exits, so the
// reader is not waited for.
func (a *invocation) readStdin(ctx context.Context, limit int64) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = textfile.ReadAll(a.Stdin, limit)
		done <- err
	}()

	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		if err != nil {
			return nil, fmt.Errorf("standard input: %w", err)
		}

		return data, nil
	}
}
