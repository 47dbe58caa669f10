package guest

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A Process is the program, running.
type Process struct {
	t              testing.TB
	Cmd            *exec.Cmd
	stdout, stderr *os.File
	// IsQuiet keeps its log out of a failed test's output, where many logs would bury the failure.
	IsQuiet bool
}

// A Result is how a run ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Launch is Start for any command. Its output goes to files, as it would under systemd, so that its
// children can outlive it.
func Launch(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	dir := t.TempDir()

	stdout, err := os.Create(dir + "/stdout")
	testkit.Check(t, err)
	defer stdout.Close()

	stderr, err := os.Create(dir + "/stderr")
	testkit.Check(t, err)
	defer stderr.Close()

	cmd.Stdout = stdout
	cmd.Stderr = stderr
	testkit.Check(t, cmd.Start())

	p := &Process{t: t, Cmd: cmd, stdout: stdout, stderr: stderr}
	t.Cleanup(p.cleanUp)

	return p
}

func (p *Process) cleanUp() {
	if p.Cmd.ProcessState == nil {
		p.Stop(syscall.SIGKILL)
	}

	log := p.Log()
	switch {
	case strings.Contains(log, "DATA RACE"):
		p.t.Errorf("%s", log)
	case p.t.Failed() && log != "" && !p.IsQuiet:
		tail := log[max(len(log)-6000, 0):]
		p.t.Logf("%v said:\n%s", p.Cmd.Args[1:], tail)
	}
}

// PID returns the process's number.
func (p *Process) PID() int { return p.Cmd.Process.Pid }

// Log returns the standard error so far.
func (p *Process) Log() string { return testkit.Read(p.t, p.stderr.Name()) }

// Await waits until the log holds text.
func (p *Process) Await(text string) {
	p.t.Helper()
	testkit.Eventually(p.t, fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(p.Log(), text) })
}

// Signal sends a signal.
func (p *Process) Signal(sig syscall.Signal) { _ = p.Cmd.Process.Signal(sig) }

// Stop sends a signal and waits for the end.
func (p *Process) Stop(sig syscall.Signal) Result {
	p.Signal(sig)

	return p.Wait()
}

// Wait waits for the end.
func (p *Process) Wait() Result {
	_ = p.Cmd.Wait() // the exit code says how it went

	return Result{
		Stdout: testkit.Read(p.t, p.stdout.Name()),
		Stderr: p.Log(),
		Code:   p.Cmd.ProcessState.ExitCode(),
	}
}
