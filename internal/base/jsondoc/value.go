// Package jsondoc holds JSON the way Python's json module does, so that the cache has the same
// bytes as the Python agent's: keys keep their order, integers are exact at any size, and NaN and
// Infinity pass through. encoding/json can do none of these.
package jsondoc

import (
	"iter"
	"strings"
)

// A Value is an immutable JSON value. It is kept as compact ASCII text, so that it costs little
// more memory than its source and == is a quick test for "the very same". The zero Value stands
// for an absent one.
type Value struct {
	text string
}

// A Kind is a JSON type.
type Kind string

// The kinds, as a message would name them.
const (
	Absent Kind = "nothing"
	Null   Kind = "null"
	Bool   Kind = "a boolean"
	Number Kind = "a number"
	String Kind = "a string"
	Array  Kind = "a list"
	Object Kind = "an object"
)

// Kind returns v's type.
func (v Value) Kind() Kind {
	if v.text == "" {
		return Absent
	}

	switch v.text[0] {
	case '{':
		return Object
	case '[':
		return Array
	case '"':
		return String
	case 't', 'f':
		return Bool
	case 'n':
		return Null
	}

	return Number
}

// IsSet reports whether v is neither absent nor null.
func (v Value) IsSet() bool {
	return v.text != "" && v.text != "null"
}

// Compact returns v as JSON without spaces.
func (v Value) Compact() string {
	if v.text == "" {
		return "null"
	}

	return v.text
}

// Clone returns a copy of v that does not keep the document it came from in memory.
func (v Value) Clone() Value {
	return Value{text: strings.Clone(v.text)}
}

// Text returns a string's contents, "" for null or absent, and anything else as one line of JSON.
func (v Value) Text() string {
	switch v.Kind() {
	case String:
		return unquote(v.text)
	case Null, Absent:
		return ""
	}

	return v.Line()
}

// Get follows keys down through objects. The result is absent if one of them is missing.
func (v Value) Get(keys ...string) Value {
	for _, key := range keys {
		v = v.member(key)
	}

	return v
}

func (v Value) member(key string) Value {
	for name, member := range v.Members() {
		if name == key {
			return member
		}
	}

	return Value{}
}

// Members yields an object's members in order, and nothing for another kind.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for key, member := range v.quotedMembers() {
			if !yield(unquote(key), member) {
				return
			}
		}
	}
}

func (v Value) quotedMembers() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if v.Kind() != Object {
			return
		}

		for start := 1; start < len(v.text)-1; {
			colon := endOfString(v.text, start)
			end := endOfValue(v.text, colon+1)
			if !yield(v.text[start:colon], Value{text: v.text[colon+1 : end]}) {
				return
			}

			start = end + 1
		}
	}
}

// Items yields a list's items in order, and nothing for another kind.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind() != Array {
			return
		}

		for start := 1; start < len(v.text)-1; {
			end := endOfValue(v.text, start)
			if !yield(Value{text: v.text[start:end]}) {
				return
			}

			start = end + 1
		}
	}
}

// MarshalJSON lets a Value be part of a struct that encoding/json writes.
func (v Value) MarshalJSON() ([]byte, error) {
	return []byte(v.Compact()), nil
}

// UnmarshalJSON lets a Value be part of a struct that encoding/json reads.
func (v *Value) UnmarshalJSON(data []byte) error {
	parsed, err := Parse(data)
	*v = parsed

	return err
}

// endOfString returns the index after the string that starts at text[i].
func endOfString(text string, i int) int {
	for {
		i += 1 + strings.IndexByte(text[i+1:], '"')

		// The quote is escaped if an odd number of backslashes comes before it.
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}

// endOfValue returns the index after the value that starts at text[i].
func endOfValue(text string, i int) int {
	for depth := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = endOfString(text, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return i
			}
			depth--
		case ',':
			if depth == 0 {
				return i
			}
		}
	}

	return i
}
