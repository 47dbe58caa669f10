package cfninit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// ErrNotInstalled is in the chain of the error of a program that is not on PATH.
var ErrNotInstalled = errors.New("is not installed")

const (
	// stopGrace is how long a program has to end once we are told to stop.
	stopGrace = 5 * time.Second
	// lastWords is about how much of a failed program's output is repeated.
	lastWords = 1500
)

// A Program is one to run.
type Program struct {
	// Args starts with its path, or with a name that is looked for on Env's PATH.
	Args []string
	Env  process.Env
	// Dir is its working folder, or "" for ours.
	Dir string
	// User, if not nil, is whom it runs as.
	User *syscall.Credential
	// Quiet drops its standard error, for a program whose answer is to be read.
	Quiet bool
	// Started, if not nil, is told its process.
	Started func(process.ID)
}

// Shell returns the arguments that run text as a shell command.
func Shell(text string) []string { return []string{"/bin/sh", "-c", text} }

// An Ending is how a program ended.
type Ending struct {
	// Status is as a shell would give it.
	Status int
	// Output is the end of what it printed.
	Output string
}

// Run returns an error if the program cannot start, or if ctx ends first.
func (p Program) Run(ctx context.Context) (Ending, error) {
	path, err := findProgram(p.Args[0], p.Env)
	if err != nil {
		return Ending{}, err
	}

	captured, err := newCapture()
	if err != nil {
		return Ending{}, err
	}

	cmd := exec.CommandContext(ctx, path, p.Args[1:]...)
	cmd.Args[0] = p.Args[0]
	cmd.Env = append([]string{}, p.Env...) // nil would stand for our own
	cmd.Dir = p.Dir
	cmd.Stdin = strings.NewReader("") // nil would need a /dev/null, which a minimal root may lack
	cmd.Stdout = captured.output.Pipe
	if !p.Quiet {
		cmd.Stderr = captured.output.Pipe
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.User}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopGrace

	err = p.startAndWait(cmd)
	printed := captured.finish()

	switch {
	case ctx.Err() != nil:
		return Ending{}, context.Cause(ctx)
	case cmd.ProcessState == nil:
		return Ending{}, fmt.Errorf("cannot start %.100q: %w", p.Args[0], cmp.Or(errors.Unwrap(err), err))
	}

	ending := Ending{Status: cmd.ProcessState.ExitCode(), Output: printed}
	if status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		ending.Status = 128 + int(status.Signal())
	}

	return ending, nil
}

func (p Program) startAndWait(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	if p.Started != nil {
		p.Started(process.Of(cmd.Process.Pid))
	}

	return cmd.Wait()
}

// findProgram looks on env's PATH, which is not ours when a command has variables of its own.
func findProgram(name string, env process.Env) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}

	if path := child.Find(name, env); path != "" {
		return path, nil
	}

	return "", fmt.Errorf("%.100q %w", name, ErrNotInstalled)
}

// Err returns nil after a success. Otherwise it gives the status and the last lines of the output, with secrets
// masked, and names the program as who.
func (e Ending) Err(who string, secrets []string) error {
	if e.Status == 0 {
		return nil
	}

	// Whole lines are masked before any is cut, since half a secret would not be recognised.
	var words string
	lines := strings.FieldsFunc(e.Output, func(c rune) bool { return c == '\n' || c == '\r' })
	for i := len(lines) - 1; i >= 0 && len(words) < lastWords; i-- {
		if line := strings.TrimSpace(lines[i]); line != "" {
			words = " | " + redact.Shorten(maskLine(line, secrets), lastWords) + words
		}
	}
	if words == "" {
		return fmt.Errorf("%s failed with status %d", who, e.Status)
	}

	return fmt.Errorf("%s failed with status %d: %s", who, e.Status, strings.TrimPrefix(words, " | "))
}

func maskLine(line string, secrets []string) string {
	var present []string
	for _, secret := range secrets {
		if strings.Contains(line, secret) {
			present = append(present, secret)
		}
	}

	words := strings.Split(redact.Text(line, present...), " ")
	for i, word := range words {
		words[i] = shown(word)
	}

	return strings.Join(words, " ")
}

func (r Runner) has(program string) bool {
	_, err := findProgram(program, r.Env)

	return err == nil
}

// ask runs a program that changes nothing, and returns its answer and whether it exited 0.
func (r Runner) ask(ctx context.Context, args ...string) (answer string, yes bool, err error) {
	ending, err := Program{Args: args, Env: r.Env, Quiet: true}.Run(ctx)

	return ending.Output, err == nil && ending.Status == 0, err
}

// call runs a program, and wants it to succeed.
func (r Runner) call(ctx context.Context, args ...string) error {
	ending, err := Program{Args: args, Env: r.Env}.Run(ctx)
	if err != nil {
		return err
	}

	return ending.Err(args[0], r.Secrets)
}
