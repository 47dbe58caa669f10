package config

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// A value is the field of Config that a setting fills. Its errors do not quote the text.
type value interface {
	kind() string
	// set is given at least one item, except for a string or a list.
	set(items []string) error
	get() []string
}

type (
	textValue    struct{ p *string }
	listValue    struct{ p *[]string }
	boolValue    struct{ p *bool }
	secondsValue struct{ p *Seconds }
	integerValue struct{ p *int64 }
)

func text(p *string, key, help string) *Setting {
	return &Setting{Key: key, Help: help, value: textValue{p}}
}

func list(p *[]string, key, help string) *Setting {
	return &Setting{Key: key, Help: help, value: listValue{p}}
}

func boolean(p *bool, key, help string) *Setting {
	return &Setting{Key: key, Help: help, value: boolValue{p}, Defaults: []string{"false"}}
}

func seconds(p *Seconds, key, help string) *Setting {
	return &Setting{Key: key, Help: help, value: secondsValue{p}}
}

func integer(p *int64, key, help string) *Setting {
	return &Setting{Key: key, Help: help, value: integerValue{p}}
}

func (textValue) kind() string    { return "string" }
func (listValue) kind() string    { return "list" }
func (boolValue) kind() string    { return "bool" }
func (secondsValue) kind() string { return "seconds" }
func (integerValue) kind() string { return "number" }

func (v textValue) get() []string {
	if *v.p == "" {
		return nil
	}
	return []string{*v.p}
}
func (v listValue) get() []string    { return *v.p }
func (v boolValue) get() []string    { return []string{strconv.FormatBool(*v.p)} }
func (v secondsValue) get() []string { return []string{jsondoc.FormatFloat(float64(*v.p))} }
func (v integerValue) get() []string { return []string{strconv.FormatInt(*v.p, 10)} }

func (v textValue) set(items []string) error { *v.p = strings.Join(items, ""); return nil }
func (v listValue) set(items []string) error { *v.p = items; return nil }

func (v boolValue) set(items []string) error {
	var ok bool
	if *v.p, ok = ParseBool(items[0]); !ok {
		return errors.New("is not true or false")
	}
	return nil
}

// ParseBool reads the Python agent's words for true and false.
func ParseBool(text string) (value, ok bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	value = slices.Contains([]string{"true", "yes", "on", "1"}, text)
	return value, value || slices.Contains([]string{"false", "no", "off", "0"}, text)
}

// decimal prepares a number as Python reads it: 010 and 1_0 are ten, and 0x10 is not a number.
func decimal(text string) string {
	if strings.ContainsAny(text, "xX") {
		return ""
	}
	return strings.ReplaceAll(strings.TrimSpace(text), "_", "")
}

func (v secondsValue) set(items []string) error {
	const tenYears = 10 * 365 * 24 * 3600
	n, err := strconv.ParseFloat(decimal(items[0]), 64)
	switch {
	case err != nil || math.IsNaN(n):
		return errors.New("is not a number of seconds, such as 30 or 0.5")
	case n < 0 || n > tenYears:
		return errors.New("is negative or more than ten years")
	}
	*v.p = Seconds(n)
	return nil
}

func (v integerValue) set(items []string) error {
	text, shift := items[0], 0
	for i, unit := range []string{"KiB", "MiB", "GiB"} {
		if number, ok := strings.CutSuffix(text, unit); ok {
			text, shift = number, 10*(i+1)
		}
	}
	n, err := strconv.ParseInt(decimal(text), 10, 63-shift)
	if err != nil {
		return errors.New("is not a whole number")
	}
	*v.p = n << shift
	return nil
}

func choose(text string, choices []string) (string, error) {
	if i := slices.Index(choices, fold(text)); i >= 0 {
		return choices[i], nil
	}
	message := "is not one of " + strings.Join(choices, ", ")
	if near := Nearest(text, choices); near != "" {
		message += "; did you mean " + near + "?"
	}
	return "", errors.New(message)
}

func catalogInterface(text string) (string, error) {
	return choose(strings.TrimSuffix(text, "URL"), []string{"public", "internal", "admin"})
}

func httpURL(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(text, " \t") {
		return "", errors.New("is not an http:// or https:// URL")
	}
	return text, nil
}

func cfnPath(text string) (string, error) {
	if parts := strings.Split(text, "."); len(parts) < 2 || slices.Contains(parts, "") || strings.HasPrefix(text, "[") {
		return "", errors.New("is not of the form RESOURCE.FIELD[.KEY...], such as server.Metadata; repeat the key for several")
	}
	return text, nil
}

// fingerprint accepts "SHA256 Fingerprint=AB:CD:...", "sha256:abcd...", and plain or spaced digits.
func fingerprint(text string) (string, error) {
	text = strings.ToLower(text)
	if _, digits, ok := strings.Cut(text, "="); ok {
		text = digits
	}
	text = strings.NewReplacer("sha256", "", "sha-256", "", "fingerprint", "", "0x", "", ":", "", "-", "").Replace(text)
	text = strings.Join(strings.Fields(text), "")
	if len(text) != 64 || strings.Trim(text, "0123456789abcdef") != "" {
		return "", fmt.Errorf("is not a SHA-256 fingerprint: it has %d characters, where 64 hexadecimal digits are needed", len(text))
	}
	return text, nil
}

// fold returns a name as it is properly spelled.
func fold(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}

// Nearest returns the candidate that word is most likely a mistyping of, or "".
func Nearest(word string, candidates []string) (nearest string) {
	if len(word) > 64 {
		return ""
	}
	word = fold(word)
	best := len(word)/3 + 2
	for _, candidate := range candidates {
		if d := distance(word, fold(candidate)); d < best {
			nearest, best = candidate, d
		}
	}
	return nearest
}

// distance counts the edits that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
