package jsondoc

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// readString reads the rest of a string, whose opening quote has been accepted.
func (p *parser) readString() error {
	var escape [len(`\ud83d\ude00`)]byte

	for {
		p.copyPlain()

		r, size := utf8.DecodeRune(p.in[p.pos:])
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
			r, size = readEscape(p.in[p.pos:])
			if size == 0 {
				return p.fail("a backslash starts no valid escape")
			}
		}

		p.pos += size
		p.emit(appendRune(escape[:0], r))
	}
}

// copyPlain copies the characters that are already as Python writes them, which are most of a
// document, in one step.
func (p *parser) copyPlain() {
	rest := p.in[p.pos:]
	count := plainLength(rest)

	p.out = append(p.out, rest[:count]...)
	p.pos += count
}

func plainLength(text []byte) int {
	length := 0
	for length < len(text) {
		switch {
		case isPlain(text[length]):
			length++
		case isCommonEscape(text[length:]):
			length += 2
		default:
			return length
		}
	}

	return length
}

func isCommonEscape(text []byte) bool {
	return len(text) >= 2 && text[0] == '\\' && (text[1] == 'n' || text[1] == '"' || text[1] == '\\')
}

// acceptWord copies a constant to the output if one comes next. The last three are Python's own.
func (p *parser) acceptWord() bool {
	for _, word := range [...]string{"true", "false", "null", "NaN", "Infinity", "-Infinity"} {
		end := p.pos + len(word)
		if end <= len(p.in) && string(p.in[p.pos:end]) == word {
			p.pos = end
			p.out = append(p.out, word...)

			return true
		}
	}

	return false
}

func (p *parser) readNumber() error {
	start := p.pos

	p.skipOneOf("-")
	valid := p.skipOneOf("0") || p.skipDigits()
	endOfInteger := p.pos

	if valid && p.skipOneOf(".") {
		valid = p.skipDigits()
	}
	if valid && p.skipOneOf("eE") {
		p.skipOneOf("+-")
		valid = p.skipDigits()
	}
	if !valid {
		p.pos = start

		return p.unexpected("a value")
	}

	text := p.in[start:p.pos]
	switch {
	case p.pos > endOfInteger:
		f, _ := strconv.ParseFloat(string(text), 64) // out of range is infinity, as in Python
		p.emit([]byte(FormatFloat(f)))
	case string(text) == "-0":
		p.out = append(p.out, '0')
	default:
		p.out = append(p.out, text...)
	}

	return nil
}

func (p *parser) skipOneOf(set string) bool {
	found := p.pos < len(p.in) && strings.IndexByte(set, p.in[p.pos]) >= 0
	if found {
		p.pos++
	}

	return found
}

// skipDigits reports whether there was at least one.
func (p *parser) skipDigits() bool {
	start := p.pos
	for p.pos < len(p.in) && p.in[p.pos] >= '0' && p.in[p.pos] <= '9' {
		p.pos++
	}

	return p.pos > start
}
