package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

const (
	// maxStderr is how much of the end of a template's standard error is kept.
	maxStderr = 64 << 10
	// pipeGrace is how long a process that a template leaves behind may keep its output open.
	pipeGrace = 5 * time.Second
)

func isExecutable(path string) bool {
	info, err := os.Stat(path)

	return err == nil && info.Mode().IsRegular() && unix.Access(path, unix.X_OK) == nil
}

// runTemplate runs an executable template, which reads the data and prints the file.
func runTemplate(ctx context.Context, opts Options, path string, data jsondoc.Value, out *output) error {
	// Without a slash, the name would be looked for in PATH.
	if !strings.Contains(path, "/") {
		path = "./" + path
	}

	stderr := child.Tail{Limit: maxStderr}
	template := child.Program{
		Args:    []string{path},
		Env:     opts.Env,
		Stdin:   strings.NewReader(data.Line()),
		Stdout:  child.Output{Raw: out},
		Stderr:  child.Output{Masked: &stderr},
		Secrets: deployment.SecretsInMetadata(data),
	}

	// A template that passes the output limit dies of a closed pipe. The limit is the error to report.
	exit, err := template.Run(ctx, pipeGrace)
	err = cmp.Or(context.Cause(ctx), out.err, explainRun(exit, err))
	if err == nil {
		return nil
	}

	// Standard output is not shown: it is the rendered file, which may hold secrets.
	if opts.Stderr != nil {
		_, _ = opts.Stderr.Write(stderr.Bytes())
	}

	return fmt.Errorf("%s: %w", path, err)
}

func explainRun(exit child.Exit, err error) error {
	switch {
	case errors.Is(err, syscall.ENOEXEC):
		return errors.New("it is executable but has no #! line; if it is a Mustache template, run chmod -x on it")
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("the interpreter that its #! line names is not installed")
	case err != nil:
		return fmt.Errorf("the executable template cannot be started: %w", err)
	case exit.Status != 0:
		return fmt.Errorf("the executable template failed: exit status %d", exit.Status)
	case exit.LeftOutputOpen:
		return errors.New("it left a process behind that keeps its output open; redirect the output of that process")
	}

	return nil
}
