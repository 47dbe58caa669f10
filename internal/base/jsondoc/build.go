package jsondoc

import "strconv"

// A Member is a key and its value.
type Member struct {
	Key   string
	Value Value
}

// NewString returns s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func NewString(s string) Value {
	out := make([]byte, 0, len(s)+2)
	out = append(out, '"')
	for _, r := range s {
		out = appendRune(out, r)
	}
	out = append(out, '"')

	return Value{text: string(out)}
}

// NewInt returns n as a JSON number.
func NewInt(n int) Value {
	return Value{text: strconv.Itoa(n)}
}

// NewArray returns a list of items.
func NewArray(items ...Value) Value { return OutlineValues(items...).Value() }

// NewObject returns an object of members. A repeated key keeps its first place and its last value.
func NewObject(members ...Member) Value {
	var builder objectBuilder
	for _, member := range members {
		builder.set(NewString(member.Key).text, member.Value)
	}

	return builder.value()
}

// Merge merges objects at their top level: a later one's value wins.
func Merge(objects ...Value) Value {
	if len(objects) == 1 {
		return objects[0]
	}

	return rebuild(objects...)
}

// With returns the object v with key set to value.
func (v Value) With(key string, value Value) Value {
	return Merge(v, NewObject(Member{Key: key, Value: value}))
}

// rebuild returns one object of all the members of objects, with no key repeated.
func rebuild(objects ...Value) Value {
	var builder objectBuilder
	for _, object := range objects {
		for key, member := range object.quotedMembers() {
			builder.set(key, member)
		}
	}

	return builder.value()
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
	members := make([]Outline, len(b.keys))
	for i, key := range b.keys {
		members[i] = outlineMember(key, b.values[key].Outline())
	}

	return enclose("{}", members).Value()
}
