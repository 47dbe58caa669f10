package render

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/cbroglie/mustache"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// An expansion fills one template with the data. The library's own renderer prints and judges values
// as Go does, and its use of reflection would add 2 MB to the binary and to the service's memory.
type expansion struct {
	template template
	// scopes holds the data, and then the value of each section that is open.
	scopes []*node
	out    *output
	steps  int
}

// A node is a value of the data, with an index of its members once one has been asked for.
type node struct {
	value   jsondoc.Value
	members map[string]*node
}

// expand renders a Mustache template.
func expand(source []byte, data *node, out *output) error {
	parsed, err := parseTemplate(source)
	if err != nil {
		return err
	}

	e := expansion{template: parsed, scopes: []*node{data}, out: out}

	return e.addTags(parsed.tags)
}

func (e *expansion) addTags(tags []mustache.Tag) error {
	if err := e.step(); err != nil {
		return err
	}

	for _, t := range tags {
		if err := e.addTag(t); err != nil {
			return err
		}
	}

	return nil
}

func (e *expansion) addTag(t mustache.Tag) error {
	if err := e.step(); err != nil {
		return err
	}

	if t.Type() == mustache.Partial {
		index, _ := strconv.Atoi(t.Name()) // the scanner wrote it
		_, err := io.WriteString(e.out, e.template.texts[index])

		return err
	}

	found := e.find(t.Name())
	switch {
	case t.Type() == mustache.Variable:
		_, err := io.WriteString(e.out, found.value.Text())

		return err

	case t.Type() == mustache.Section && isTrue(found.value):
		return e.addSection(t.Tags(), found)

	case t.Type() == mustache.InvertedSection && !isTrue(found.value):
		return e.addTags(t.Tags())
	}

	return nil
}

// addSection adds tags once for each item of a list, and once for any other value.
func (e *expansion) addSection(tags []mustache.Tag, subject *node) error {
	if subject.value.Kind() != jsondoc.Array {
		return e.addInScope(tags, subject)
	}

	e.countReading(subject.value.Compact())
	for item := range subject.value.Items() {
		if err := e.addInScope(tags, &node{value: item}); err != nil {
			return err
		}
	}

	return nil
}

func (e *expansion) addInScope(tags []mustache.Tag, scope *node) error {
	e.scopes = append(e.scopes, scope)
	err := e.addTags(tags)
	e.scopes = e.scopes[:len(e.scopes)-1]

	return err
}

// find returns a node with an absent value if the name leads nowhere. Only the first key of a dotted
// name is looked for in the outer scopes.
func (e *expansion) find(name string) *node {
	if name == "." {
		return e.scopes[len(e.scopes)-1]
	}

	first, rest, isDotted := strings.Cut(name, ".")

	var found *node
	for _, scope := range slices.Backward(e.scopes) {
		found = e.member(scope, first)
		if found != nil {
			break
		}
	}

	for found != nil && isDotted {
		first, rest, isDotted = strings.Cut(rest, ".")
		found = e.member(found, first)
	}

	if found == nil {
		return &node{}
	}

	return found
}

// member returns nil if parent has no such key.
func (e *expansion) member(parent *node, key string) *node {
	e.countReading(key)

	if parent.members == nil && parent.value.Kind() == jsondoc.Object {
		e.countReading(parent.value.Compact())

		parent.members = map[string]*node{}
		for name, value := range parent.value.Members() {
			parent.members[name] = &node{value: value}
		}
	}

	return parent.members[key]
}

func (e *expansion) countReading(text string) { e.steps += 1 + len(text)/bytesPerStep }

func (e *expansion) step() error {
	e.steps++
	if e.steps > maxSteps {
		return fmt.Errorf("its sections repeat past the limit of %d steps", maxSteps)
	}

	return nil
}

// isTrue judges a value as Python does.
func isTrue(value jsondoc.Value) bool {
	switch value.Compact() {
	case "null", "false", "0", "0.0", "-0.0", `""`, "[]", "{}":
		return false
	}

	return true
}
