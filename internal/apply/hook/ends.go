package hook

import (
	"io"
	"os"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/bulk"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// ends keeps the start and the end of what is written to it, in limit bytes.
type ends struct {
	limit int
	// Once kept is full, its second half is a ring, whose oldest byte is at the offset oldest.
	kept   []byte
	oldest int
	total  int64
}

func (e *ends) Write(p []byte) (int, error) {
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

func (e *ends) isCut() bool { return e.total > int64(e.limit) }

func (e *ends) String() string {
	var text strings.Builder
	for _, piece := range e.pieces() {
		text.Write(piece)
	}

	return text.String()
}

// forHeat is String, cut to no more than Heat would take.
func (e *ends) forHeat() string {
	shorter := &ends{limit: deployment.MaxResult}
	for _, piece := range e.pieces() {
		_, _ = shorter.Write(piece)
	}

	return shorter.String()
}

func (e *ends) pieces() [][]byte {
	if !e.isCut() {
		return [][]byte{e.kept}
	}

	head := e.kept[:e.limit/2]
	ring := e.kept[e.limit/2:]

	return [][]byte{head, []byte(deployment.Cut), ring[e.oldest:], ring[:e.oldest]}
}

// readEnds returns as much of a regular file as Heat would take, and whether there is one.
func readEnds(path string, open func(string) (*os.File, error)) (string, bool) {
	f, err := open(path)
	if err != nil {
		return "", false
	}
	defer f.Close()

	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return "", false
	}

	text := &ends{limit: deployment.MaxResult}
	_, err = io.Copy(text, f)

	return text.String(), err == nil
}
