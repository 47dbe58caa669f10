package hook

import (
	"io"
	"os"

	"github.com/oscollectconfig/os-collect-config/internal/base/bulk"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// Ends keeps the start and the end of what is written to it, in limit bytes.
type Ends struct {
	limit int
	// Once kept is full, its second half is a ring, whose oldest byte is at the offset oldest.
	kept   []byte
	oldest int
	total  int64
}

// NewEnds returns Ends that keep as much as Heat would take.
func NewEnds() *Ends { return &Ends{limit: deployment.MaxResult} }

// Write never fails.
func (e *Ends) Write(p []byte) (int, error) {
	e.total += int64(len(p))

	room := min(e.limit-len(e.kept), len(p))
	// Growing step by step would leave several times as much garbage.
	if size := len(e.kept) + room; size > cap(e.kept) && size > deployment.MaxResult {
		e.kept = append(bulk.Make(e.limit), e.kept...)
	}
	e.kept = append(e.kept, p[:room]...)

	for rest := p[room:]; len(rest) > 0; {
		ring := e.kept[e.limit/2:]
		copied := copy(ring[e.oldest:], rest)
		e.oldest = (e.oldest + copied) % len(ring)
		rest = rest[copied:]
	}

	return len(p), nil
}

func (e *Ends) isCut() bool { return e.total > int64(e.limit) }

// String returns what was written, with deployment.Cut for the middle if that is lost.
func (e *Ends) String() string {
	if !e.isCut() {
		return string(e.kept)
	}

	head := e.kept[:e.limit/2]
	ring := e.kept[e.limit/2:]

	return string(head) + deployment.Cut + string(ring[e.oldest:]) + string(ring[:e.oldest])
}

// readEnds returns as much of a regular file as Heat would take.
func readEnds(file *os.File) (string, error) {
	if err := checkRegular(file); err != nil {
		return "", err
	}

	text := NewEnds()
	_, err := io.Copy(text, file)

	return text.String(), err
}
