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
	var out strings.Builder
	for text := strings.ReplaceAll(a.text, `\$`, "$$"); ; {
		plain, rest, found := strings.Cut(text, "$")
		if out.WriteString(plain); !found {
			return out.String(), nil
		}
		name, length := reference(rest)
		other := r.referent(s.Section, name)
		switch {
		case strings.HasPrefix(rest, "$"):
			out.WriteByte('$')
			length = 1
		case other == nil:
			if name != "" && (s.Secret || s.has(isURL)) {
				r.warn("%s: %s holds a $ and a name that is not a setting; it stays as typed", a.origin, s.label())
			} else if name != "" {
				r.warn("%s: %s: $%.60s is not a setting, and stays as typed; write $$ for a dollar", a.origin, s.label(), name)
			}
			out.WriteString("$" + rest[:length])
		default:
			if r.resolve(other); !r.done[other] {
				return "", errors.New("its $ references form a cycle")
			}
			if other.has(secret | tainted | isURL) {
				s.is(tainted)
			}
			out.WriteString(other.asPython())
		}
		if text = rest[length:]; out.Len() > maxFileSize {
			return "", fmt.Errorf("its $ references expand past the limit of %d MiB", maxFileSize>>20)
		}
	}
}

// reference returns the name at the start of text, if any, and how much of text it takes.
func reference(text string) (name string, length int) {
	inner, braced := strings.CutPrefix(text, "{")
	for length < len(inner) {
		c := inner[length]
		if lower := c | 0x20; c != '_' && (lower < 'a' || lower > 'z') && (length == 0 || c != '.' && (c < '0' || c > '9')) {
			break
		}
		length++
	}
	switch {
	case !braced:
		return inner[:length], length
	case length > 0 && strings.HasPrefix(inner[length:], "}"):
		return inner[:length], length + 2
	}
	return "", 0
}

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
	case s.Type() == "list":
		return "['" + strings.Join(items, "', '") + "']"
	case s.Type() == "bool":
		return strings.ToUpper(items[0][:1]) + items[0][1:]
	}
	return items[0]
}
