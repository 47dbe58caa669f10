package jsondoc

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The characters that have a short escape, and the letter that follows the backslash for each.
const (
	escaped       = "\"\\\b\f\n\r\t"
	escapeLetters = "\"\\bfnrt"
)

// isPlain reports whether Python writes c inside a string as it is.
func isPlain(c byte) bool {
	return c >= ' ' && c <= '~' && c != '"' && c != '\\'
}

// appendRune appends r as Python writes it inside a string. r may be half a surrogate pair.
func appendRune(out []byte, r rune) []byte {
	if r < utf8.RuneSelf {
		if isPlain(byte(r)) {
			return append(out, byte(r))
		}
		if i := strings.IndexByte(escaped, byte(r)); i >= 0 {
			return append(out, '\\', escapeLetters[i])
		}
	}

	if r > 0xffff {
		high, low := utf16.EncodeRune(r)
		out = appendRune(out, high)

		return appendRune(out, low)
	}

	const hex = "0123456789abcdef"

	return append(out, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}

// readEscape decodes the escape that in starts with. The size is 0 if it is not valid.
func readEscape(in []byte) (r rune, size int) {
	if len(in) < 2 {
		return 0, 0
	}

	letter := in[1]
	if letter == '/' {
		return '/', 2
	}
	if i := strings.IndexByte(escapeLetters, letter); i >= 0 {
		return rune(escaped[i]), 2
	}
	if letter != 'u' || len(in) < 6 {
		return 0, 0
	}

	code, err := strconv.ParseUint(string(in[2:6]), 16, 16)
	if err != nil {
		return 0, 0
	}

	return rune(code), 6
}

// unquote returns the contents of a string in a Value's text, whose escapes are known to be valid.
func unquote(quoted string) string {
	rest := quoted[1 : len(quoted)-1]
	if !strings.Contains(rest, `\`) {
		return rest
	}

	var text strings.Builder
	text.Grow(len(rest))

	for {
		plain, escape, found := strings.Cut(rest, `\`)
		text.WriteString(plain)
		if !found {
			return text.String()
		}

		var r rune
		r, rest = cutEscape(escape)
		text.WriteRune(r)
	}
}

// cutEscape decodes what follows a backslash. It joins the two halves of a surrogate pair.
func cutEscape(text string) (r rune, rest string) {
	if text[0] != 'u' {
		return rune(escaped[strings.IndexByte(escapeLetters, text[0])]), text[1:]
	}

	r = hexRune(text[1:5])
	rest = text[5:]
	if utf16.IsSurrogate(r) && strings.HasPrefix(rest, `\u`) {
		if pair := utf16.DecodeRune(r, hexRune(rest[2:6])); pair != utf8.RuneError {
			return pair, rest[6:]
		}
	}

	return r, rest
}

func hexRune(digits string) rune {
	code, _ := strconv.ParseUint(digits, 16, 16)

	return rune(code)
}
