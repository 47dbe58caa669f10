package render

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"github.com/cbroglie/mustache"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// A view is a JSON value as the library sees it. The library would print values and judge their truth
// as Go does, so a translated tag names an aspect of the view, which has Python's answer.
type view map[string]any

// The keys of a view.
const (
	// textKey has what a variable prints.
	textKey = "text"
	// itemsKey has the views that a section is rendered with, one after another. A false value has none.
	itemsKey = "items"
	// memberPrefix comes before the key of each member of an object.
	memberPrefix = "_"
)

// itself is the name of the value that the innermost section is at.
const itself = "."

// expand renders a Mustache template.
func expand(source []byte, data jsondoc.Value, out *output) error {
	// Python reads text so: a file with CRLF gives one with LF.
	source = textfile.Newlines(source)
	if err := checkUTF8(source); err != nil {
		return err
	}

	translated, err := translate(string(source))
	if err != nil {
		return err
	}

	const raw = true
	noPartials := &mustache.StaticProvider{}
	template, err := mustache.ParseStringPartialsRaw(translated.text.String(), noPartials, raw)
	if err != nil {
		return err
	}

	builder := viewBuilder{template: translated}
	root := builder.build(data, false)
	if builder.count > maxValues {
		return fmt.Errorf("its sections reach more than the limit of %d values", maxValues)
	}

	// The library drops the error of writing a variable, but goes on to write the text after it.
	return template.FRender(&pacer{out: out}, root)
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

// A viewBuilder makes views of only those values that one template can name, since a view is far
// larger than its JSON. It stops once count has passed maxValues.
type viewBuilder struct {
	template *translation
	count    int
}

// build leaves out a list's items unless a section may go through them.
func (b *viewBuilder) build(value jsondoc.Value, isSection bool) view {
	b.count++
	v := view{textKey: printed{value: value}}

	for key, member := range value.Members() {
		if b.template.keys[key] && b.count <= maxValues {
			v[memberPrefix+key] = b.build(member, b.template.sections[key])
		}
	}

	var items []view
	switch {
	case value.Kind() == jsondoc.Array && isSection:
		items = b.buildItems(value)
	case isTrue(value):
		items = []view{v}
	}
	v[itemsKey] = items

	return v
}

func (b *viewBuilder) buildItems(list jsondoc.Value) []view {
	var items []view
	for item := range list.Items() {
		if b.count > maxValues {
			break
		}

		items = append(items, b.build(item, b.template.sections[itself]))
	}

	return items
}

// isTrue judges a value as Python does.
func isTrue(value jsondoc.Value) bool {
	switch value.Compact() {
	case "null", "false", "0", "0.0", "-0.0", `""`, "[]", "{}":
		return false
	}

	return true
}

// A printed puts off making a value's text until a variable wants it.
type printed struct {
	value jsondoc.Value
}

func (p printed) String() string { return p.value.Text() }
