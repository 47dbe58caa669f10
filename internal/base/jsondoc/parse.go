package jsondoc

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
	"unsafe"

	"github.com/oscollectconfig/os-collect-config/internal/base/bulk"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	// MaxDepth is how deeply lists and objects may nest.
	MaxDepth = 1000
	// The spaces in a value's cache file may come to maxIndentation, or to indentationPerByte times its
	// size if that is more. A small document that is both deep and wide would otherwise fill the disk.
	maxIndentation     = 64 << 20
	indentationPerByte = 4

	// A file of ours may hold a document inside three levels of envelope, and may be from a version
	// that allowed more indentation.
	storedDepth       = MaxDepth + 3
	storedIndentation = 256 << 20
)

// Parse reads one JSON value. Its errors give the place and the cause but quote nothing, because
// metadata holds secrets.
func Parse(data []byte) (Value, error) { return Take(bytes.Clone(data)) }

// Take is Parse for data that may be large, and that the caller gives up: the value is made in its place.
func Take(data []byte) (Value, error) { return TakeEnvelope(data, 0) }

// TakeEnvelope is Take for a document that lies some levels down in data.
func TakeEnvelope(data []byte, levels int) (Value, error) {
	p := parser{maxDepth: MaxDepth + levels, maxIndentation: max(maxIndentation, indentationPerByte*len(data))}

	return p.parse(data)
}

// TakeStored is Take for a file that some version of the agent wrote.
func TakeStored(data []byte) (Value, error) {
	p := parser{maxDepth: storedDepth, maxIndentation: max(storedIndentation, indentationPerByte*len(data))}

	return p.parse(data)
}

// A parser checks in, and rewrites it as a Value's compact text. That is seldom longer, so out
// overwrites what has been read of in for as long as it stays behind.
type parser struct {
	maxDepth       int
	maxIndentation int

	in      []byte
	pos     int // in in
	out     []byte
	inPlace bool
	// lineBreaks counts those that have been read, and lineStart is the index after the last.
	lineBreaks int
	lineStart  int

	indentation int    // the spaces that Indented would write for what has been read
	keys        []span // in out, of the objects now open
}

func (p *parser) parse(data []byte) (Value, error) {
	if err := textfile.CheckMark(data); err != nil {
		return Value{}, fmt.Errorf("not valid JSON: %w", err)
	}

	p.in = data
	p.out = data[:0]
	p.inPlace = true

	p.skipSpace()
	if p.pos == len(data) {
		return Value{}, errors.New("not valid JSON: it is empty")
	}

	if err := p.readValue(0); err != nil {
		return Value{}, err
	}

	p.skipSpace()
	if p.pos < len(data) {
		return Value{}, p.unexpected("the end")
	}

	return valueOf(p.out), nil
}

// valueOf returns compact text, which nobody else holds, as a Value.
func valueOf(text []byte) Value {
	if len(text) < bulk.Large {
		return Value{text: string(text)} // and the rest of its buffer is let go
	}

	return Value{text: unsafe.String(&text[0], len(text))}
}

// emit adds what stands for the input that has just been read, and may be longer than it.
func (p *parser) emit(text []byte) {
	if p.inPlace && len(p.out)+len(text) > p.pos {
		p.moveOut(len(text))
	}

	p.out = append(p.out, text...)
}

// moveOut gives out a buffer of its own, with room for extra bytes and the rest of the input.
func (p *parser) moveOut(extra int) {
	size := len(p.out) + extra
	for _, c := range p.in[p.pos:] {
		size++
		if c >= utf8.RuneSelf {
			size += 2 // an escape is at most three times as long as its UTF-8
		}
	}

	p.out = append(bulk.Make(size), p.out...)
	p.inPlace = false
}

// A span is a part of a buffer that may yet be moved by growing. An object may have millions of keys,
// so it is small.
type span struct {
	from, to uint32
}

func spanOf(from, to int) span { return span{from: uint32(from), to: uint32(to)} }

func (s span) of(buffer []byte) []byte {
	return buffer[s.from:s.to]
}

