package render

import (
	"fmt"
	"regexp"
	"strings"
)

// The library gets a template with delimiters that UTF-8 cannot hold, so that it sees a tag exactly
// where os-apply-config sees one.
const (
	opener        = "\xfe"
	closer        = "\xff"
	setDelimiters = "{{=" + opener + " " + closer + "=}}\n"
	emptyComment  = opener + "!" + closer
)

// A translation is a template, rewritten so that the library renders it as pystache renders the
// original. pystache is the Mustache of os-apply-config.
type translation struct {
	text strings.Builder
	// keys are those that its names are made of, and sections those that end the name of a section.
	keys     map[string]bool
	sections map[string]bool

	pattern *regexp.Regexp
	open    []tag
	tags    int
}

// A tag is what stands between two delimiters.
type tag struct {
	// sigil is "" for a plain variable.
	sigil string
	name  string
	line  int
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

// translate takes UTF-8 whose lines end in LF.
func translate(source string) (*translation, error) {
	t := &translation{keys: map[string]bool{}, sections: map[string]bool{}, pattern: tagPattern("{{", "}}")}
	t.text.WriteString(setDelimiters)

	line := 1
	for {
		match := t.pattern.FindStringSubmatchIndex(source)
		if match == nil {
			break
		}

		before := source[:match[0]]
		whole := source[match[0]:match[1]]
		after := source[match[1]:]

		t.text.WriteString(before)
		line += strings.Count(before, "\n")

		found := tagAt(source, match)
		found.line = line
		if err := t.add(found); err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}

		// For pystache, a tag that blanks follow does not have its line to itself.
		if strings.HasPrefix(after, " ") || strings.HasPrefix(after, "\t") {
			t.text.WriteString(emptyComment)
		}

		line += strings.Count(whole, "\n")
		source = after
	}
	t.text.WriteString(source)

	if len(t.open) > 0 {
		last := t.open[len(t.open)-1]

		return nil, fmt.Errorf("line %d: the section %q has no closing tag", last.line, last.name)
	}

	return t, nil
}

// tagAt returns the tag that tagPattern matched in source.
func tagAt(source string, match []int) tag {
	groups := match[2:]
	for groups[0] < 0 {
		groups = groups[4:]
	}

	return tag{sigil: source[groups[0]:groups[1]], name: source[groups[2]:groups[3]]}
}

func (t *translation) add(found tag) error {
	t.tags++
	if t.tags > maxTags {
		return fmt.Errorf("there are more tags than the limit of %d", maxTags)
	}
	if found.sigil != "!" && strings.Count(found.name, ".") >= maxNesting {
		return fmt.Errorf("a name has more parts than the limit of %d", maxNesting)
	}

	switch found.sigil {
	case "#", "^":
		return t.openSection(found)

	case "/":
		return t.closeSection(found)

	case "=":
		return t.changeDelimiters(found)

	case "!", ">":
		// A partial is always empty, so that no template reads another file.
		t.text.WriteString(emptyComment)

	default:
		t.write("&", found.name, textKey)
	}

	return nil
}

func (t *translation) openSection(found tag) error {
	if len(t.open) == maxNesting {
		return fmt.Errorf("sections are nested deeper than the limit of %d", maxNesting)
	}
	t.open = append(t.open, found)

	lastKey := found.name[strings.LastIndexByte(found.name, '.')+1:]
	if found.name == itself {
		lastKey = itself
	}
	t.sections[lastKey] = true

	t.write(found.sigil, found.name, itemsKey)

	return nil
}

func (t *translation) closeSection(found tag) error {
	if len(t.open) == 0 {
		return fmt.Errorf("the section %q is closed, but was never opened", found.name)
	}

	last := t.open[len(t.open)-1]
	if last.name != found.name {
		return fmt.Errorf("the section %q is closed, but the open one is %q, from line %d",
			found.name, last.name, last.line)
	}
	t.open = t.open[:len(t.open)-1]

	t.write("/", found.name, itemsKey)

	return nil
}

func (t *translation) changeDelimiters(found tag) error {
	delimiters := strings.Fields(found.name)
	if len(delimiters) < 2 {
		return fmt.Errorf("%q is not two delimiters with a space between them", found.name)
	}

	t.pattern = tagPattern(delimiters[0], delimiters[1])
	t.text.WriteString(emptyComment)

	return nil
}

// write adds a tag for one aspect of the view that name leads to.
func (t *translation) write(sigil, name, aspect string) {
	t.text.WriteString(opener + sigil)

	if name != itself {
		for key := range strings.SplitSeq(name, ".") {
			t.keys[key] = true
			t.text.WriteString(memberPrefix + key + ".")
		}
	}

	t.text.WriteString(aspect + closer)
}
