package redact

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"
)

// commonSpellings returns the ways in which a URL and a shell's trace change a value.
func commonSpellings() []func(string) string {
	isASCII := func(r rune) bool { return r < utf8.RuneSelf && unicode.IsPrint(r) }

	return []func(string) string{
		url.QueryEscape,
		func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") },
		// Between single quotes, as bash and then as busybox spell a quote.
		func(text string) string { return strings.ReplaceAll(text, "'", `'\''`) },
		func(text string) string { return strings.ReplaceAll(text, "'", `'"'"'`) },
		// With no locale, as under systemd, and then with one.
		func(text string) string { return asInDollarQuotes(text, isASCII) },
		func(text string) string { return asInDollarQuotes(text, unicode.IsGraphic) },
	}
}

// asInDollarQuotes returns text as bash's trace spells it in $'...'.
func asInDollarQuotes(text string, isPrintable func(rune) bool) string {
	const escaped, letters = "\a\b\x1b\f\n\r\t\v\\'", `abEfnrtv\'`

	var spelled strings.Builder
	spelled.Grow(len(text))

	for _, r := range text {
		switch i := strings.IndexRune(escaped, r); {
		case i >= 0:
			spelled.WriteString(`\` + letters[i:i+1])
		case isPrintable(r):
			spelled.WriteRune(r)
		default:
			for _, b := range []byte(string(r)) {
				fmt.Fprintf(&spelled, `\%03o`, b)
			}
		}
	}

	return spelled.String()
}
