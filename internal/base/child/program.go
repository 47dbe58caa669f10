// Package child runs every program that the agent starts. A Program honours a script's #! line, masks secrets in
// what is printed, and keeps the exported CA bundle current. A Command is the agent's own command.
package child

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/cabundle"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
)

const (
	// Grace is how long a program has to end after SIGINT or SIGTERM.
	Grace = 5 * time.Second
	// shutdownGrace lets our own SIGTERM catch up with the child's when the machine is going down.
	shutdownGrace = time.Second
)

// ErrNotInstalled is in the chain of the error of a program that is not on PATH.
var ErrNotInstalled = errors.New("is not installed")

// A Program is one to run.
type Program struct {
	// Args starts with its path, or with a name that is looked for on Env's PATH.
	Args []string
	Env  process.Env
	// Dir is its working folder, or "" for ours.
	Dir string
	// User, if not nil, is whom it runs as.
	User *syscall.Credential
	// OwnGroup takes it out of our process group, which Ctrl-C and command_timeout end as a whole.
	OwnGroup bool

	// Shell runs a script that has no #! line. Without one, Start fails with ENOEXEC.
	Shell string
	// IgnoreNoexec is for a script that we wrote. Its interpreter then runs it on a noexec file system.
	IgnoreNoexec bool

	// Stdin may be nil, for no input.
	Stdin          io.Reader
	Stdout, Stderr Output
	// Combined sends its standard error to Stdout.
	Combined bool
	// Secrets are masked in both outputs.
	Secrets redact.Secrets
	// Files become its descriptors from 3 on.
	Files []*os.File
	// Started, if not nil, is told its ID. No other process can have the same number until Started returns.
	Started func(process.ID)
}

// A Process is a Program that has started.
type Process struct {
	ID process.ID

	cmd          *exec.Cmd
	pipes        []*pipe
	exited       chan struct{}
	stopWatching func()
}

// Start starts the program. If the kernel refuses, the error is its syscall.Errno. The caller must call Finish.
func (p Program) Start() (*Process, error) {
	path := p.Args[0]
	if !strings.Contains(path, "/") {
		path = Find(path, p.Env)
	}
	if path == "" {
		return nil, fmt.Errorf("%.100q %w", p.Args[0], ErrNotInstalled)
	}

	running := &Process{exited: make(chan struct{}), stopWatching: cabundle.KeepCurrent(p.Env)}
	if err := running.start(p, path); err != nil {
		running.Finish(0)

		return nil, err
	}
	running.ID = process.Of(running.cmd.Process.Pid)
	if p.Started != nil {
		p.Started(running.ID)
	}

	go func() {
		_ = running.cmd.Wait() // ProcessState has the outcome
		close(running.exited)
	}()

	return running, nil
}

func (r *Process) start(p Program, path string) error {
	stdout, err := r.connect(p, p.Stdout)
	if err != nil {
		return err
	}

	stderr := stdout
	if !p.Combined {
		stderr, err = r.connect(p, p.Stderr)
	}
	if err != nil {
		return err
	}

	start := func(path string, args []string, files ...*os.File) error {
		r.cmd = p.command(path, args, files)
		r.cmd.Stdout = stdout
		r.cmd.Stderr = stderr
		err := r.cmd.Start()

		return cmp.Or(errors.Unwrap(err), err)
	}

	return p.startFile(path, start)
}

func (p Program) command(path string, args []string, files []*os.File) *exec.Cmd {
	cmd := &exec.Cmd{
		Path:        path,
		Args:        args,
		Env:         append([]string{}, p.Env...), // nil would stand for our own
		Dir:         p.Dir,
		Stdin:       p.Stdin,
		ExtraFiles:  slices.Concat(p.Files, files),
		SysProcAttr: &syscall.SysProcAttr{Setpgid: p.OwnGroup, Credential: p.User},
		// A daemon that is left behind may hold a stream open for ever.
		WaitDelay: time.Second,
	}
	if p.Stdin == nil {
		cmd.Stdin = strings.NewReader("") // nil would need a /dev/null, which a minimal root may lack
	}

	return cmd
}

// A starter executes the file at path, with further descriptors.
type starter func(path string, args []string, files ...*os.File) error

// startFile leaves the file at path to the kernel, unless it is a script that the kernel would misread or refuses.
func (p Program) startFile(path string, start starter) error {
	file := path
	if p.Dir != "" && !strings.HasPrefix(path, "/") {
		file = p.Dir + "/" + path
	}
	header, isText := readHeader(file)

	var err error = syscall.ENOEXEC
	if Normalize(header) == header || unix.Access(file, unix.X_OK) != nil {
		err = start(path, p.Args)
	}

	isRefused := errors.Is(err, syscall.ENOEXEC) || errors.Is(err, syscall.ETXTBSY) ||
		errors.Is(err, syscall.EACCES) && p.IgnoreNoexec
	interpreter := Interpreter(header)
	if interpreter == nil && p.Shell != "" {
		interpreter = []string{p.Shell}
	}
	if !isRefused || !isText || interpreter == nil {
		return err
	}

	// Python, Perl and Ruby read a byte-order mark and CRLF themselves.
	if IsShell(interpreter) {
		return p.startShellScript(withoutEndOfFlags(interpreter), path, file, start)
	}

	return start(interpreter[0], slices.Concat(interpreter, []string{path}, p.Args[1:]))
}

