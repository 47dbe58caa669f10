package jsondoc

import (
	"math"
	"strconv"
)

// Indented returns v as the Python agent writes it to the cache: one space a level, and no final
// newline.
func (v Value) Indented() []byte {
	return v.format(true)
}

// Line returns v as Python's json.dumps writes it by default: one line, with a space after each
// comma and colon.
func (v Value) Line() string {
	return string(v.format(false))
}

func (v Value) format(indent bool) []byte {
	text := v.Compact()
	out := make([]byte, 0, len(text)+len(text)/4)

	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; c {
		case '"':
			end := endOfString(text, i)
			out = append(out, text[i:end]...)
			i = end - 1

		case '{', '[':
			out = append(out, c)

			// An empty list or object stays on its line.
			if next := text[i+1]; next == '}' || next == ']' {
				out = append(out, next)
				i++

				continue
			}

			depth++
			if indent {
				out = appendLineBreak(out, depth)
			}

		case '}', ']':
			depth--
			if indent {
				out = appendLineBreak(out, depth)
			}
			out = append(out, c)

		case ',':
			out = append(out, ',')
			if indent {
				out = appendLineBreak(out, depth)
			} else {
				out = append(out, ' ')
			}

		case ':':
			out = append(out, ':', ' ')

		default:
			out = append(out, c)
		}
	}

	return out
}

func appendLineBreak(out []byte, depth int) []byte {
	out = append(out, '\n')
	for range depth {
		out = append(out, ' ')
	}

	return out
}

// FormatFloat writes f as Python does.
func FormatFloat(f float64) string {
	size := math.Abs(f)
	switch {
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case size != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', 1, 64)
	}

	return strconv.FormatFloat(f, 'f', -1, 64)
}
