// Package mustache fills Mustache templates as os-apply-config's pystache does: nothing is escaped, a value
// that is no string prints as Python's JSON, and truth is Python's.
package mustache

import (
	"bufio"
	"fmt"
	"io"
	"iter"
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
	// baseSteps, and one more for each byte of the data, is how many tags one template may pass, repeats included.
	// Sections inside one another multiply their lists' lengths, and could take years without printing a byte.
	baseSteps = 5_000_000
	// bytesPerStep is how much of the data can be scanned in about the time that a tag takes.
	bytesPerStep = 64
	// maxIndexed is how many values of repeated lists are kept in memory. Other lists are scanned on each pass.
	maxIndexed = 250_000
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

	r := renderer{out: bufio.NewWriter(out), keys: keys, maxSteps: baseSteps + len(data.Compact())}
	if err := r.render(tags, []*node{{value: data}}); err != nil {
		return err
	}

	return r.out.Flush()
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
	// items is set only for a list that sections pass over more than once.
	items  []*node
	passes int
}

type renderer struct {
	out *bufio.Writer
	// keys are the only members that are indexed.
	keys     map[string]bool
	indexed  int
	steps    int
	maxSteps int
}

// render takes the values that the open sections are at, the innermost last.
func (r *renderer) render(tags []*tag, stack []*node) error {
	for _, t := range tags {
		if _, err := r.out.WriteString(t.before); err != nil {
			return err
		}
		if err := r.renderTag(t, stack); err != nil {
			return err
		}

		r.steps++
		if r.steps > r.maxSteps {
			return fmt.Errorf("its sections repeat past the limit of %d steps", r.maxSteps)
		}
	}

	return nil
}

func (r *renderer) renderTag(t *tag, stack []*node) error {
	switch {
	case t.isVariable():
		_, err := r.out.WriteString(r.find(t.name, stack).value.Text())

		return err

	case t.sigil == "^" && !isTrue(r.find(t.name, stack).value):
		return r.render(t.body, stack)

	case t.sigil == "#":
		return r.renderSection(t.body, r.find(t.name, stack), stack)
	}

	return nil
}

// renderSection renders body for each item of a list, or once for any other value that is true.
func (r *renderer) renderSection(body []*tag, n *node, stack []*node) error {
	if !isTrue(n.value) {
		return nil
	}

	stack = append(stack, n)
	if n.value.Kind() != jsondoc.Array {
		return r.render(body, stack)
	}

	n.passes++
	if n.passes == 2 {
		n.items = r.indexItems(n.value)
	}

	items := slices.Values(n.items)
	if n.items == nil {
		items = r.scanItems(n.value)
	}

	return r.renderItems(body, items, stack)
}

// renderItems renders body with each item in turn as the innermost value of stack.
func (r *renderer) renderItems(body []*tag, items iter.Seq[*node], stack []*node) error {
	for item := range items {
		stack[len(stack)-1] = item
		if err := r.render(body, stack); err != nil {
			return err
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

	r.countScan(n.value)

	n.members = map[string]*node{}
	for key, member := range n.value.Members() {
		if r.keys[key] {
			n.members[key] = &node{value: member}
		}
	}

	return n.members
}

// scanItems yields a new node for each item of list, so that a list of any length takes the memory of one item.
func (r *renderer) scanItems(list jsondoc.Value) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		r.countScan(list)

		for item := range list.Items() {
			if !yield(&node{value: item}) {
				return
			}
		}
	}
}

// indexItems returns the nodes of all the items of list, or nil if there is no room to keep them.
func (r *renderer) indexItems(list jsondoc.Value) []*node {
	var items []*node
	indexed := r.indexed

	for item := range r.scanItems(list) {
		indexed += 1 + len(r.membersOf(item))
		if indexed > maxIndexed {
			return nil
		}

		items = append(items, item)
	}
	r.indexed = indexed

	return items
}

func (r *renderer) countScan(value jsondoc.Value) { r.steps += len(value.Compact()) / bytesPerStep }

// isTrue judges a value as Python does.
func isTrue(value jsondoc.Value) bool {
	switch value.Compact() {
	case "null", "false", "0", "0.0", "-0.0", `""`, "[]", "{}":
		return false
	}

	return true
}
