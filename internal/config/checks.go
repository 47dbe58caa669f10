package config

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// admit checks one item, and returns it in its proper form.
func (s *Setting) admit(item string) (string, error) {
	if s.check != nil {
		return s.check(item)
	}

	// Setting the field is how an item is parsed. The final value is set afterwards.
	if err := s.value.set([]string{item}); err != nil {
		return "", err
	}

	negative := strings.HasPrefix(item, "-")
	if s.has(positive) && (negative || s.isZero()) {
		return "", errors.New("must be more than 0")
	}
	if s.has(notNegative) && negative {
		return "", errors.New("must not be negative")
	}

	return item, nil
}

// isZero is for a setting that is a number.
func (s *Setting) isZero() bool { return strings.Trim(s.value.get()[0], "0.") == "" }

// refusal explains why item was not admitted. It is part of expanded, which is a's text after substitution.
func refusal(s *Setting, a assignment, item, expanded string, cause error) error {
	continued := strings.Contains(expanded, "\n")

	var shown string
	switch {
	case s.Secret || continued || expanded != a.text:
		// A continuation or a reference may have brought a secret into the value.
		shown = "the value"
	case s.has(isURL):
		shown = fmt.Sprintf("%.80q", redact.URL(item))
	default:
		shown = fmt.Sprintf("%.80q", redact.Text(item))
	}

	err := problem.New(problem.SettingsInvalid, "%s: %s: %s %w", a.origin, s.label(), shown, cause)
	switch {
	case a.from == inFile && continued:
		err.Fix = "an indented line continues the value above it; remove the indentation"
	case a.from == inFile && hasComment(expanded):
		err.Fix = "a comment needs a line of its own"
	case a.from == inFlag && s.Flag != "" && s.check == nil:
		return flagError{error: err}
	}

	return err
}

// ErrFlag is in the chain of an error that a flag's value caused.
var ErrFlag = errors.New("bad flag")

type flagError struct{ error }

func (e flagError) Unwrap() []error { return []error{e.error, ErrFlag} }

// choose returns the choice that text means.
func choose(text string, choices []string) (string, error) {
	if choice := fold(text); slices.Contains(choices, choice) {
		return choice, nil
	}

	return "", errors.New("is not one of " + strings.Join(choices, ", ") + didYouMean(Nearest(text, choices)))
}

func httpURL(text string) (string, error) {
	u, err := url.Parse(text)
	isHTTP := err == nil && (u.Scheme == "http" || u.Scheme == "https")
	if !isHTTP || u.Hostname() == "" || strings.ContainsAny(text, " \t") {
		return "", errors.New("is not an http:// or https:// URL")
	}

	return text, nil
}

func httpsURL(text string) (string, error) {
	if _, err := httpURL(text); err != nil || !strings.HasPrefix(strings.ToLower(text), "https://") {
		return "", errors.New("is not an https:// URL")
	}

	return text, nil
}

// fingerprint accepts "SHA256 Fingerprint=AB:CD:...", "sha256:abcd...", and plain or spaced digits.
func fingerprint(text string) (string, error) {
	digits := strings.ToLower(text)
	if _, after, found := strings.Cut(digits, "="); found {
		digits = after
	}

	decoration := strings.NewReplacer("sha256", "", "sha-256", "", "fingerprint", "", "0x", "", ":", "", "-", "")
	digits = strings.Join(strings.Fields(decoration.Replace(digits)), "")
	if len(digits) != 64 || strings.Trim(digits, "0123456789abcdef") != "" {
		return "", fmt.Errorf("is not a SHA-256 fingerprint: it has %d characters, "+
			"where 64 hexadecimal digits are needed", len(digits))
	}

	return digits, nil
}
