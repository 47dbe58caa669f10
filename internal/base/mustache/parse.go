package mustache

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
)

// A tag is a piece of a template: what stands between two delimiters, with the text before it.
type tag struct {
	before string
	// sigil is "" for a plain variable.
	sigil string
	name  string
	line  int
	// body is what a section holds. Its last tag is the closing one.
	body []*tag
}

func (t *tag) isVariable() bool { return t.sigil == "" || t.sigil == "&" || t.sigil == "{" }

type parser struct {
	pattern *regexp.Regexp
	// open holds the whole template, and then the sections that are open.
	open []*tag
	tags int
	// keys are those that the template's names are made of.
	keys map[string]bool
}

// usualPattern is compiled once, since that costs more than parsing most templates.
var usualPattern = sync.OnceValue(func() *regexp.Regexp { return tagPattern("{{", "}}") })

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

// parse returns the tags at the top of a template, and the keys that all its tags name.
func parse(source string) ([]*tag, map[string]bool, error) {
	top := &tag{}
	p := parser{pattern: usualPattern(), open: []*tag{top}, keys: map[string]bool{}}

	line := 1
	startsLine := true
	for {
		match := p.pattern.FindStringSubmatchIndex(source)
		if match == nil {
			break
		}

		found := tagAt(source, match)
		found.line = line + strings.Count(found.before, "\n")
		if err := p.add(found); err != nil {
			return nil, nil, fmt.Errorf("line %d: %w", found.line, err)
		}

		rest := source[match[1]:]
		rest, startsLine = dropOwnLine(found, startsLine, rest)
		line += strings.Count(source[:len(source)-len(rest)], "\n")
		source = rest
	}

	if last := p.open[len(p.open)-1]; last != top {
		return nil, nil, fmt.Errorf("line %d: the section %q has no closing tag", last.line, last.name)
	}

	return append(top.body, &tag{before: source, sigil: "!"}), p.keys, nil
}

// tagAt returns the tag that tagPattern matched in source.
func tagAt(source string, match []int) *tag {
	groups := match[2:]
	for groups[0] < 0 {
		groups = groups[4:]
	}

	return &tag{before: source[:match[0]], sigil: source[groups[0]:groups[1]], name: source[groups[2]:groups[3]]}
}

// dropOwnLine leaves out the indent and the line break of a tag that is alone on its line, unless the tag is a
// variable. startsLine says that the text before the tag starts a line. For pystache, a tag that blanks follow
// is not alone.
func dropOwnLine(found *tag, startsLine bool, after string) (rest string, isDropped bool) {
	before := strings.TrimRight(found.before, " \t")
	rest = strings.TrimPrefix(strings.TrimPrefix(after, "\r"), "\n")

	isFirst := before == "" && startsLine || strings.HasSuffix(before, "\n")
	isLast := after == "" || len(rest) < len(after)
	if found.isVariable() || !isFirst || !isLast {
		return after, false
	}

	found.before = before

	return rest, true
}

func (p *parser) add(found *tag) error {
	p.tags++
	if p.tags > maxTags {
		return fmt.Errorf("there are more tags than the limit of %d", maxTags)
	}

	section := p.open[len(p.open)-1]
	section.body = append(section.body, found)

	switch found.sigil {
	case "!", ">":
		// A partial is always empty, so that no template reads another file.
		return nil

	case "=":
		return p.changeDelimiters(found)

	case "/":
		return p.closeSection(found)

	case "#", "^":
		if len(p.open) > maxNesting {
			return fmt.Errorf("sections are nested deeper than the limit of %d", maxNesting)
		}
		p.open = append(p.open, found)
	}

	if strings.Count(found.name, ".") >= maxNesting {
		return fmt.Errorf("a name has more parts than the limit of %d", maxNesting)
	}
	for key := range strings.SplitSeq(found.name, ".") {
		p.keys[key] = true
	}

	return nil
}

func (p *parser) closeSection(found *tag) error {
	if len(p.open) == 1 {
		return fmt.Errorf("the section %q is closed, but was never opened", found.name)
	}

	last := p.open[len(p.open)-1]
	if last.name != found.name {
		return fmt.Errorf("the section %q is closed, but the open one is %q, from line %d",
			found.name, last.name, last.line)
	}
	p.open = p.open[:len(p.open)-1]

	return nil
}

func (p *parser) changeDelimiters(found *tag) error {
	delimiters := strings.Fields(found.name)
	if len(delimiters) < 2 {
		return fmt.Errorf("%q is not two delimiters with a space between them", found.name)
	}

	p.pattern = tagPattern(delimiters[0], delimiters[1])

	return nil
}
