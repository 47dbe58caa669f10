package redact

import (
	"net/url"
	"slices"
	"strings"
)

// Secrets are texts to mask in what a program prints. Unlike Text, they leave all else as it is.
type Secrets []string

// IsMaskable reports whether a secret is long enough to be masked.
func IsMaskable(secret string) bool { return len(strings.TrimSpace(secret)) >= minSecret }

// NewSecrets returns values in the forms in which programs print them: whole and line by line, escaped for
// a URL or a shell's trace, and spelled by each of spellings.
func NewSecrets(values []string, spellings ...func(string) string) Secrets {
	var secrets Secrets
	for _, value := range values {
		secrets = append(secrets, strings.TrimSpace(value))
		for line := range strings.Lines(value) {
			secrets = append(secrets, strings.TrimSpace(line))
		}
	}
	secrets = slices.DeleteFunc(secrets, func(secret string) bool { return !IsMaskable(secret) })

	secrets = secrets.with(url.QueryEscape, percentEscape, shellEscape)
	// The second round is for a message that quotes a value, inside a report in JSON.
	return secrets.with(spellings...).with(spellings...)
}

// with returns s and each other spelling of its secrets, once.
func (s Secrets) with(spellings ...func(string) string) Secrets {
	all := slices.Clone(s)
	for _, secret := range s {
		for _, spell := range spellings {
			if spelled := spell(secret); spelled != secret {
				all = append(all, spelled)
			}
		}
	}
	slices.Sort(all)

	return slices.Compact(all)
}

func percentEscape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

// shellEscape returns text as `set -x` shows it between single quotes.
func shellEscape(text string) string { return strings.ReplaceAll(text, "'", `'\''`) }

// Mask returns text without the secrets.
func (s Secrets) Mask(text string) string {
	if !slices.ContainsFunc(s, func(secret string) bool { return strings.Contains(text, secret) }) {
		return text
	}

	var masked strings.Builder
	masked.Grow(len(text))

	stream := s.Stream(&masked)
	stream.writeString(text)
	stream.End()

	return masked.String()
}

// MaskCut is Mask for text that has lost its middle where it has mark. It also masks what is left of a
// secret on either side of that.
func (s Secrets) MaskCut(text, mark string) string {
	head, tail, isCut := strings.Cut(text, mark)
	if !isCut {
		return s.Mask(text)
	}

	var masked strings.Builder
	before := s.Stream(&masked)
	before.writeString(head)
	before.Break()

	masked.WriteString(mark)

	after := s.Stream(&masked)
	remnant := s.remnantAt(tail)
	after.take([]byte(tail[:remnant]))
	after.hide(0, remnant)
	after.writeString(tail[remnant:])
	after.End()

	return masked.String()
}

// remnantAt returns the length of the longest end of a secret that text starts with, or 0.
func (s Secrets) remnantAt(text string) int {
	longest := 0
	for _, secret := range s {
		for size := len(secret); size > longest && size >= minSecret; size-- {
			if strings.HasPrefix(text, secret[len(secret)-size:]) {
				longest = size
			}
		}
	}

	return longest
}
