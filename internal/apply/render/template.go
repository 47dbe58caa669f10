package render

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cbroglie/mustache"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// The library is given delimiters that UTF-8 cannot hold, so that it sees a tag exactly where pystache,
// the Mustache of os-apply-config, sees one.
const (
	opener = "\xfe"
	closer = "\xff"
	// setDelimiters is followed by text, as every tag is, so that the library finds no tag alone on its line.
	setDelimiters = "{{=" + opener + " " + closer + "=}} text"
)

// A template is a parsed Mustache template. The library's tags leave out the text between them, so
// each piece of text is there as a partial, whose name is its index in texts.
type template struct {
	tags  []mustache.Tag
	texts []string
}

// parseTemplate returns errors that start with a line number.
func parseTemplate(source []byte) (template, error) {
	// Python reads text so: a template with CRLF gives a file with LF.
	source = textfile.Newlines(source)
	if err := checkUTF8(source); err != nil {
		return template{}, err
	}

	s := scanner{source: string(source), pattern: tagPattern("{{", "}}"), line: 1}
	if err := s.scan(); err != nil {
		return template{}, fmt.Errorf("line %d: %w", s.line, err)
	}

	const raw = true
	parsed, err := mustache.ParseStringPartialsRaw(s.out.String(), &mustache.StaticProvider{}, raw)
	if err != nil {
		return template{}, err
	}

	return template{tags: parsed.Tags(), texts: s.texts}, nil
}

func checkUTF8(text []byte) error {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) {
			return fmt.Errorf("line %d: the text is not UTF-8; save the file as UTF-8", number)
		}
	}

	return nil
}

// tagPattern has a pair of groups, sigil and name, for each form of a tag. What it does not match,
// such as an opening delimiter that nothing closes, is text.
func tagPattern(left, right string) *regexp.Regexp {
	const gap = `[\s\v\x1c-\x1f\x85\pZ]*`

	forms := []string{
		`(=)` + gap + `(.+?)` + gap + `=`,
		`(\{)` + gap + `(.+?)` + gap + `\}`,
		`([#^/!>&]?)` + gap + `((?s).+?)`,
	}
	anyForm := "(?:" + strings.Join(forms, "|") + ")"

	return regexp.MustCompile(regexp.QuoteMeta(left) + gap + anyForm + gap + regexp.QuoteMeta(right))
}

// A scanner rewrites a template for the library, with each tag on the line that it came from.
type scanner struct {
	source  string
	pattern *regexp.Regexp
	// position is how much of source has been rewritten, and line is the line there.
	position int
	line     int
	depth    int
	tags     int

	out   strings.Builder
	texts []string
}

// A tag is what stands between two delimiters.
type tag struct {
	// sigil is "" for a plain variable.
	sigil, name string
	// start and end are places in the source.
	start, end int
}

func (t tag) isVariable() bool { return t.sigil == "" || t.sigil == "&" || t.sigil == "{" }

func (s *scanner) scan() error {
	s.out.WriteString(setDelimiters)

	for {
		next, found := s.findTag()
		if !found {
			s.addText(len(s.source))

			return nil
		}

		s.addText(next.start)
		if err := s.addTag(next); err != nil {
			return err
		}
		s.advance(next.end)
	}
}

func (s *scanner) findTag() (tag, bool) {
	rest := s.source[s.position:]
	match := s.pattern.FindStringSubmatchIndex(rest)
	if match == nil {
		return tag{}, false
	}

	groups := match[2:]
	for groups[0] < 0 {
		groups = groups[4:]
	}

	found := tag{
		sigil: rest[groups[0]:groups[1]],
		name:  rest[groups[2]:groups[3]],
		start: s.position + match[0],
		end:   s.position + match[1],
	}

	return s.withItsLine(found), true
}

// withItsLine widens a tag that prints nothing over its line, if it has that to itself. For pystache,
// blanks may come before it but not after it.
func (s *scanner) withItsLine(t tag) tag {
	start := s.position + len(strings.TrimRight(s.source[s.position:t.start], " \t"))
	startsLine := start == 0 || s.source[start-1] == '\n'
	endsLine := t.end == len(s.source) || s.source[t.end] == '\n'

	if startsLine && endsLine && !t.isVariable() {
		t.start = start
		t.end = min(t.end+1, len(s.source))
	}

	return t
}

func (s *scanner) addText(end int) {
	if end == s.position {
		return
	}

	s.write(">", strconv.Itoa(len(s.texts)))
	s.texts = append(s.texts, s.source[s.position:end])
	s.advance(end)
}

func (s *scanner) addTag(t tag) error {
	s.tags++
	if s.tags > maxTags {
		return fmt.Errorf("there are more tags than the limit of %d", maxTags)
	}

	switch t.sigil {
	case "!", ">":
		// A partial is always empty, so that no template reads another file.

	case "=":
		delimiters := strings.Fields(t.name)
		if len(delimiters) < 2 {
			return fmt.Errorf("%q is not two delimiters with a space between them", t.name)
		}
		s.pattern = tagPattern(delimiters[0], delimiters[1])

	case "#", "^":
		s.depth++
		if s.depth > maxNesting {
			return fmt.Errorf("sections are nested deeper than the limit of %d", maxNesting)
		}
		s.write(t.sigil, t.name)

	case "/":
		s.depth--
		s.write(t.sigil, t.name)

	default:
		s.write("&", t.name)
	}

	return nil
}

// write keeps a name's line breaks from the library, which would count them.
func (s *scanner) write(sigil, name string) {
	s.out.WriteString(opener + sigil + strings.ReplaceAll(name, "\n", `\n`) + closer + "text")
}

func (s *scanner) advance(end int) {
	breaks := strings.Count(s.source[s.position:end], "\n")
	s.out.WriteString(strings.Repeat("\n", breaks))
	s.line += breaks
	s.position = end
}
