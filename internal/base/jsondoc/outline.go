package jsondoc

import "strings"

// An Outline is a list or an object that only points to the values in it. It lets a large document be
// written inside an envelope, or without some of its items, and never be copied.
type Outline struct {
	parts []string
}

// A Field is a Member of an Outline.
type Field struct {
	Key   string
	Value Outline
}

// Outline returns v as one.
func (v Value) Outline() Outline { return Outline{parts: []string{v.Compact()}} }

// OutlineArray returns a list of items.
func OutlineArray(items ...Outline) Outline { return enclose("[]", items) }

// OutlineValues returns a list of items.
func OutlineValues(items ...Value) Outline {
	outlines := make([]Outline, len(items))
	for i, item := range items {
		outlines[i] = item.Outline()
	}

	return OutlineArray(outlines...)
}

// OutlineObject returns an object of fields, whose keys must differ.
func OutlineObject(fields ...Field) Outline {
	members := make([]Outline, len(fields))
	for i, field := range fields {
		members[i] = outlineMember(NewString(field.Key).text, field.Value)
	}

	return enclose("{}", members)
}

// Replacing returns the object v with other values for some of its keys.
func (v Value) Replacing(values map[string]Outline) Outline {
	var members []Outline
	for key, member := range v.quotedMembers() {
		value, replaced := values[unquote(key)]
		if !replaced {
			value = member.Outline()
		}

		members = append(members, outlineMember(key, value))
	}

	return enclose("{}", members)
}

func outlineMember(quotedKey string, value Outline) Outline {
	return Outline{parts: append([]string{quotedKey, ":"}, value.parts...)}
}

// enclose puts commas between items, and the two brackets around them.
func enclose(brackets string, items []Outline) Outline {
	if len(items) == 0 {
		return Outline{parts: []string{brackets}}
	}

	parts := []string{brackets[:1]}
	for i, item := range items {
		if i > 0 {
			parts = append(parts, ",")
		}
		parts = append(parts, item.parts...)
	}

	return Outline{parts: append(parts, brackets[1:])}
}

// Value copies o into a Value, each part once.
func (o Outline) Value() Value { return Value{text: strings.Join(o.parts, "")} }

func (o Outline) size() int {
	size := 0
	for _, part := range o.parts {
		size += len(part)
	}

	return size
}
