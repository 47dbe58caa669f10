package child

import (
	"bytes"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// An Output says where one stream of a program goes. The zero value drops the stream.
type Output struct {
	// Masked gets the stream without the program's Secrets. Its errors are ignored, so that a full disk neither
	// blocks the program nor loses its result.
	Masked io.Writer
	// Raw gets the stream as it was printed, for data that is parsed or stored. Its error closes the stream.
	Raw io.Writer
	// Later, if not nil, returns the file that gets a daemon's masked output after Finish, and how many bytes it takes.
	Later func() (file *os.File, room int64)
	// Direct, if not nil, is given to the program in place of all these, so that it need not end when we do.
	Direct io.Writer
}

// A Tail keeps the last lines that are written to it, in about Limit bytes.
type Tail struct {
	Limit int
	kept  []byte
}

// Write never fails.
func (t *Tail) Write(data []byte) (int, error) {
	t.kept = append(t.kept, data...)
	if len(t.kept) > 2*t.Limit {
		t.kept = append(t.kept[:0], t.Bytes()...)
	}

	return len(data), nil
}

// Bytes returns what is kept. A cut is at the end of a line, so that it leaves no part of a secret.
func (t *Tail) Bytes() []byte {
	if len(t.kept) <= t.Limit {
		return t.kept
	}

	_, lines, _ := bytes.Cut(t.kept[len(t.kept)-t.Limit:], []byte("\n"))

	return lines
}

// A pipe carries one stream to its Output. A program cannot be given a log's own file, which
// `echo > /dev/stderr` would truncate.
type pipe struct {
	output   Output
	secrets  redact.Secrets
	masked   *redact.Stream
	readEnd  *os.File
	writeEnd *os.File
	copied   chan error
}

// connect returns what the program is to write output to.
func (r *Process) connect(p Program, output Output) (io.Writer, error) {
	if output.Direct != nil {
		return output.Direct, nil
	}

	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}

	added := &pipe{
		output:   output,
		secrets:  p.Secrets,
		masked:   p.Secrets.Stream(output.Masked),
		readEnd:  readEnd,
		writeEnd: writeEnd,
		copied:   make(chan error, 1),
	}
	r.pipes = append(r.pipes, added)
	go added.copy()

	// Only the pipe's owner can open /dev/stderr.
	if p.User != nil {
		err = writeEnd.Chown(int(p.User.Uid), int(p.User.Gid))
	}

	return writeEnd, err
}

func (p *pipe) Write(data []byte) (int, error) {
	if p.output.Masked != nil {
		_, _ = p.masked.Write(data)
	}
	if p.output.Raw != nil {
		return p.output.Raw.Write(data)
	}

	return len(data), nil
}

func (p *pipe) copy() {
	// Most programs print little, and need no buffer of io.Copy's size.
	const shortOutput = 1024

	copied, err := io.Copy(p, io.LimitReader(p.readEnd, shortOutput))
	if err == nil && copied == shortOutput {
		_, err = io.Copy(p, p.readEnd)
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		p.readEnd.Close()
	}

	p.copied <- err
}

// closeAt makes the copying end once the last writer has gone, or at deadline.
func (p *pipe) closeAt(deadline time.Time) {
	p.writeEnd.Close()
	_ = p.readEnd.SetReadDeadline(deadline) // it fails if the copying has ended
}

// finish waits for the copying to end, and reports whether the last writer has gone. If not, it leaves a relay.
func (p *pipe) finish() (isAll bool) {
	defer p.readEnd.Close()

	if err := <-p.copied; !errors.Is(err, os.ErrDeadlineExceeded) || p.drain() {
		p.masked.End()

		return true
	}

	p.masked.Break()
	p.startRelay()

	return false
}

// drain takes what is in the pipe at the deadline, and reports whether that was all.
func (p *pipe) drain() (isAll bool) {
	_ = p.readEnd.SetReadDeadline(time.Time{})
	fd := int(p.readEnd.Fd())

	// This check comes first, since a writer may write once more and exit at any time.
	state := []unix.PollFd{{Fd: int32(fd)}}
	_, _ = unix.Poll(state, 0)

	unread, _ := unix.IoctlGetInt(fd, unix.TIOCINQ)
	_, _ = io.CopyN(p, p.readEnd, int64(unread))

	return state[0].Revents&unix.POLLHUP != 0
}