// startShellScript gives the shell a copy of the script, if the file has a byte-order mark or CRLF.
func (p Program) startShellScript(shell []string, path, file string, start starter) error {
	normalized, text, err := NormalizedCopy(file)
	if err != nil {
		return err
	}
	if normalized == nil {
		return start(shell[0], slices.Concat(shell, []string{path}, p.Args[1:]))
	}
	defer normalized.Close()

	// Sourcing keeps the script's own path in $0. But a script that compares $0 with BASH_SOURCE would do nothing.
	copyPath := FilePath(len(p.Files))
	script := []string{"-c", ". " + copyPath, path}
	if strings.Contains(text, "BASH_SOURCE") {
		script = []string{copyPath}
	}

	return start(shell[0], slices.Concat(shell, script, p.Args[1:]), normalized)
}

// FilePath returns the path by which a program opens the one of its Files that has the given index.
func FilePath(index int) string { return "/proc/self/fd/" + strconv.Itoa(3+index) }

// Exited is closed once the process has ended.
func (r *Process) Exited() <-chan struct{} { return r.exited }

// Exit returns how the process ended, and waits for that.
func (r *Process) Exit() Exit {
	<-r.exited
	if r.cmd.ProcessState == nil {
		return Exit{Status: 1} // another waiter has taken the status
	}

	if status, _ := r.cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return Exit{Status: 128 + int(status.Signal()), Signal: status.Signal()}
	}

	return Exit{Status: r.cmd.ProcessState.ExitCode()}
}

// Signal signals the process, with its group if it has its own.
func (r *Process) Signal(signal syscall.Signal) {
	// Both fail only if nothing is left to signal.
	if r.cmd.SysProcAttr.Setpgid {
		_ = syscall.Kill(-r.ID.PID, signal)
	} else {
		_ = r.cmd.Process.Signal(signal)
	}
}

// stop signals the process, and reports whether it has ended within the Grace.
func (r *Process) stop(signal syscall.Signal) bool {
	r.Signal(signal)

	select {
	case <-r.exited:
		return true
	case <-time.After(Grace):
		return false
	}
}

// Terminate ends the process and its descendants, as process.Tree.Terminate does.
func (r *Process) Terminate(ctx context.Context, grace time.Duration) error {
	tree := process.Tree{Root: r.ID}
	for _, pipe := range r.pipes {
		tree.Pipes = append(tree.Pipes, pipe.writeEnd)
	}

	return tree.Terminate(ctx, grace)
}

// Finish takes what the process has printed, and what follows within linger, as through `exec > >(tee ...)`. It
// reports whether that was all. If not, the process or a daemon that it left holds an output, and may go on writing.
func (r *Process) Finish(linger time.Duration) (isAll bool) {
	r.stopWatching()

	deadline := time.Now().Add(linger)
	for _, pipe := range r.pipes {
		pipe.closeAt(deadline)
	}

	isAll = true
	for _, pipe := range r.pipes {
		isAll = pipe.finish() && isAll
	}

	return isAll
}

// An Exit is how a process ended.
type Exit struct {
	// Status is as a shell would give it.
	Status int
	// Signal is the one that ended the process, or 0.
	Signal syscall.Signal
	// LeftOutputOpen is set by Wait if a daemon still held an output.
	LeftOutputOpen bool
}

// String returns a phrase that follows the name of a program that has failed.
func (e Exit) String() string {
	if e.Signal != 0 {
		return "was ended by " + unix.SignalName(e.Signal)
	}

	return fmt.Sprintf("failed with exit status %d", e.Status)
}

// IsShutdown reports whether the status is that of one of signals, and ctx ends too. Such a child has not
// failed. It goes by the status, since a shell may have turned the signal into one.
func (e Exit) IsShutdown(ctx context.Context, signals ...syscall.Signal) bool {
	return slices.Contains(signals, syscall.Signal(e.Status-128)) && !retry.Sleep(ctx, shutdownGrace)
}

// Wait waits for the process, and calls Finish. If ctx ends first, it ends the process and returns the cause.
func (r *Process) Wait(ctx context.Context, linger time.Duration) (Exit, error) {
	select {
	case <-r.exited:
	case <-ctx.Done():
	}

	if ctx.Err() != nil {
		// Its descendants are left to it, since a package manager must not lose the installer that it runs.
		if !r.stop(syscall.SIGTERM) {
			r.stop(syscall.SIGKILL)
		}
		r.Finish(0)

		return Exit{}, context.Cause(ctx)
	}

	exit := r.Exit()
	exit.LeftOutputOpen = !r.Finish(linger)

	return exit, nil
}

// Run is Start and then Wait.
func (p Program) Run(ctx context.Context, linger time.Duration) (Exit, error) {
	if ctx.Err() != nil {
		return Exit{}, context.Cause(ctx)
	}

	running, err := p.Start()
	if err != nil {
		return Exit{}, err
	}

	return running.Wait(ctx, linger)
}

// Output runs a program that answers a question, and returns its standard output.
func (p Program) Output(ctx context.Context) (string, Exit, error) {
	const linger = time.Second

	var answer strings.Builder
	p.Stdout = Output{Raw: &answer}
	exit, err := p.Run(ctx, linger)

	return answer.String(), exit, err
}
