package cfnhup

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"

	"gopkg.in/ini.v1"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	maxFileSize = 1 << 20
	// maxReferences is how deeply Python follows %(name)s.
	maxReferences = 10
)

// A section is one of the files', with the values of [DEFAULT] beneath its own.
type section struct {
	name   string
	values map[string]string
}

// readINI reads files in the dialect of Python's configparser, and merges them.
func readINI(paths []string) ([]section, error) {
	var all normaliser
	for _, path := range paths {
		if err := all.addFile(path); err != nil {
			return nil, err
		}
	}

	file, err := ini.Load(append(all.out, '\n'))
	if err != nil {
		return nil, problem.New(problem.SettingsInvalid, "%s: they are not INI files", strings.Join(paths, ", "))
	}

	var sections []section
	for _, parsed := range file.Sections() {
		if parsed.Name() == ini.DefaultSection {
			continue
		}

		s := section{name: unescape(parsed.Name()), values: map[string]string{}}
		for _, key := range append(file.Section(ini.DefaultSection).Keys(), parsed.Keys()...) {
			s.values[unescape(key.Name())] = unescape(key.Value())
		}
		sections = append(sections, s)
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

// A normaliser rewrites files so that ini.v1 reads them as configparser would. No set of the library's options
// does: it gives meaning to backticks and quotes, which actions are full of. So each name and value is escaped.
type normaliser struct {
	out       []byte
	inSection bool
	inValue   bool
	// indent is that of the line on which the value began.
	indent int
	// blanks counts the empty lines that belong to the value if it goes on.
	blanks int
}

func (n *normaliser) addFile(path string) error {
	data, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return err
	}
	if err := textfile.CheckMark(data); err != nil {
		return problem.New(problem.SettingsInvalid, "%s: %w", path, err)
	}

	n.inSection = false
	n.inValue = false
	for i, line := range strings.Split(string(textfile.Newlines(textfile.Decode(data))), "\n") {
		if err := n.addLine(line); err != nil {
			return problem.New(problem.SettingsInvalid, "%s:%d: %w", path, i+1, err)
		}
	}

	return nil
}

// addLine takes the next line. Its errors do not quote it, since an action may hold a password.
func (n *normaliser) addLine(line string) error {
	text := strings.TrimSpace(line)
	indent := strings.IndexFunc(line, func(c rune) bool { return !unicode.IsSpace(c) })

	switch {
	case text == "":
		n.blanks++

		return nil

	case text[0] == '#' || text[0] == ';':
		return nil

	case n.inValue && indent > n.indent:
		n.out = append(n.out, escape(strings.Repeat("\n", n.blanks+1)+text)...)
		n.blanks = 0

		return nil
	}

	n.indent = indent
	n.blanks = 0
	if end := strings.LastIndexByte(text, ']'); text[0] == '[' && end > 1 {
		n.out = fmt.Appendf(n.out, "\n[%s]", escape(strings.TrimSpace(text[1:end])))
		n.inSection = true
		n.inValue = false

		return nil
	}

	return n.addKey(text)
}

func (n *normaliser) addKey(text string) error {
	separator := strings.IndexAny(text, "=:")
	if separator <= 0 {
		return errors.New("expected `key=value` or `[section]`")
	}
	if !n.inSection {
		return errors.New("a key comes before any [section]")
	}

	key := strings.ToLower(strings.TrimSpace(text[:separator]))
	n.out = fmt.Appendf(n.out, "\n%s=%s", escape(key), escape(strings.TrimSpace(text[separator+1:])))
	n.inValue = true

	return nil
}

// escape also hides dots, by which the library would make one section inherit from another.
func escape(text string) string {
	return strings.NewReplacer("-", "%2D", ".", "%2E").Replace(url.QueryEscape(text))
}

func unescape(text string) string {
	plain, _ := url.QueryUnescape(text) // escape wrote it

	return plain
}
