package jsondoc

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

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
func Parse(data []byte) (Value, error) { return ParseDepth(data, MaxDepth) }

// ParseDepth is Parse with another limit on nesting, for a document inside an envelope.
func ParseDepth(data []byte, maxDepth int) (Value, error) {
	p := parser{in: data, out: make([]byte, 0, len(data)), maxDepth: maxDepth}
	if p.skipSpace(); p.i == len(data) {
		return Value{}, fmt.Errorf("not valid JSON: it is empty")
	}
	if err := p.value(0); err != nil {
		return Value{}, err
	}
	if p.skipSpace(); p.i < len(data) {
		return Value{}, p.unexpected("the end")
	}
	return Value{string(p.out)}, nil
}

type parser struct {
	in, out     []byte
	i           int
	maxDepth    int
	indentation int
	keys        []span // in out, of the objects now open
}

type span struct{ from, to int }

func (p *parser) fail(cause string) error {
	if err := textfile.CheckMark(p.in); err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}

	before := p.in[:p.i]
	line, column := bytes.Count(before, []byte("\n"))+1, p.i-bytes.LastIndexByte(before, '\n')
	return fmt.Errorf("not valid JSON at line %d, column %d: %s", line, column, cause)
}

func (p *parser) unexpected(want string) error {
	rest := p.in[p.i:]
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

func (p *parser) skipSpace() {
	for p.i < len(p.in) && (p.in[p.i] == ' ' || p.in[p.i] == '\n' || p.in[p.i] == '\t' || p.in[p.i] == '\r') {
		p.i++
	}
}

// accept copies c to the output if it comes next.
func (p *parser) accept(c byte) bool {
	if p.skipSpace(); p.i == len(p.in) || p.in[p.i] != c {
		return false
	}
	p.i++
	p.out = append(p.out, c)
	return true
}

func (p *parser) value(depth int) error {
	if p.indentation += depth; p.indentation > maxIndentation {
		return fmt.Errorf("JSON so deep and wide that indenting it passes the limit of %d MiB", maxIndentation>>20)
	}
	switch {
	case p.accept('"'):
		return p.string()
	case p.accept('{'):
		return p.container(depth+1, '}')
	case p.accept('['):
		return p.container(depth+1, ']')
	}
	for _, word := range [...]string{"true", "false", "null", "NaN", "Infinity", "-Infinity"} {
		if end := p.i + len(word); end <= len(p.in) && string(p.in[p.i:end]) == word {
			p.i, p.out = end, append(p.out, word...)
			return nil
		}
	}
	return p.number()
}

func (p *parser) container(depth int, closer byte) error {
	if depth > p.maxDepth {
		return fmt.Errorf("JSON nested deeper than the limit of %d levels", MaxDepth)
	}
	start, firstKey := len(p.out)-1, len(p.keys)
	if p.accept(closer) {
		return nil
	}
	for more := true; more; more = p.accept(',') {
		if closer == '}' {
			if err := p.key(); err != nil {
				return err
			}
		}
		if err := p.value(depth); err != nil {
			return err
		}
	}
	if !p.accept(closer) {
		return p.unexpected("a comma or " + string(closer))
	}
	p.indentation += depth
	if p.repeats(p.keys[firstKey:]) {
		p.out = append(p.out[:start], rebuild(Value{string(p.out[start:])}).text...)
	}
	p.keys = p.keys[:firstKey]
	return nil
}

func (p *parser) key() error {
	start := len(p.out)
	if !p.accept('"') {
		return p.unexpected("a key in double quotes")
	}
	if err := p.string(); err != nil {
		return err
	}
	p.keys = append(p.keys, span{start, len(p.out)})
	if !p.accept(':') {
		return p.unexpected("a colon")
	}
	return nil
}

func (p *parser) repeats(keys []span) bool {
	compare := func(a, b span) int { return bytes.Compare(p.out[a.from:a.to], p.out[b.from:b.to]) }
	slices.SortFunc(keys, compare)
	for i := 1; i < len(keys); i++ {
		if compare(keys[i-1], keys[i]) == 0 {
			return true
		}
	}
	return false
}

// string reads the rest of a string, whose opening quote has been accepted.
func (p *parser) string() error {
	for {
		rest, plain := p.in[p.i:], 0
		for plain < len(rest) && rest[plain]-' ' < 0x7f-' ' && rest[plain] != '"' && rest[plain] != '\\' {
			plain++
		}
		p.out = append(p.out, rest[:plain]...)
		p.i, rest = p.i+plain, rest[plain:]
		r, size := utf8.DecodeRune(rest)
		switch {
		case size == 0:
			return p.fail("it is cut short")
		case r == '"':
			p.accept('"')
			return nil
		case r < ' ':
			return p.fail("a string holds a line break or another control character")
		case r == utf8.RuneError && size == 1:
			return p.fail("the text is not UTF-8")
		case r == '\\':
			if r, size = readEscape(rest); size == 0 {
				return p.fail("a backslash starts no valid escape")
			}
		}
		p.i, p.out = p.i+size, appendRune(p.out, r)
	}
}

func readEscape(in []byte) (r rune, size int) {
	switch {
	case len(in) < 2:
	case in[1] == '/':
		return '/', 2
	case strings.IndexByte(escapeLetters, in[1]) >= 0:
		return rune(escaped[strings.IndexByte(escapeLetters, in[1])]), 2
	case in[1] == 'u' && len(in) >= 6:
		if n, err := strconv.ParseUint(string(in[2:6]), 16, 16); err == nil {
			return rune(n), 6
		}
	}
	return 0, 0
}

func (p *parser) number() error {
	start := p.i
	p.skipOne("-")
	valid := p.skipOne("0") || p.skipDigits()
	integer := p.i
	if valid && p.skipOne(".") {
		valid = p.skipDigits()
	}
	if valid && p.skipOne("eE") {
		p.skipOne("+-")
		valid = p.skipDigits()
	}
	text := p.in[start:p.i]
	switch {
	case !valid:
		p.i = start
		return p.unexpected("a value")
	case p.i > integer:
		f, _ := strconv.ParseFloat(string(text), 64) // out of range is infinity, as in Python
		p.out = append(p.out, FormatFloat(f)...)
	case string(text) == "-0":
		p.out = append(p.out, '0')
	default:
		p.out = append(p.out, text...)
	}
	return nil
}

func (p *parser) skipOne(set string) bool {
	found := p.i < len(p.in) && strings.IndexByte(set, p.in[p.i]) >= 0
	if found {
		p.i++
	}
	return found
}

func (p *parser) skipDigits() bool {
	start := p.i
	for p.i < len(p.in) && p.in[p.i]-'0' <= 9 {
		p.i++
	}
	return p.i > start
}

// FormatFloat writes f as Python does.
func FormatFloat(f float64) string {
	switch size := math.Abs(f); {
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
