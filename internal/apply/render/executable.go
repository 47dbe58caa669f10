package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

const (
	// maxComplaint is how much of the end of a template's standard error is kept.
	maxComplaint = 64 << 10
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

	var complaint tail
	cmd := exec.CommandContext(ctx, path)
	cmd.Env = opts.Env
	cmd.Stdin = strings.NewReader(data.Line())
	cmd.Stdout = out
	cmd.Stderr = &complaint
	cmd.WaitDelay = pipeGrace

	// A template that is refused more room dies of its closed pipe, which is not the cause.
	err := cmd.Run()
	err = cmp.Or(context.Cause(ctx), out.err, explainRun(err))
	if err == nil {
		return nil
	}

	// What it printed is left out: that is the file, with its secrets.
	if opts.Stderr != nil {
		_, _ = opts.Stderr.Write(complaint.text)
	}

	return fmt.Errorf("%s: %w", path, err)
}

func explainRun(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOEXEC):
		return errors.New("it is executable but has no #! line; if it is a Mustache template, run chmod -x on it")
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("the interpreter that its #! line names is not installed, or that line ends in CRLF")
	case errors.Is(err, exec.ErrWaitDelay):
		return errors.New("it left a process behind that keeps its output open; redirect the output of that process")
	}

	return fmt.Errorf("the executable template failed: %w", err)
}

// A tail keeps the end of what is written to it.
type tail struct {
	text []byte
}

func (t *tail) Write(piece []byte) (int, error) {
	t.text = append(t.text, piece...)
	t.text = t.text[max(0, len(t.text)-maxComplaint):]

	return len(piece), nil
}
