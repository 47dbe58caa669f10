package cfninit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

const (
	// keptOutput is how much of the end of a program's output stays in memory, and keptAnswer of an answer.
	keptOutput = 256 << 10
	keptAnswer = 16 << 20
	// linger is how long output may go on after the program has ended.
	linger = 200 * time.Millisecond
	// maxExcerpt is about how much of a failed program's output is repeated.
	maxExcerpt = 1500
	// maxSecrets limits the secrets that output is searched for, since the search takes many times their size.
	maxSecrets = 4 << 20
)

// A Program is a child process to run.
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

// A ProgramResult is a finished program's exit status and output.
type ProgramResult struct {
	// Status is as a shell would give it.
	Status int
	// Output is the end of what it printed.
	Output string

	// command is the text that a shell was given, if any.
	command string
}

// Run returns an error if the program cannot start, or if ctx ends first.
func (p Program) Run(ctx context.Context) (ProgramResult, error) {
	if ctx.Err() != nil {
		return ProgramResult{}, context.Cause(ctx)
	}

	printed := &child.Tail{Limit: keptOutput}
	if p.Quiet {
		printed.Limit = keptAnswer
	}

	program := child.Program{
		Args:     p.Args,
		Env:      p.Env,
		Dir:      p.Dir,
		User:     p.User,
		Stdout:   child.Output{Raw: printed},
		Combined: !p.Quiet,
	}
	running, err := program.Start()
	if errors.Is(err, child.ErrNotInstalled) {
		return ProgramResult{}, err
	}
	if err != nil {
		return ProgramResult{}, fmt.Errorf("cannot start %.100q: %w", p.Args[0], err)
	}
	if p.Started != nil {
		p.Started(running.ID)
	}

	exit, err := running.Wait(ctx, linger)
	if err != nil {
		return ProgramResult{}, err
	}

	result := ProgramResult{Status: exit.Status, Output: string(printed.Bytes())}
	if flag := slices.Index(p.Args, "-c"); flag >= 0 && flag+1 < len(p.Args) {
		result.command = p.Args[flag+1]
	}

	return result, nil
}

// Err returns nil after a success. Otherwise it gives the status and the last lines of the output, with secrets
// masked, and names the program as who.
func (e ProgramResult) Err(who string, secrets []string) error {
	if e.Status == 0 {
		return nil
	}

	size := 0
	for _, secret := range secrets {
		size += len(secret)
	}
	if size > maxSecrets {
		return fmt.Errorf("%s failed with status %d; its output is not shown, "+
			"since the metadata has over %d MiB to mask", who, e.Status, maxSecrets>>20)
	}

	// The output is masked before any line is cut, since half a secret would not be recognised.
	masked := redact.NewSecrets(slices.Concat(secrets, quotedByShell(e.command))).Mask(e.Output)

	var words string
	lines := strings.FieldsFunc(masked, func(c rune) bool { return c == '\n' || c == '\r' })
	for i := len(lines) - 1; i >= 0 && len(words) < maxExcerpt; i-- {
		if line := strings.TrimSpace(lines[i]); line != "" {
			words = " | " + redact.Shorten(maskURLs(line), maxExcerpt) + words
		}
	}
	if words == "" {
		return fmt.Errorf("%s failed with status %d", who, e.Status)
	}

	return fmt.Errorf("%s failed with status %d: %s", who, e.Status, strings.TrimPrefix(words, " | "))
}

// quotedByShell returns the parts of a command that a shell may repeat when it cannot make sense of them: each line
// that is more than a program's name, and the pieces of a word, such as a password, that an operator has split.
func quotedByShell(command string) []string {
	isOperator := func(r rune) bool { return strings.ContainsRune("&;|()`", r) }

	var parts []string
	for line := range strings.Lines(command) {
		line = strings.TrimSpace(line)
		if strings.ContainsAny(line, " \t=") || strings.ContainsFunc(line, isOperator) {
			parts = append(parts, line)
		}

		for word := range strings.FieldsSeq(line) {
			if pieces := strings.FieldsFunc(word, isOperator); len(pieces) > 1 {
				parts = append(parts, pieces...)
			}
		}
	}

	return parts
}

func maskURLs(line string) string {
	words := strings.Split(redact.Text(line), " ")
	for i, word := range words {
		words[i] = shown(word)
	}

	return strings.Join(words, " ")
}

func (m Machine) has(program string) bool { return child.Find(program, m.Env) != "" }

// ask runs a program that changes nothing, and returns its answer and whether it exited 0.
func (m Machine) ask(ctx context.Context, args ...string) (answer string, yes bool, err error) {
	result, err := Program{Args: args, Env: m.Env, Quiet: true}.Run(ctx)

	return result.Output, err == nil && result.Status == 0, err
}

// call runs a program, and wants it to succeed.
func (m Machine) call(ctx context.Context, args ...string) error {
	result, err := Program{Args: args, Env: m.Env}.Run(ctx)
	if err != nil {
		return err
	}

	return result.Err(args[0], m.Secrets)
}
