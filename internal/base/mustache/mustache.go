// Package mustache fills Mustache templates as os-apply-config's pystache does: nothing is escaped, a value
// that is no string prints as Python's JSON, and truth is Python's.
package mustache

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

const (
	// maxTags is how many tags a template may have, and maxNesting how many sections may be open at once,
	// or parts a dotted name may have.
	maxTags    = 100_000
	maxNesting = 100
	// maxValues is how many values of the data one template may reach.
	maxValues = 250_000
	// maxSteps is how many tags one template may pass, repeats included. Sections inside one another
	// multiply their lists' lengths, and could take years without printing a byte.
	maxSteps = 2_000_000
)

// Render writes the template source, filled from data, to out. It stops at out's first error, which is how a
// caller bounds the size. Its own errors name a line or a limit, and never hold a value from data.
func Render(out io.Writer, source string, data jsondoc.Value) error {
	if err := checkUTF8(source); err != nil {
		return err
	}

	tags, keys, err := parse(source)
	if err != nil {
		return err
	}

	r := renderer{out: out, keys: keys}

	return r.render(tags, []*node{{value: data}})
}

func checkUTF8(text string) error {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) {
			return fmt.Errorf("line %d: the text is not UTF-8; save the file as UTF-8", number)
		}
	}

	return nil
}

// A node is a value with an index of its parts, made on first use. A jsondoc.Value scans its text for each lookup.
type node struct {
	value   jsondoc.Value
	members map[string]*node
	items   []*node
}

type renderer struct {
	out io.Writer
	// keys are the only members that are indexed.
	keys   map[string]bool
	values int
	steps  int
}

// render takes the values that the open sections are at, the innermost last.
func (r *renderer) render(tags []*tag, stack []*node) error {
	for _, t := range tags {
		if _, err := io.WriteString(r.out, t.before); err != nil {
			return err
		}
		if err := r.renderTag(t, stack); err != nil {
			return err
		}

		r.steps++
		if r.steps > maxSteps {
			return fmt.Errorf("its sections repeat past the limit of %d steps", maxSteps)
		}
		if r.values > maxValues {
			return fmt.Errorf("its sections reach more than the limit of %d values", maxValues)
		}
	}

	return nil
}

func (r *renderer) renderTag(t *tag, stack []*node) error {
	switch {
	case t.isVariable():
		_, err := io.WriteString(r.out, r.find(t.name, stack).value.Text())

		return err

	case t.sigil == "^" && !isTrue(r.find(t.name, stack).value):
		return r.render(t.body, stack)

	case t.sigil == "#":
		for _, item := range r.itemsOf(r.find(t.name, stack)) {
			if err := r.render(t.body, append(stack, item)); err != nil {
				return err
			}
		}
	}

	return nil
}

// find returns the node of a dotted name, which has an absent value if there is none. The innermost value that
// has the name's first key decides.
func (r *renderer) find(name string, stack []*node) *node {
	if name == "." {
		return stack[len(stack)-1]
	}

	first, _, _ := strings.Cut(name, ".")
	var found *node
	for _, found = range slices.Backward(stack) {
		if r.membersOf(found)[first] != nil {
			break
		}
	}

	for key := range strings.SplitSeq(name, ".") {
		found = r.membersOf(found)[key]
		if found == nil {
			return &node{}
		}
	}

	return found
}

func (r *renderer) membersOf(n *node) map[string]*node {
	if n.members != nil || n.value.Kind() != jsondoc.Object {
		return n.members
	}

	n.members = map[string]*node{}
	for key, member := range n.value.Members() {
		if r.keys[key] {
			n.members[key] = &node{value: member}
			r.values++
		}
	}

	return n.members
}

// itemsOf returns the values that a section is rendered with, one after another.
func (r *renderer) itemsOf(n *node) []*node {
	if n.items != nil || !isTrue(n.value) {
		return n.items
	}
	if n.value.Kind() != jsondoc.Array {
		return []*node{n}
	}

	for item := range n.value.Items() {
		n.items = append(n.items, &node{value: item})
		r.values++
		if r.values > maxValues {
			break // render refuses the template at its next tag
		}
	}

	return n.items
}

// isTrue judges a value as Python does.
func isTrue(value jsondoc.Value) bool {
	switch value.Compact() {
	case "null", "false", "0", "0.0", "-0.0", `""`, "[]", "{}":
		return false
	}

	return true
}
