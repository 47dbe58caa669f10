package hook

import (
	"io"
	"os"

	"github.com/oscollectconfig/os-collect-config/internal/base/bulk"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// HeadTail keeps the start and the end of what is written to it, in limit bytes.
type HeadTail struct {
	limit int
	// Once kept is full, its second half is a ring, whose oldest byte is at the offset oldest.
	kept   []byte
	oldest int
	total  int64
}

// NewHeadTail returns a HeadTail that keeps as much as Heat would take.
func NewHeadTail() *HeadTail { return &HeadTail{limit: deployment.MaxResult} }

// Write never fails.
func (h *HeadTail) Write(p []byte) (int, error) {
	h.total += int64(len(p))

	room := min(h.limit-len(h.kept), len(p))
	// Growing step by step would leave several times as much garbage.
	if size := len(h.kept) + room; size > cap(h.kept) && size > deployment.MaxResult {
		h.kept = append(bulk.Make(h.limit), h.kept...)
	}
	h.kept = append(h.kept, p[:room]...)

	for rest := p[room:]; len(rest) > 0; {
		ring := h.kept[h.limit/2:]
		copied := copy(ring[h.oldest:], rest)
		h.oldest = (h.oldest + copied) % len(ring)
		rest = rest[copied:]
	}

	return len(p), nil
}

func (h *HeadTail) isCut() bool { return h.total > int64(h.limit) }

// String returns what was written, with deployment.Cut for the middle if that is lost.
func (h *HeadTail) String() string {
	if !h.isCut() {
		return string(h.kept)
	}

	head := h.kept[:h.limit/2]
	ring := h.kept[h.limit/2:]

	return string(head) + deployment.Cut + string(ring[h.oldest:]) + string(ring[:h.oldest])
}

// readHeadTail returns as much of a regular file as Heat would take.
func readHeadTail(file *os.File) (string, error) {
	if err := checkRegular(file); err != nil {
		return "", err
	}

	text := NewHeadTail()
	_, err := io.Copy(text, file)

	return text.String(), err
}
