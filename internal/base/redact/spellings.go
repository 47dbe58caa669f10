package redact

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// urlSpellings returns texts as a URL has them, in its query and in its path.
func urlSpellings(texts []string) []string {
	var spelled []string
	for _, text := range texts {
		escaped := url.QueryEscape(text)
		spelled = append(spelled, escaped, strings.ReplaceAll(escaped, "+", "%20"))
	}

	return spelled
}

// withQuotings returns texts and each other spelling of them, once.
func withQuotings(texts []string, quotings []func(string) string) []string {
	all := slices.Clone(texts)
	for _, text := range texts {
		if !needsQuoting(text) {
			continue
		}

		for _, quote := range quotings {
			all = append(all, quote(text))
		}
	}
	slices.Sort(all)

	return slices.Compact(all)
}

func needsQuoting(text string) bool {
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '\\' || b == '\'' || b == '"' {
			return true
		}
	}

	return false
}

// shellQuotings returns the ways in which a shell's trace changes a value.
func shellQuotings() []func(string) string {
	isASCII := func(r rune) bool { return r < utf8.RuneSelf && unicode.IsPrint(r) }

	return []func(string) string{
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
