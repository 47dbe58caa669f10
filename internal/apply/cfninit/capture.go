package cfninit

import (
	"bytes"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
)

const (
	// keptOutput is how much of the end of a program's output stays in memory.
	keptOutput = 256 << 10
	// linger is how long output may go on after the program has ended.
	linger = 200 * time.Millisecond
)

// A capture keeps the end of what a program writes to a pipe.
type capture struct {
	output *child.Output
	tail   []byte
}

func newCapture() (*capture, error) {
	c := &capture{}

	var err error
	c.output, err = child.NewOutput(c)

	return c, err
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
	c.output.Finish(linger, discard)

	return string(c.tail)
}

// discard starts the process that drops a daemon's later output.
func discard(pipe *os.File) {
	cmd := exec.Command("/bin/sh", "-c", "exec cat")
	cmd.Stdin = pipe
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}

	if err := cmd.Start(); err == nil {
		_ = cmd.Process.Release()
	}
}
