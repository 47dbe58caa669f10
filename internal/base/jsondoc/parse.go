package jsondoc

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	// MaxDepth is how deeply lists and objects may nest.
	MaxDepth = 1000
	// maxIndentation bounds the spaces in a value's cache file: a small document that is both deep
	// and wide would otherwise fill the disk.
	maxIndentation = 256 << 20
)

// Parse reads one JSON value. Its errors give the place and the cause but quote nothing, because
// metadata holds secrets.
func Parse(data []byte) (Value, error) {
	return ParseDepth(data, MaxDepth)
}

// ParseDepth is Parse with another limit on nesting, for a document inside an envelope.
func ParseDepth(data []byte, maxDepth int) (Value, error) {
	p := parser{in: data, out: make([]byte, 0, len(data)), maxDepth: maxDepth}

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

	return Value{text: string(p.out)}, nil
}

// A parser copies in to out, checking it and rewriting it as a Value's compact text.
type parser struct {
	in          []byte
	pos         int // in in
	out         []byte
	maxDepth    int
	indentation int    // the spaces that Indented would write for what has been read
	keys        []span // in out, of the objects now open
}

// A span is a part of a buffer that may yet be moved by growing.
type span struct {
	from, to int
}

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
	if p.indentation > maxIndentation {
		return fmt.Errorf("JSON so deep and wide that indenting it passes the limit of %d MiB", maxIndentation>>20)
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
	p.keys = append(p.keys, span{from: start, to: len(p.out)})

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
	if err := textfile.CheckMark(p.in); err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}

	before := p.in[:p.pos]
	line := bytes.Count(before, []byte("\n")) + 1
	column := p.pos - bytes.LastIndexByte(before, '\n')

	return fmt.Errorf("not valid JSON at line %d, column %d: %s", line, column, cause)
}