// sortSpans puts spans in the order of their contents.
func sortSpans(spans []span, buffer []byte) {
	slices.SortFunc(spans, func(a, b span) int {
		return bytes.Compare(a.of(buffer), b.of(buffer))
	})
}

func (p *parser) skipSpace() {
	for p.pos < len(p.in) && isSpace(p.in[p.pos]) {
		if p.in[p.pos] == '\n' {
			p.lineBreaks++
			p.lineStart = p.pos + 1
		}
		p.pos++
	}
}

func isSpace(c byte) bool {
	return c == ' ' || c == '\n' || c == '\t' || c == '\r'
}

// accept copies c to the output if it comes next.
func (p *parser) accept(c byte) bool {
	p.skipSpace()
	if p.pos == len(p.in) || p.in[p.pos] != c {
		return false
	}

	p.pos++
	p.out = append(p.out, c)

	return true
}

func (p *parser) readValue(depth int) error {
	p.indentation += depth
	if p.indentation > p.maxIndentation {
		return fmt.Errorf("JSON so deep and wide that indenting it passes the limit of %d MiB", p.maxIndentation>>20)
	}

	switch {
	case p.accept('"'):
		return p.readString()
	case p.accept('{'):
		return p.readContainer(depth+1, '}')
	case p.accept('['):
		return p.readContainer(depth+1, ']')
	case p.acceptWord():
		return nil
	}

	return p.readNumber()
}

// readContainer reads the rest of a list or an object, whose opening bracket has been accepted.
func (p *parser) readContainer(depth int, closer byte) error {
	if depth > p.maxDepth {
		return fmt.Errorf("JSON nested deeper than the limit of %d levels", MaxDepth)
	}

	start := len(p.out) - 1
	firstKey := len(p.keys)
	if p.accept(closer) {
		return nil
	}

	for {
		if closer == '}' {
			if err := p.readKey(); err != nil {
				return err
			}
		}
		if err := p.readValue(depth); err != nil {
			return err
		}
		if !p.accept(',') {
			break
		}
	}

	if !p.accept(closer) {
		return p.unexpected("a comma or " + string(closer))
	}
	p.indentation += depth

	// As in Python, a repeated key keeps its first place and its last value.
	if p.hasRepeats(p.keys[firstKey:]) {
		object := rebuild(Value{text: string(p.out[start:])})
		p.out = append(p.out[:start], object.text...)
	}
	p.keys = p.keys[:firstKey]

	return nil
}

// readKey reads a key and its colon.
func (p *parser) readKey() error {
	start := len(p.out)
	if !p.accept('"') {
		return p.unexpected("a key in double quotes")
	}
	if err := p.readString(); err != nil {
		return err
	}
	p.keys = append(p.keys, spanOf(start, len(p.out)))

	if !p.accept(':') {
		return p.unexpected("a colon")
	}

	return nil
}

// hasRepeats reports whether two of keys are the same. It reorders them.
func (p *parser) hasRepeats(keys []span) bool {
	sortSpans(keys, p.out)
	for i := 1; i < len(keys); i++ {
		if bytes.Equal(keys[i-1].of(p.out), keys[i].of(p.out)) {
			return true
		}
	}

	return false
}

// unexpected is the error for finding something other than want. It names the mistakes that people make.
func (p *parser) unexpected(want string) error {
	rest := p.in[p.pos:]
	switch {
	case len(rest) == 0:
		return p.fail("it is cut short")
	case rest[0] == '/' || rest[0] == '#':
		return p.fail("JSON has no comments")
	case rest[0] == '\'' || bytes.HasPrefix(rest, []byte("“")):
		return p.fail("strings need straight double quotes")
	case rest[0] == '`':
		return p.fail("a Markdown code fence was copied with it")
	case rest[0] == '<':
		return p.fail("it looks like HTML or XML")
	case (rest[0] == '}' || rest[0] == ']') && bytes.HasSuffix(p.out, []byte(",")):
		return p.fail("a trailing comma follows the last item")
	}

	return p.fail("expected " + want)
}

func (p *parser) fail(cause string) error {
	return fmt.Errorf("not valid JSON at line %d, column %d: %s", p.lineBreaks+1, p.pos-p.lineStart+1, cause)
}
