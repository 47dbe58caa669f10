package redact

import (
	"bytes"
	"io"
	"slices"
)

// piece is how much of a long text is looked at in one step.
const piece = 64 << 10

// A Stream masks secrets in what is written to it, wherever the writes divide them. It holds back only an end
// that may be the start of a secret. Secrets that touch or overlap become one Mask.
type Stream struct {
	// out gets the masked text. Its errors are ignored.
	out io.Writer

	searches []progress
	// held has not been passed on yet. hidden has a 1 for each of its bytes that is part of a secret.
	held   []byte
	hidden []byte
	// inMask says that the last thing to be passed on was a Mask.
	inMask bool
}

// A progress is how far a Stream has looked for one secret.
type progress struct {
	secret []byte
	// from is the first place in held at which the secret may yet be found to start.
	from int
}

// Stream returns a Stream to out. The caller must call End or Break.
func (s Secrets) Stream(out io.Writer) *Stream {
	stream := &Stream{out: out}
	for _, secret := range s {
		stream.searches = append(stream.searches, progress{secret: []byte(secret)})
	}

	return stream
}

// Write never fails.
func (s *Stream) Write(p []byte) (int, error) {
	s.take(p)

	settled := len(s.held)
	for i := range s.searches {
		s.advance(&s.searches[i])
		settled = min(settled, s.searches[i].from)
	}
	s.release(settled)

	return len(p), nil
}

// End passes on what was held back.
func (s *Stream) End() { s.release(len(s.held)) }

// Break is End for a writer that was cut short, perhaps in the middle of a secret.
func (s *Stream) Break() {
	if len(s.held) >= minSecret {
		s.hide(0, len(s.held))
	}

	s.End()
}

func (s *Stream) writeString(text string) {
	for {
		size := min(len(text), piece)
		_, _ = s.Write([]byte(text[:size]))

		text = text[size:]
		if text == "" {
			return
		}
	}
}

func (s *Stream) take(p []byte) {
	s.held = append(s.held, p...)

	s.hidden = slices.Grow(s.hidden, len(p))[:len(s.held)]
	clear(s.hidden[len(s.held)-len(p):])
}

func (s *Stream) hide(start, end int) {
	for i := start; i < end; i++ {
		s.hidden[i] = 1
	}
}

// advance hides each whole secret, and stops at the first place where one may have begun.
func (s *Stream) advance(search *progress) {
	for {
		found := bytes.Index(s.held[search.from:], search.secret)
		if found < 0 {
			break
		}

		start := search.from + found
		search.from = start + len(search.secret)
		s.hide(start, search.from)
	}

	search.from = max(search.from, len(s.held)-len(search.secret)+1)
	for !bytes.HasPrefix(search.secret, s.held[search.from:]) {
		search.from++
	}
}

// release passes on the first size bytes that are held, in one write.
func (s *Stream) release(size int) {
	masked := s.held[:size]
	if bytes.IndexByte(s.hidden[:size], 1) >= 0 {
		masked = s.render(size)
	} else if size > 0 {
		s.inMask = false
	}
	if len(masked) > 0 {
		_, _ = s.out.Write(masked)
	}

	s.held = append(s.held[:0], s.held[size:]...)
	s.hidden = append(s.hidden[:0], s.hidden[size:]...)
	for i := range s.searches {
		s.searches[i].from = max(s.searches[i].from-size, 0)
	}
}

func (s *Stream) render(size int) []byte {
	masked := make([]byte, 0, size)
	for i, b := range s.held[:size] {
		isHidden := s.hidden[i] == 1

		switch {
		case !isHidden:
			masked = append(masked, b)
		case !s.inMask:
			masked = append(masked, Mask...)
		}
		s.inMask = isHidden
	}

	return masked
}
