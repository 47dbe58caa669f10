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

	sections := l.sectionNames()
	seen := map[string]bool{}
	for _, e := range entries {
		origin := fmt.Sprintf("%s:%d", path, e.line)
		section, exact := sectionMeant(e.section)
		known := slices.Contains(sections, section)

		// A section is reported at its first key only.
		if !seen[e.section] && !known {
			l.warnOfUnknownSection(origin, e.section, sections)
		} else if !seen[e.section] && !exact {
			l.warn("%s: [%s] is read as [%s]", origin, e.section, section)
		}
		seen[e.section] = true

		if known {
			l.addKey(section, e.key, assignment{text: e.value, origin: origin, from: inFile, loose: !exact})
		}
	}

	return nil
}

func (l *Layers) sectionNames() []string {
	var names []string
	for _, s := range l.declared {
		names = append(names, s.Section)
	}

	return slices.Compact(names)
}

// sectionMeant returns a section's proper name, and whether the Python agent would read it so too.
// That folds the case of every section but DEFAULT.
func sectionMeant(written string) (name string, exact bool) {
	name = fold(written)
	if name == fold(Top) {
		return Top, written == Top
	}

	return name, strings.ToLower(written) == name
}

func (l *Layers) warnOfUnknownSection(origin, written string, sections []string) {
	suggestion := Nearest(written, sections)
	if suggestion != "" {
		suggestion = "[" + suggestion + "]"
	}

	l.warn("%s: the section [%.60s] is unknown, and is ignored%s", origin, written, didYouMean(suggestion))
}

// addKey gives a to the setting that key means, or warns that there is none.
func (l *Layers) addKey(section, key string, a assignment) {
	s := l.settingMeant(section, key)
	if s == nil {
		hint := didYouMean(l.suggestKey(section, key))
		l.warn("%s: the key %.60q is unknown in [%s], and is ignored%s", a.origin, key, section, hint)
		return
	}

	if key != s.Key && !slices.Contains(s.Aliases, key) {
		l.warn("%s: %s is read as %s", a.origin, key, s.Key)
		a.loose = true
	}

	l.warnOfSuspectValue(s, a)
	l.add(s.Name(), a)
}

func (l *Layers) settingMeant(section, key string) *Setting {
	folded := fold(key)
	for _, s := range l.declared {
		if s.Section == section && (s.Key == folded || slices.Contains(s.Aliases, key)) {
			return s
		}
	}

	return nil
}

// suggestKey returns a setting of that name in another section, or else the nearest in this one, or "".
func (l *Layers) suggestKey(section, key string) string {
	folded := fold(key)
	var neighbours []string
	for _, s := range l.declared {
		if s.Section == section {
			neighbours = append(neighbours, s.Key)
		} else if s.Key == folded || fold(s.Flag) == folded {
			return s.Key + " in [" + s.Section + "]"
		}
	}

	return Nearest(key, neighbours)
}

// warnOfSuspectValue warns of a value that is read as the Python agent reads it, but perhaps not as meant.
func (l *Layers) warnOfSuspectValue(s *Setting, a assignment) {
	// A shell command may well have several lines, and comments.
	isShell := s.Key == "command"
	_, continuation, _ := strings.Cut(a.text, "\n")

	switch {
	case continuation != "" && (!isShell || l.startsWithKey(continuation)):
		l.warn("%s: the indented line below is part of the value of %s; remove the indentation if it is a key",
			a.origin, s.Key)

	case !isShell && hasComment(a.text):
		l.warn("%s: what looks like a comment is part of the value of %s; a comment needs a line of its own",
			a.origin, s.Key)

	case continuation == "" && strings.Contains(a.text, " # "):
		l.warn("%s: what looks like a comment is part of the command, and is left to the shell", a.origin)

	case strings.HasPrefix(a.text, "“") || strings.HasPrefix(a.text, "‘"):
		l.warn("%s: the curly quotes are part of the value of %s", a.origin, s.Key)
	}
}

func (l *Layers) startsWithKey(text string) bool {
	key, _, _ := strings.Cut(text, "=")

	return slices.ContainsFunc(l.declared, func(s *Setting) bool { return s.Key == trim(key) })
}

func hasComment(value string) bool {
	marks := []string{" #", " ;", "\t#", "\t;"}

	return slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(value, mark) })
}
