package config

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// substitute expands $name, ${name} and $section.name to the final values of other settings, and
// $$ and \$ to a dollar. Unlike in the Python agent, an unknown name stays as it was typed.
func (r *resolver) substitute(s *Setting, a assignment) (string, error) {
	// These values were not typed by a user, so a dollar in them starts no reference.
	if a.from == inMetadata || a.from == inHandover {
		return a.text, nil
	}

	var out strings.Builder
	text := strings.ReplaceAll(a.text, `\$`, "$$")
	for {
		plain, rest, found := strings.Cut(text, "$")
		out.WriteString(plain)
		if !found {
			return out.String(), nil
		}

		value, length, err := r.expandDollar(s, a, rest)
		if err != nil {
			return "", err
		}

		out.WriteString(value)
		if out.Len() > maxFileSize {
			return "", fmt.Errorf("its $ references expand past the limit of %d MiB", maxFileSize>>20)
		}
		text = rest[length:]
	}
}

// expandDollar returns what a dollar that is followed by rest stands for, and how much of rest it takes.
func (r *resolver) expandDollar(s *Setting, a assignment, rest string) (value string, length int, err error) {
	if strings.HasPrefix(rest, "$") {
		return "$", 1, nil
	}

	name, length := reference(rest)
	if name == "" {
		return "$", 0, nil
	}

	other := r.referent(s.Section, name)
	if other == nil {
		r.warnOfUnknownName(s, a, name)
		return "$" + rest[:length], length, nil
	}

	r.resolve(other)
	if !r.done[other] {
		return "", 0, errors.New("its $ references form a cycle")
	}
	if other.has(secret | tainted | isURL) {
		s.is(tainted)
	}

	return other.asPython(), length, nil
}

func (r *resolver) warnOfUnknownName(s *Setting, a assignment, name string) {
	if s.Secret || s.has(isURL) { // the name may be part of the secret
		r.warn("%s: %s holds a $ and a name that is not a setting; it stays as typed", a.origin, s.label())
		return
	}

	r.warn("%s: %s: $%.60s is not a setting, and stays as typed; write $$ for a dollar", a.origin, s.label(), name)
}

// reference returns the name at the start of text, if any, and how much of text it takes.
func reference(text string) (name string, length int) {
	inner, braced := strings.CutPrefix(text, "{")
	name = leadingName(inner)
	if !braced {
		return name, len(name)
	}

	if name == "" || !strings.HasPrefix(inner[len(name):], "}") {
		return "", 0
	}

	return name, len(name) + len("{}")
}

// leadingName returns the name that text starts with. It may hold digits and dots, but not start with one.
func leadingName(text string) string {
	const (
		starts    = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
		continues = starts + "0123456789."
	)
	if text == "" || !strings.Contains(starts, text[:1]) {
		return ""
	}

	rest := strings.TrimLeft(text, continues)

	return text[:len(text)-len(rest)]
}

// referent returns the setting that name means in section, or nil.
func (r *resolver) referent(section, name string) *Setting {
	if strings.Contains(name, ".") {
		return r.config.Setting(name)
	}

	return cmp.Or(r.config.Setting(section+"."+name), r.config.Setting(Top+"."+name))
}

// asPython returns the value as Python's str would.
func (s *Setting) asPython() string {
	items := s.value.get()
	switch {
	case len(items) == 0:
		return ""
	case s.isList():
		return "['" + strings.Join(items, "', '") + "']"
	case s.Type() == boolKind:
		return strings.ToUpper(items[0][:1]) + items[0][1:]
	}

	return items[0]
}
