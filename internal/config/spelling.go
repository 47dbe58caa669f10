package config

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// addFile records a file's entries, reading names as they were meant.
func (l *Layers) addFile(path string, data []byte) error {
	entries, err := parseINI(path, data)
	if err != nil {
		return err
	}
	l.files = append(l.files, path)
	if !bytes.Equal(textfile.Decode(data), data) {
		l.warn("%s has a byte-order mark (BOM) or is UTF-16; it is read as meant", path)
	}
	var sections []string
	for _, s := range l.declared {
		sections = append(sections, s.Section)
	}
	sections = slices.Compact(sections)
	reported := map[string]bool{}
	for _, e := range entries {
		at := fmt.Sprintf("%s:%d", path, e.line)
		section := fold(e.section)
		if section == fold(Top) {
			section = Top
		}
		// Python folds the case of every section but DEFAULT.
		exact := e.section == section || section != Top && strings.ToLower(e.section) == section
		if !slices.Contains(sections, section) {
			if !reported[e.section] {
				l.warn("%s: the section [%.60s] is unknown, and is ignored%s", at, e.section, suggest("[", Nearest(e.section, sections), "]"))
			}
			reported[e.section] = true
			continue
		}
		if !exact && !reported[e.section] {
			l.warn("%s: [%s] is read as [%s]", at, e.section, section)
			reported[e.section] = true
		}
		s := l.lookUp(at, section, e.key)
		if s == nil {
			continue
		}
		if e.key != s.Key && !slices.Contains(s.Aliases, e.key) {
			l.warn("%s: %s is read as %s", at, e.key, s.Key)
			exact = false
		}
		l.suspect(at, s, e.value)
		l.add(s.Name(), assignment{text: e.value, origin: at, from: inFile, loose: !exact})
	}
	return nil
}

// lookUp returns the setting that key means, or warns and returns nil.
func (l *Layers) lookUp(at, section, key string) *Setting {
	var keys []string
	hint := ""
	for _, s := range l.declared {
		switch {
		case s.Section == section && (s.Key == fold(key) || slices.Contains(s.Aliases, key)):
			return s
		case s.Section == section:
			keys = append(keys, s.Key)
		case hint == "" && (s.Key == fold(key) || fold(s.Flag) == fold(key)):
			hint = suggest("", s.Key+" in ["+s.Section+"]", "")
		}
	}
	if hint == "" {
		hint = suggest("", Nearest(key, keys), "")
	}
	l.warn("%s: the key %.60q is unknown in [%s], and is ignored%s", at, key, section, hint)
	return nil
}

func suggest(before, name, after string) string {
	if name == "" {
		return ""
	}
	return "; did you mean " + before + name + after + "?"
}

// suspect warns of a value that is read as the Python agent reads it, but perhaps not as meant.
func (l *Layers) suspect(at string, s *Setting, value string) {
	isShell := s.Key == "command"
	_, continued, _ := strings.Cut(value, "\n")
	key, _, _ := strings.Cut(continued, "=")
	switch {
	case continued != "" && (!isShell || slices.ContainsFunc(l.declared, func(d *Setting) bool { return d.Key == trim(key) })):
		l.warn("%s: the indented line below is part of the value of %s; remove the indentation if it is a key", at, s.Key)
	case !isShell && hasComment(value):
		l.warn("%s: what looks like a comment is part of the value of %s; a comment needs a line of its own", at, s.Key)
	case continued == "" && strings.Contains(value, " # "):
		l.warn("%s: what looks like a comment is part of the command, and is left to the shell", at)
	case strings.HasPrefix(value, "“") || strings.HasPrefix(value, "‘"):
		l.warn("%s: the curly quotes are part of the value of %s", at, s.Key)
	}
}

func hasComment(value string) bool {
	return slices.ContainsFunc([]string{" #", " ;", "\t#", "\t;"}, func(mark string) bool { return strings.Contains(value, mark) })
}
