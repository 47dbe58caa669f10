// Package redact makes text that came from a server or from metadata safe to show.
package redact

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Mask stands in for a secret.
const Mask = "***"

// URL returns raw without its password, query and fragment, which is where signed URLs keep
// their secrets. It works on text, so that a malformed URL is covered too.
func URL(raw string) string {
	scheme, rest, hasScheme := strings.Cut(raw, "://")
	if !hasScheme {
		scheme, rest = "", raw
	} else {
		scheme += "://"
	}
	// A password may hold an unescaped "/", "?", "#" or "@", so any later "@" may be its end.
	authority := rest[:strings.IndexAny(rest+"/", "/?#")]
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && strings.ContainsAny(authority, ":@") {
		if strings.ContainsAny(rest[:at], "?#") { // what follows is either a host or the end of a query
			return scheme + Mask
		}
		rest = Mask + rest[at:]
	}
	if i := strings.IndexAny(rest, "?#"); i >= 0 {
		rest = rest[:i] + "?" + Mask
	}
	return scheme + rest
}

// Text masks each secret in text, plain or URL-escaped, and the query of each URL in it.
func Text(text string, secrets ...string) string {
	// Longest first, so that a secret that contains another is masked whole.
	secrets = slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		// Masking a word of a few letters would shred the text and give the word away.
		if len(secret) >= 4 {
			text = strings.ReplaceAll(text, secret, Mask)
			text = strings.ReplaceAll(text, url.QueryEscape(secret), Mask)
		}
	}
	words := strings.Split(text, " ")
	for i, word := range words {
		if before, query, ok := strings.Cut(word, "?"); ok && strings.Contains(query, "=") {
			words[i] = before + "?" + Mask
		}
	}
	return strings.Join(words, " ")
}

// Printable escapes what could start a new log line or drive a terminal.
func Printable(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, text[0])
		case unicode.IsGraphic(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		}
		text = text[size:]
	}
	return b.String()
}

// Shorten cuts text to about limit bytes, marking the cut.
func Shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}
