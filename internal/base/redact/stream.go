package redact

import "io"

// A Stream masks secrets in what is written to it, wherever the writes divide them. It holds back only an end
// that may be the start of a secret. Secrets that touch or overlap become one Mask.
type Stream struct {
	// out gets the masked text. Its errors are ignored.
	out      io.Writer
	patterns patternSet

	// held has not been passed on yet. So many of its first bytes as hidden says are part of a secret.
	held   []byte
	hidden int
	// masked is the buffer of one write to out. inMask says that the last thing put there was a Mask.
	masked []byte
	inMask bool
}

// Stream returns a Stream to out. The caller must call End or Break.
func (s Secrets) Stream(out io.Writer) *Stream { return &Stream{out: out, patterns: s.patterns} }

// Write never fails.
func (s *Stream) Write(p []byte) (int, error) {
	if len(s.patterns.sorted) == 0 {
		_, _ = s.out.Write(p)

		return len(p), nil
	}

	s.held = append(s.held, p...)
	s.release(true)

	return len(p), nil
}

// End passes on what was held back.
func (s *Stream) End() { s.release(false) }

// Break is End for a writer that was cut short, perhaps in the middle of a secret.
func (s *Stream) Break() {
	if len(s.held) >= minSecret {
		s.hidden = len(s.held)
	}

	s.End()
}

// release passes on, in one write, the bytes that are held. If more may follow, it keeps a possible secret's start.
func (s *Stream) release(moreMayFollow bool) {
	s.masked = s.masked[:0]

	done := 0
	for at := s.patterns.skip(s.held, 0); at < len(s.held); at = s.patterns.skip(s.held, at+1) {
		if moreMayFollow && s.patterns.continues(s.held[at:]) {
			s.flush(done, at)

			return
		}

		if length := s.patterns.longestAt(s.held[at:]); length > 0 {
			s.render(done, at)
			done = at
			s.hidden = max(s.hidden, at+length)
		}
	}

	s.flush(done, len(s.held))
}

// render adds held[start:end] to masked, with a Mask for the part that is hidden.
func (s *Stream) render(start, end int) {
	visible := min(max(s.hidden, start), end)
	if visible > start && !s.inMask {
		s.masked = append(s.masked, Mask...)
		s.inMask = true
	}
	if visible < end {
		s.masked = append(s.masked, s.held[visible:end]...)
		s.inMask = false
	}
}

// flush renders held[start:end], writes all that has been rendered, and keeps only what follows end.
func (s *Stream) flush(start, end int) {
	s.render(start, end)
	if len(s.masked) > 0 {
		_, _ = s.out.Write(s.masked)
	}

	s.held = append(s.held[:0], s.held[end:]...)
	s.hidden = max(s.hidden-end, 0)
}
