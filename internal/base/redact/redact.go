// Package redact makes text that came from a server or from metadata safe to show.
package redact

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Mask stands in for a secret.
const Mask = "***"

// minSecret is the length of the shortest secret that is masked. Masking a word of a few letters
// would shred the text and give the word away.
const minSecret = 4

// URL returns raw without its password, query and fragment, which is where signed URLs keep
// their secrets. It works on text, so that a malformed URL is covered too.
func URL(raw string) string {
	scheme, rest := cutScheme(raw)

	// A password may hold an unescaped "/", "?", "#" or "@", so any later "@" may be its end.
	authority := rest[:strings.IndexAny(rest+"/", "/?#")]
	at := strings.LastIndexByte(rest, '@')
	if at >= 0 && strings.ContainsAny(authority, ":@") {
		if strings.ContainsAny(rest[:at], "?#") {
			// What follows is either a host or the end of a query.
			return scheme + Mask
		}

		rest = Mask + rest[at:]
	}

	if query := strings.IndexAny(rest, "?#"); query >= 0 {
		rest = rest[:query] + "?" + Mask
	}

	return scheme + rest
}

// cutScheme returns the scheme with its "://", if raw has one, and the rest.
func cutScheme(raw string) (scheme, rest string) {
	name, rest, found := strings.Cut(raw, "://")
	if !found {
		return "", raw
	}

	return name + "://", rest
}

// Text masks each secret in text, plain or URL-escaped, and the query of each URL in it.
func Text(text string, secrets ...string) string {
	// Longest first, so that a secret that contains another is masked whole.
	secrets = slices.Clone(secrets)
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })

	for _, secret := range secrets {
		if len(secret) >= minSecret {
			text = strings.ReplaceAll(text, secret, Mask)
			text = strings.ReplaceAll(text, url.QueryEscape(secret), Mask)
		}
	}

	words := strings.Split(text, " ")
	for i, word := range words {
		before, query, _ := strings.Cut(word, "?")
		if strings.Contains(query, "=") {
			words[i] = before + "?" + Mask
		}
	}

	return strings.Join(words, " ")
}

// Printable escapes what could start a new log line or drive a terminal.
func Printable(text string) string { return escapeAllBut("", text) }

// PrintableLines is Printable for a program's output, which keeps its lines and tabs.
func PrintableLines(text string) string {
	return escapeAllBut("\n\t", strings.ReplaceAll(text, "\r\n", "\n"))
}

func escapeAllBut(allowed, text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case unicode.IsGraphic(r) || strings.ContainsRune(allowed, r):
			out.WriteRune(r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}

		text = text[size:]
	}

	return out.String()
}

// Shorten cuts text to about limit bytes, marking the cut.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}

	return strings.ToValidUTF8(text[:limit], "") + "..."
}
