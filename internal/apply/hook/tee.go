package hook

import (
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A Tee passes one stream of a child on to one of ours, and keeps as much of it as Heat would take.
// A daemon that the child leaves behind may go on writing to it.
type Tee struct{ capture *capture }

// NewTee returns a Tee to out. The caller must call Finish.
func NewTee(out io.Writer) (Tee, error) {
	c, err := newCapture(stream{out: out}, deployment.MaxResult, nil)

	return Tee{capture: c}, err
}

// Pipe returns the file to give the child.
func (t Tee) Pipe() *os.File { return t.capture.output.Pipe }

// Finish returns what was kept. It is called once the child has ended.
func (t Tee) Finish() string {
	t.capture.finish()

	return t.capture.text.String()
}

// A stream is a sink with no limit.
type stream struct{ out io.Writer }

func (s stream) Write(data []byte) (int, error) { return s.out.Write(data) }

func (s stream) leave() (*os.File, uint64) {
	file, _ := s.out.(*os.File)

	return file, unix.RLIM_INFINITY
}
