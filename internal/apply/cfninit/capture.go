package cfninit

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// keptOutput is how much of the end of a program's output stays in memory.
	keptOutput = 256 << 10
	// linger is how long output may go on after the program has ended.
	linger = 200 * time.Millisecond
)

// A capture keeps the end of what a program writes to a pipe.
type capture struct {
	pipeIn  *os.File
	pipeOut *os.File
	tail    []byte
	copied  chan error
}

func newCapture() (*capture, error) {
	pipeOut, pipeIn, err := os.Pipe()
	if err != nil {
		return nil, err
	}

	c := &capture{pipeIn: pipeIn, pipeOut: pipeOut, copied: make(chan error, 1)}
	go func() {
		_, err := io.Copy(c, pipeOut)
		c.copied <- err
	}()

	return c, nil
}

func (c *capture) Write(p []byte) (int, error) {
	c.tail = append(c.tail, p...)

	// The cut is at the end of a line, so that no part of a secret is left that would not be recognised.
	if len(c.tail) > 2*keptOutput {
		_, kept, _ := bytes.Cut(c.tail[len(c.tail)-keptOutput:], []byte("\n"))
		c.tail = append(c.tail[:0], kept...)
	}

	return len(p), nil
}

// finish returns the output, without waiting for a daemon that the program left holding the pipe.
func (c *capture) finish() string {
	defer c.pipeOut.Close()

	c.pipeIn.Close()
	_ = c.pipeOut.SetReadDeadline(time.Now().Add(linger))
	if err := <-c.copied; err == nil {
		return string(c.tail)
	}

	// On a busy machine the deadline may pass with the program's last words still in the pipe.
	_ = c.pipeOut.SetReadDeadline(time.Time{})
	unread, _ := unix.IoctlGetInt(int(c.pipeOut.Fd()), unix.TIOCINQ)
	_, _ = io.CopyN(c, c.pipeOut, int64(unread))

	c.leaveReader()

	return string(c.tail)
}

// leaveReader hands the pipe to a process that ends when the daemon does. With no reader, the daemon's next
// write would kill it.
func (c *capture) leaveReader() {
	cmd := exec.Command("/bin/sh", "-c", "exec cat")
	cmd.Stdin = c.pipeOut
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}

	if err := cmd.Start(); err == nil {
		_ = cmd.Process.Release()
	}
}
