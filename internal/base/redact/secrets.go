package redact

import (
	"encoding/json"
	"strings"
)

// maxPattern is the length of the pieces in which a longer secret is searched for. It bounds the work at each byte
// of a text, and what a Stream holds back.
const maxPattern = 256

// Secrets are texts to mask in what a program prints. Unlike Text, they leave all else as it is. The zero value
// masks nothing.
type Secrets struct{ patterns patternSet }

// IsMaskable reports whether a secret is long enough to be masked.
func IsMaskable(secret string) bool { return len(strings.TrimSpace(secret)) >= minSecret }

// NewSecrets returns values in the forms in which programs print them: whole and line by line, escaped for
// a URL or a shell's trace, and as each of quotings spells them. A quoting must leave printable ASCII as it is, but
// for quotes and backslashes.
func NewSecrets(values []string, quotings ...func(string) string) Secrets {
	var texts []string
	for _, value := range values {
		texts = append(texts, partsOf(value)...)
	}

	escaped := urlSpellings(texts)
	texts = append(withQuotings(texts, shellQuotings()), escaped...)
	texts = withQuotings(texts, quotings)
	// The second round is for a message that quotes a value, inside a report in JSON.
	texts = withQuotings(texts, quotings)

	var patterns []string
	for _, text := range texts {
		for rest := text; len(rest) > maxPattern; rest = rest[maxPattern:] {
			patterns = append(patterns, rest[:maxPattern])
		}
		patterns = append(patterns, text[max(len(text)-maxPattern, 0):])
	}

	return Secrets{patterns: newPatternSet(patterns)}
}

// partsOf returns the lines of value that can be masked, and value itself unless it is long and they cover it.
func partsOf(value string) []string {
	value = strings.TrimSpace(value)
	needsWhole := len(value) <= maxPattern

	var parts []string
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if IsMaskable(line) {
			parts = append(parts, line)
		} else if line != "" {
			needsWhole = true
		}
	}
	if needsWhole && IsMaskable(value) {
		parts = append(parts, value)
	}

	return parts
}

// MarshalJSON lets another process mask the same secrets.
func (s Secrets) MarshalJSON() ([]byte, error) {
	// A pattern may end inside a character, which a JSON string cannot hold.
	patterns := make([][]byte, len(s.patterns.sorted))
	for i, pattern := range s.patterns.sorted {
		patterns[i] = []byte(pattern)
	}

	return json.Marshal(patterns)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (s *Secrets) UnmarshalJSON(data []byte) error {
	var encoded [][]byte
	if err := json.Unmarshal(data, &encoded); err != nil {
		return err
	}

	patterns := make([]string, len(encoded))
	for i, pattern := range encoded {
		patterns[i] = string(pattern)
	}
	s.patterns = newPatternSet(patterns)

	return nil
}

// Mask returns text without the secrets.
func (s Secrets) Mask(text string) string { return s.mask(text, 0, (*Stream).End) }

// MaskCut is Mask for text that has lost its middle where it has ellipsis. It also masks what is left of a
// secret on either side of that.
func (s Secrets) MaskCut(text, ellipsis string) string {
	head, tail, isCut := strings.Cut(text, ellipsis)
	if !isCut {
		return s.Mask(text)
	}

	return s.mask(head, 0, (*Stream).Break) + ellipsis + s.mask(tail, s.remnantAt(tail), (*Stream).End)
}

// mask also hides the first bytes of text, as many as hidden says.
func (s Secrets) mask(text string, hidden int, finish func(*Stream)) string {
	const piece = 64 << 10

	if len(s.patterns.sorted) == 0 {
		return text
	}

	var masked strings.Builder
	masked.Grow(len(text))

	stream := s.Stream(&masked)
	stream.hidden = hidden
	for start := 0; start < len(text); start += piece {
		_, _ = stream.Write([]byte(text[start:min(start+piece, len(text))]))
	}
	finish(stream)

	return masked.String()
}

// remnantAt returns the length of the longest end of a secret that text starts with, or 0.
func (s Secrets) remnantAt(text string) int {
	longest := 0
	for _, pattern := range s.patterns.sorted {
		for size := len(pattern); size > longest && size >= minSecret; size-- {
			if strings.HasPrefix(text, pattern[len(pattern)-size:]) {
				longest = size
			}
		}
	}

	return longest
}
