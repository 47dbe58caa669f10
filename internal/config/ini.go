package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"gopkg.in/ini.v1"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// An entry is one key and value in a file.
type entry struct {
	section string
	key     string
	value   string
	line    int
}

// parseINI reads oslo.config's dialect, and returns the entries in the file's order.
func parseINI(path string, data []byte) ([]entry, error) {
	text := string(textfile.Newlines(textfile.Decode(data)))

	var n normaliser
	for line := range strings.Lines(text) {
		if err := n.addLine(line); err != nil {
			return nil, problem.New(problem.SettingsInvalid, "%s:%d: %w", path, n.number, err)
		}
	}

	options := ini.LoadOptions{AllowShadows: true, AllowDuplicateShadowValues: true}
	file, err := ini.LoadSources(options, append(n.out, '\n'))
	if err != nil {
		return nil, problem.New(problem.SettingsInvalid, "%s: it is not an INI file", path)
	}

	return entriesOf(file), nil
}

// entriesOf undoes what the normaliser did.
func entriesOf(file *ini.File) []entry {
	var entries []entry
	for _, section := range file.Sections() {
		for _, key := range section.Keys() {
			for _, numbered := range key.ValueWithShadows() {
				number, value, _ := strings.Cut(numbered, ",")
				line, _ := strconv.Atoi(number)
				entries = append(entries, entry{
					section: unescape(section.Name()),
					key:     unescape(key.Name()),
					value:   unescape(value),
					line:    line,
				})
			}
		}
	}

	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.line, b.line) })

	return entries
}

// A normaliser rewrites a file so that ini.v1 reads it as oslo.config would. No set of the library's
// options does: it gives meaning to backticks, triple quotes, "#" and a key called "-". So each name
// and value is escaped, and each value carries its line number, which the library does not keep.
type normaliser struct {
	out []byte
	// number is that of the last line.
	number    int
	inSection bool
	inValue   bool
}

// addLine takes the next line. Its errors do not quote it, since it may hold a password.
func (n *normaliser) addLine(line string) error {
	n.number++
	line = strings.TrimRightFunc(line, isSpace)

	switch {
	case line == "" || line[0] == '#' || line[0] == ';':
		n.inValue = false
		return nil
	case !utf8.ValidString(line) || strings.Contains(line, "\x00"):
		return errors.New("this line is not UTF-8 text; save the file as UTF-8")
	case line[0] == ' ' || line[0] == '\t':
		return n.addContinuation(line)
	case line[0] == '[':
		return n.addHeader(line)
	case strings.HasPrefix(line, "```"):
		return errors.New("a Markdown code fence was copied with the file")
	}

	return n.addKey(line)
}

func (n *normaliser) addContinuation(line string) error {
	if !n.inValue {
		return errors.New("an indented line continues the value above it, and there is none; remove the indentation")
	}

	n.out = append(n.out, escape("\n"+trim(line))...)

	return nil
}

func (n *normaliser) addHeader(line string) error {
	name, closed := strings.CutSuffix(line[1:], "]")
	if !closed || name == "" {
		return errors.New("a section header must be [name], with nothing after it")
	}

	n.out = fmt.Appendf(n.out, "\n[%s]", escape(name))
	n.inSection = true
	n.inValue = false

	return nil
}

func (n *normaliser) addKey(line string) error {
	separator := strings.IndexAny(line, "=:")
	if separator < 0 {
		return errors.New("expected `key = value`, and there is no =")
	}

	key := trim(line[:separator])
	if key == "" {
		return errors.New("there is no key before the =")
	}
	if !n.inSection {
		return errors.New("a key comes before any section; start the file with [DEFAULT]")
	}

	value := unquote(trim(line[separator+1:]))
	n.out = fmt.Appendf(n.out, "\n%s=%d,%s", escape(key), n.number, escape(value))
	n.inValue = true

	return nil
}

// isSpace is Python's idea of white space, which includes ASCII's four separators.
func isSpace(r rune) bool { return unicode.IsSpace(r) || (r >= 0x1c && r <= 0x1f) }

func trim(text string) string { return strings.TrimFunc(text, isSpace) }

// unquote removes one matching pair of quotes. A lone quote is a pair to the Python agent.
func unquote(value string) string {
	for _, quote := range []string{`"`, `'`} {
		if strings.HasPrefix(value, quote) && strings.HasSuffix(value, quote) {
			return strings.TrimSuffix(value[1:], quote)
		}
	}

	return value
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "-", "%2D") }

func unescape(text string) string {
	plain, _ := url.QueryUnescape(text) // escape wrote it
	return plain
}
