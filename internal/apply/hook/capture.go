package hook

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// linger is how long output may go on after the child has ended, as through `exec > >(tee ...)`.
const linger = 500 * time.Millisecond

// A capture copies one stream to a log, and keeps its ends. The child writes to a pipe and not to the
// file, which `echo > /dev/stderr` would truncate.
type capture struct {
	output *child.Output
	log    sink
	// masked leads to the log. text is as it was printed, since it may be an answer that has yet to be parsed.
	masked *redact.Stream
	text   *ends
	// dropsLater says that what a daemon prints once the child has ended is not logged.
	dropsLater bool
}

// A sink is where a capture copies to.
type sink interface {
	// Write drops what cannot be written.
	io.Writer
	// leave returns the file for another process to go on writing, or nil, and the size that it may reach.
	leave() (file *os.File, limit uint64)
}

func (f *logFile) leave() (*os.File, uint64) { return f.file, uint64(f.handOver()) }

func newCapture(log sink, keep int, secrets redact.Secrets) (*capture, error) {
	c := &capture{log: log, masked: secrets.Stream(log), text: &ends{limit: keep}}

	var err error
	c.output, err = child.NewOutput(c)

	return c, err
}

// Write never fails: a full disk must not block the child or lose its result.
func (c *capture) Write(p []byte) (int, error) {
	_, _ = c.masked.Write(p)

	return c.text.Write(p)
}

// finish takes what the child wrote, without waiting for a daemon that it left holding the pipe.
func (c *capture) finish() {
	c.output.Finish(linger, c.leaveReader)
	c.masked.End()
}

// reader copies a pipe to a log until a write fails, and then empties it until it is closed. A
// minimal root may have no cat, and no /dev/null.
const reader = `trap '' XFSZ
if [ "$(command -v cat)" ]; then cat || { [ -c /dev/null ] && exec cat >/dev/null; }; fi
while read -r line; do printf '%s\n' "$line"; done`

// leaveReader starts the process that copies a daemon's later output to the log.
func (c *capture) leaveReader(pipe *os.File) {
	gate, release, err := os.Pipe()
	if err != nil {
		return
	}
	defer gate.Close()
	// The reader starts once this is closed, by when it has its limit.
	defer release.Close()

	c.masked.Break()
	file, limit := c.log.leave()
	if file == nil {
		return
	}
	if c.dropsLater {
		limit = 0
	}

	cmd := exec.Command("/bin/sh", "-c", "read -r _ <&3; "+reader)
	cmd.Stdin = pipe
	cmd.Stdout = file
	cmd.Stderr = file
	cmd.ExtraFiles = []*os.File{gate}
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return
	}

	_ = unix.Prlimit(cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: limit}, nil)
	_ = cmd.Process.Release()
}
