package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/apply/notify"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
)

const (
	// linger is how long output may go on after the child has ended, as through `exec > >(tee ...)`.
	linger = 500 * time.Millisecond
	// shutdownGrace lets our own SIGTERM catch up with the child's when the machine is going down.
	shutdownGrace = time.Second
)

// A child is a script or a hook.
type child struct {
	argv, env []string
	stdin     *os.File
	files     files
	// keep is how much of its standard output stays in memory.
	keep    int
	started func(pid int)
}

// An ending is how a child ended.
type ending struct {
	code           int
	signal         syscall.Signal
	stdout, stderr *ends
}

func (e *ending) note(who string) string {
	if e.signal == 0 {
		return ""
	}
	return fmt.Sprintf("os-collect-config deploy: %s was ended by signal %s\n", who, unix.SignalName(e.signal))
}

// run returns an error if the child cannot start, or if ctx ends first. The child is then left to
// itself, and the next deploy finds the run cut short.
func (c child) run(ctx context.Context) (*ending, error) {
	stdout, err := newCapture(c.files.log("stdout"), c.keep)
	if err != nil {
		return nil, err
	}
	defer stdout.finish()
	stderr, err := newCapture(c.files.log("stderr"), notify.MaxResult)
	if err != nil {
		return nil, err
	}
	defer stderr.finish()

	// No stream is left nil, which would need a /dev/null that a minimal root may lack.
	cmd := &exec.Cmd{Path: c.argv[0], Args: c.argv, Env: c.env, Stdin: strings.NewReader(""), Stdout: stdout.pipeIn, Stderr: stderr.pipeIn}
	if c.stdin != nil {
		cmd.Stdin = c.stdin
	}
	if err := cmd.Start(); err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	c.started(cmd.Process.Pid)
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-ended:
		if cmd.ProcessState == nil {
			return nil, err
		}
	}
	e := &ending{code: cmd.ProcessState.ExitCode(), stdout: stdout.text, stderr: stderr.text}
	if status, _ := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		e.code, e.signal = 128+int(status.Signal()), status.Signal()
	}
	// A script that reboots the machine must not be reported as having failed.
	if sig := syscall.Signal(e.code - 128); (sig == syscall.SIGTERM || sig == syscall.SIGHUP) && !retry.Sleep(ctx, shutdownGrace) {
		return nil, context.Cause(ctx)
	}
	return e, nil
}

// A capture copies one stream to a log file, and keeps its ends. The child writes to a pipe and not
// to the file, which `echo > /dev/stderr` would truncate.
type capture struct {
	pipeIn, pipeOut, log *os.File
	text                 *ends
	copied               chan error
}

func newCapture(path string, keep int) (c *capture, err error) {
	c = &capture{text: &ends{limit: keep}, copied: make(chan error, 1)}
	if c.log, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_APPEND, fileMode); err != nil {
		return nil, err
	}
	if c.pipeOut, c.pipeIn, err = os.Pipe(); err != nil {
		c.log.Close()
		return nil, err
	}
	go func() {
		_, err := io.Copy(c, c.pipeOut)
		c.copied <- err
	}()
	return c, nil
}

// Write never fails: a full disk must not block the child or lose its result.
func (c *capture) Write(p []byte) (int, error) {
	_, _ = c.log.Write(p)
	return c.text.Write(p)
}

// finish takes what the child wrote, without waiting for a daemon that it left holding the pipe.
func (c *capture) finish() {
	defer c.log.Close()
	defer c.pipeOut.Close()
	c.pipeIn.Close()
	_ = c.pipeOut.SetReadDeadline(time.Now().Add(linger))
	if err := <-c.copied; err == nil {
		return
	}
	// On a busy machine the deadline may pass with the child's last words still in the pipe.
	_ = c.pipeOut.SetReadDeadline(time.Time{})
	unread, _ := unix.IoctlGetInt(int(c.pipeOut.Fd()), unix.TIOCINQ)
	_, _ = io.CopyN(c, c.pipeOut, int64(unread))
	// With no reader, the daemon's next write would kill it. This one ends when the daemon does.
	reader := exec.Command("/bin/sh", "-c", `[ "$(command -v cat)" ] && exec cat; while read -r line; do printf '%s\n' "$line"; done`)
	reader.Stdin, reader.Stdout, reader.Stderr = c.pipeOut, c.log, c.log
	reader.Dir, reader.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	if reader.Start() == nil {
		_ = reader.Process.Release()
	}
}

// ends keeps the start and the end of what is written to it, in about limit bytes.
type ends struct {
	limit      int
	head, tail []byte
	total      int64
}

func (e *ends) Write(p []byte) (int, error) {
	half := e.limit / 2
	room := min(half-len(e.head), len(p))
	e.head, e.tail, e.total = append(e.head, p[:room]...), append(e.tail, p[room:]...), e.total+int64(len(p))
	if len(e.tail) > 2*half {
		e.tail = append(e.tail[:0], e.tail[len(e.tail)-half:]...)
	}
	return len(p), nil
}

func (e *ends) isCut() bool { return e.total > int64(e.limit) }

func (e *ends) String() string {
	if e.isCut() {
		return string(e.head) + notify.Cut + string(e.tail[len(e.tail)-e.limit/2:])
	}
	return string(e.head) + string(e.tail)
}
