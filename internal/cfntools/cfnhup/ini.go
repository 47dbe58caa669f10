package cfnhup

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	maxFileSize = 1 << 20
	// maxReferences is how deeply Python follows %(name)s.
	maxReferences = 10
)

// A section is an INI section, merged over the values of [DEFAULT].
type section struct {
	name   string
	values map[string]string
}

// readINI reads files in the dialect of Python's configparser, and merges them. The agent's INI library cannot:
// it gives meaning to backticks and quotes, which actions are full of.
func readINI(paths []string) ([]section, error) {
	all := parser{sections: []section{{name: "DEFAULT", values: map[string]string{}}}}
	for _, path := range paths {
		if err := all.addFile(path); err != nil {
			return nil, err
		}
	}

	defaults := all.sections[0].values
	sections := all.sections[1:]
	for i, own := range sections {
		sections[i].values = maps.Clone(defaults)
		maps.Copy(sections[i].values, own.values)
	}

	return sections, nil
}

// text returns a value, with %% and %(name)s replaced. Any other % stays, though Python would refuse it.
func (s section) text(key string) string { return s.expand(s.values[key], maxReferences) }

func (s section) expand(value string, depth int) string {
	size := len(value)

	return regexp.MustCompile(`%%|%\([^)]+\)s`).ReplaceAllStringFunc(value, func(reference string) string {
		if reference == "%%" {
			return "%"
		}

		named, known := s.values[strings.ToLower(reference[2:len(reference)-2])]
		if !known || depth == 0 || size > maxFileSize {
			return reference
		}

		expanded := s.expand(named, depth-1)
		size += len(expanded)

		return expanded
	})
}

// word returns a value that is no shell command, and so loses any comment after it, and any quotes.
func (s section) word(key string) string {
	value := regexp.MustCompile(`\s+[#;].*`).ReplaceAllString(s.text(key), "")

	return strings.Trim(value, "\"' \n")
}

// A parser collects sections, line by line.
type parser struct {
	sections []section
	// values belongs to the current section, and key names the value that the next line may continue.
	values map[string]string
	key    string
	// indent is the indentation of the line on which that value began.
	indent int
	// blanks counts the empty lines that belong to the value if it goes on.
	blanks int
}

func (p *parser) addFile(path string) error {
	data, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return err
	}
	if err := textfile.CheckMark(data); err != nil {
		return problem.New(problem.SettingsInvalid, "%s: %w", path, err)
	}

	p.values = nil
	p.key = ""
	for i, line := range strings.Split(string(textfile.Newlines(textfile.Decode(data))), "\n") {
		if err := p.addLine(line); err != nil {
			return problem.New(problem.SettingsInvalid, "%s:%d: %w", path, i+1, err)
		}
	}

	return nil
}

// addLine takes the next line. Its errors do not quote it, since an action may hold a password.
func (p *parser) addLine(line string) error {
	text := strings.TrimSpace(line)
	indent := strings.IndexFunc(line, func(c rune) bool { return !unicode.IsSpace(c) })

	switch {
	case text == "":
		p.blanks++

		return nil

	case text[0] == '#' || text[0] == ';':
		return nil

	case p.key != "" && indent > p.indent:
		p.values[p.key] += strings.Repeat("\n", p.blanks+1) + text
		p.blanks = 0

		return nil
	}

	p.indent = indent
	p.blanks = 0
	if end := strings.LastIndexByte(text, ']'); text[0] == '[' && end > 1 {
		p.openSection(strings.TrimSpace(text[1:end]))

		return nil
	}

	return p.addKey(text)
}

func (p *parser) openSection(name string) {
	at := slices.IndexFunc(p.sections, func(s section) bool { return s.name == name })
	if at < 0 {
		at = len(p.sections)
		p.sections = append(p.sections, section{name: name, values: map[string]string{}})
	}

	p.values = p.sections[at].values
	p.key = ""
}

func (p *parser) addKey(text string) error {
	separator := strings.IndexAny(text, "=:")
	if separator <= 0 {
		return errors.New("expected `key=value` or `[section]`")
	}
	if p.values == nil {
		return errors.New("a key comes before any [section]")
	}

	p.key = strings.ToLower(strings.TrimSpace(text[:separator]))
	p.values[p.key] = strings.TrimSpace(text[separator+1:])

	return nil
}
