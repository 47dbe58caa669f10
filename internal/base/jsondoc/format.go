package jsondoc

// Indented returns v as the Python agent writes it to the cache: one space a level, and no final
// newline.
func (v Value) Indented() []byte { return v.format(true) }

// Line returns v as Python's json.dumps writes it by default: one line, with a space after each
// comma and colon.
func (v Value) Line() string { return string(v.format(false)) }

func (v Value) format(indent bool) []byte {
	text := v.Compact()
	out := make([]byte, 0, len(text)+len(text)/4)
	depth := 0
	newline := func() {
		if indent {
			out = append(out, '\n')
			for range depth {
				out = append(out, ' ')
			}
		}
	}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; c {
		case '"':
			end := endOfString(text, i)
			out, i = append(out, text[i:end]...), end-1
		case '{', '[':
			out = append(out, c)
			if next := text[i+1]; next == '}' || next == ']' {
				out, i = append(out, next), i+1
				continue
			}
			depth++
			newline()
		case '}', ']':
			depth--
			newline()
			out = append(out, c)
		case ',':
			if out = append(out, ','); !indent {
				out = append(out, ' ')
			}
			newline()
		case ':':
			out = append(out, ':', ' ')
		default:
			out = append(out, c)
		}
	}
	return out
}
