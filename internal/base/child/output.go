package child

import (
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// An Output is a pipe that a child writes to, and that a daemon which it leaves behind may go on holding.
type Output struct {
	// Pipe is the end to give the child.
	Pipe *os.File

	readEnd *os.File
	to      io.Writer
	copied  chan error
}

// NewOutput returns an Output that is copied to a writer which never fails. The caller must call Finish.
func NewOutput(to io.Writer) (*Output, error) {
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}

	o := &Output{Pipe: writeEnd, readEnd: readEnd, to: to, copied: make(chan error, 1)}
	go func() {
		_, err := io.Copy(to, readEnd)
		o.copied <- err
	}()

	return o, nil
}

// Finish takes what the child wrote, and what follows within linger. If a daemon still holds the pipe then, it
// calls leaveReader, which must give the pipe to a process that ends when the daemon does. With no reader, the
// daemon's next write would kill it.
func (o *Output) Finish(linger time.Duration, leaveReader func(pipe *os.File)) {
	defer o.readEnd.Close()

	o.Pipe.Close()
	_ = o.readEnd.SetReadDeadline(time.Now().Add(linger))
	if err := <-o.copied; err == nil {
		return
	}

	// On a busy machine the deadline may pass with the child's last words still in the pipe.
	_ = o.readEnd.SetReadDeadline(time.Time{})
	unread, _ := unix.IoctlGetInt(int(o.readEnd.Fd()), unix.TIOCINQ)
	_, _ = io.CopyN(o.to, o.readEnd, int64(unread))

	leaveReader(o.readEnd)
}
