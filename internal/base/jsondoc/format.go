package jsondoc

import (
	"bufio"
	"bytes"
	"io"
	"math"
	"strconv"
	"strings"
)

// Indented returns v as the Python agent writes it to the cache: one space a level, and no final
// newline.
func (v Value) Indented() []byte {
	var out bytes.Buffer
	f := formatter{out: &out, indent: true}
	f.write(v.Compact())

	return out.Bytes()
}

// WriteIndented is Indented for a value that may be too large to copy.
func (v Value) WriteIndented(w io.Writer) error { return v.Outline().WriteIndented(w) }

// Line returns v as Python's json.dumps writes it by default: one line, with a space after each
// comma and colon.
func (v Value) Line() string {
	spaces := strings.Count(v.text, ",") + strings.Count(v.text, ":")

	var out strings.Builder
	out.Grow(len(v.text) + spaces)

	f := formatter{out: &out}
	f.write(v.Compact())

	return out.String()
}

// WriteLine is Line for a value that may be too large to copy.
func (v Value) WriteLine(w io.Writer) error {
	out := v.Outline().buffer(w)
	f := formatter{out: out}
	f.write(v.Compact())

	return out.Flush()
}

// WriteIndented writes o as Value.Indented would.
func (o Outline) WriteIndented(w io.Writer) error {
	out := o.buffer(w)
	f := formatter{out: out, indent: true}
	for _, part := range o.parts {
		f.write(part)
	}

	return out.Flush()
}

// WriteCompact writes o as Value.Compact would.
func (o Outline) WriteCompact(w io.Writer) error {
	out := o.buffer(w)
	for _, part := range o.parts {
		_, _ = out.WriteString(part) // Flush returns the first error
	}

	return out.Flush()
}

// buffer returns a buffer in front of w that is no larger than o needs.
func (o Outline) buffer(w io.Writer) *bufio.Writer {
	const largest = 64 << 10

	// Given a file's own WriteString, bufio would hand it a large string whole, which a caller may copy.
	plain := struct{ io.Writer }{Writer: w}

	return bufio.NewWriterSize(plain, min(2*o.size(), largest))
}

// A formatter adds spaces and line breaks to compact text. Its output either cannot fail or keeps the
// first error for later.
type formatter struct {
	out    io.StringWriter
	indent bool
	depth  int
}

// write takes whole tokens, and never the two brackets of an empty list or object apart.
func (f *formatter) write(text string) {
	written := 0
	writeUpTo := func(end int) {
		f.add(text[written:end])
		written = end
	}

	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = endOfString(text, i) - 1

		case '{', '[':
			// An empty list or object stays on its line.
			if rest := text[i+1:]; strings.HasPrefix(rest, "}") || strings.HasPrefix(rest, "]") {
				i++

				continue
			}

			writeUpTo(i + 1)
			f.depth++
			f.breakLine("")

		case '}', ']':
			writeUpTo(i)
			f.depth--
			f.breakLine("")

		case ',':
			writeUpTo(i + 1)
			f.breakLine(" ")

		case ':':
			writeUpTo(i + 1)
			f.add(" ")
		}
	}

	writeUpTo(len(text))
}

// breakLine starts a line, or adds otherwise if all is to be on one.
func (f *formatter) breakLine(otherwise string) {
	const (
		spaces = "                                "
		line   = "\n" + spaces
	)

	if !f.indent {
		f.add(otherwise)

		return
	}

	f.add(line[:1+min(f.depth, len(spaces))])
	for left := f.depth - len(spaces); left > 0; left -= len(spaces) {
		f.add(spaces[:min(left, len(spaces))])
	}
}

func (f *formatter) add(text string) { _, _ = f.out.WriteString(text) }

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
