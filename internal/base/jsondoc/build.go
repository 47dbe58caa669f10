package jsondoc

import (
	"strconv"
	"strings"
	"unicode/utf16"
)

// The characters that have a short escape, and the letter that follows the backslash for each.
const (
	escaped       = "\"\\\b\f\n\r\t"
	escapeLetters = "\"\\bfnrt"
)

// A Member is a key and its value.
type Member struct {
	Key   string
	Value Value
}

// NewString returns s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func NewString(s string) Value {
	out := append(make([]byte, 0, len(s)+2), '"')
	for _, r := range s {
		out = appendRune(out, r)
	}
	return Value{string(append(out, '"'))}
}

// NewInt returns n as a JSON number.
func NewInt(n int) Value { return Value{strconv.Itoa(n)} }

// NewArray returns a list of items.
func NewArray(items ...Value) Value {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.Compact()
	}
	return Value{"[" + strings.Join(texts, ",") + "]"}
}

// NewObject returns an object of members. A repeated key keeps its first place and its last value.
func NewObject(members ...Member) Value {
	var b objectBuilder
	for _, m := range members {
		b.set(NewString(m.Key).text, m.Value)
	}
	return b.value()
}

// Merge merges objects at their top level: a later one's value wins.
func Merge(objects ...Value) Value {
	if len(objects) == 1 {
		return objects[0]
	}
	return rebuild(objects...)
}

// With returns the object v with key set to value.
func (v Value) With(key string, value Value) Value { return Merge(v, NewObject(Member{key, value})) }

func rebuild(objects ...Value) Value {
	var b objectBuilder
	for _, object := range objects {
		for key, member := range object.quotedMembers() {
			b.set(key, member)
		}
	}
	return b.value()
}

type objectBuilder struct {
	keys   []string
	values map[string]Value
}

func (b *objectBuilder) set(quotedKey string, value Value) {
	if b.values == nil {
		b.values = map[string]Value{}
	}
	if _, seen := b.values[quotedKey]; !seen {
		b.keys = append(b.keys, quotedKey)
	}
	b.values[quotedKey] = value
}

func (b *objectBuilder) value() Value {
	parts := []string{"{"}
	for i, key := range b.keys {
		if i > 0 {
			parts = append(parts, ",")
		}
		parts = append(parts, key, ":", b.values[key].Compact())
	}
	return Value{strings.Join(append(parts, "}"), "")}
}

// appendRune appends r as Python writes it inside a string. r may be half a surrogate pair.
func appendRune(out []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	switch {
	case r >= ' ' && r < 0x7f && r != '"' && r != '\\':
		return append(out, byte(r))
	case r > 0xffff:
		high, low := utf16.EncodeRune(r)
		return appendRune(appendRune(out, high), low)
	case r < 0x7f && strings.IndexByte(escaped, byte(r)) >= 0:
		return append(out, '\\', escapeLetters[strings.IndexByte(escaped, byte(r))])
	}
	return append(out, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
}
