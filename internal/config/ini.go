package config

import (
	"cmp"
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
	section, key, value string
	line                int
}

// parseINI reads oslo.config's dialect, and returns the entries in the file's order.
func parseINI(path string, data []byte) ([]entry, error) {
	plain, err := normalise(path, string(textfile.Newlines(textfile.Decode(data))))
	if err != nil {
		return nil, err
	}
	file, err := ini.LoadSources(ini.LoadOptions{AllowShadows: true, AllowDuplicateShadowValues: true}, plain)
	if err != nil {
		return nil, problem.New(problem.SettingsInvalid, "%s: it is not an INI file", path)
	}
	var entries []entry
	for _, section := range file.Sections() {
		for _, key := range section.Keys() {
			for _, numbered := range key.ValueWithShadows() {
				number, value, _ := strings.Cut(numbered, ",")
				line, _ := strconv.Atoi(number)
				entries = append(entries, entry{unescape(section.Name()), unescape(key.Name()), unescape(value), line})
			}
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.line, b.line) })
	return entries, nil
}

// normalise rewrites a file so that ini.v1 reads it as oslo.config would. No set of the library's
// options does: it gives meaning to backticks, triple quotes, "#" and a key called "-". So each name
// and value is escaped, and each value carries its line number, which the library does not keep.
func normalise(path, text string) ([]byte, error) {
	var out []byte
	inSection, inValue := false, false
	number := 0
	refuse := func(cause string) error {
		return problem.New(problem.SettingsInvalid, "%s:%d: %s", path, number, cause)
	}
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimRightFunc(line, isSpace)
		separator := strings.IndexAny(line, "=:")
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
			inValue = false
		case !utf8.ValidString(line) || strings.Contains(line, "\x00"):
			return nil, refuse("this line is not UTF-8 text; save the file as UTF-8")
		case line[0] == ' ' || line[0] == '\t':
			if !inValue {
				return nil, refuse("an indented line continues the value above it, and there is none; remove the indentation")
			}
			out = append(out, escape("\n"+trim(line))...)
		case line[0] == '[':
			if !strings.HasSuffix(line, "]") || len(line) == 2 {
				return nil, refuse("a section header must be [name], with nothing after it")
			}
			out = fmt.Appendf(out, "\n[%s]", escape(line[1:len(line)-1]))
			inSection, inValue = true, false
		case strings.HasPrefix(line, "```"):
			return nil, refuse("a Markdown code fence was copied with the file")
		case separator < 0:
			return nil, refuse("expected `key = value`, and there is no =")
		case trim(line[:separator]) == "":
			return nil, refuse("there is no key before the =")
		case !inSection:
			return nil, refuse("a key comes before any section; start the file with [DEFAULT]")
		default:
			out = fmt.Appendf(out, "\n%s=%d,%s", escape(trim(line[:separator])), number, escape(unquote(trim(line[separator+1:]))))
			inValue = true
		}
	}
	return append(out, '\n'), nil
}

// isSpace is Python's idea of white space.
func isSpace(r rune) bool     { return unicode.IsSpace(r) || r >= 0x1c && r <= 0x1f }
func trim(text string) string { return strings.TrimFunc(text, isSpace) }

// unquote removes one matching pair of quotes. A lone quote is a pair to the Python agent.
func unquote(value string) string {
	if value == "" || value[0] != value[len(value)-1] || value[0] != '"' && value[0] != '\'' {
		return value
	}
	return value[1:max(len(value)-1, 1)]
}

func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "-", "%2D") }

func unescape(text string) string {
	plain, _ := url.QueryUnescape(text) // escape wrote it
	return plain
}
