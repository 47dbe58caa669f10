package jsondoc

import (
	"crypto/sha256"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/bulk"
)

// Digest returns a hash that is the same for values that are Equal. It is stored, so it must not change.
func (v Value) Digest() [sha256.Size]byte {
	// A hash is longer than a small object. A buffer that had to grow would be in memory twice.
	objects := strings.Count(v.text, `{"`)
	room := max(len(v.text), objects*len(`{,`)+objects*sha256.Size)

	c := canonicalizer{cursor: cursor{text: v.text}, out: bulk.Make(room + room/8)}
	if v.text != "" {
		c.writeValue()
	}

	return sha256.Sum256(c.out)
}

// A canonicalizer rewrites a value in one pass, replacing each object by a hash of its sorted
// members, so that the work does not grow with the depth.
type canonicalizer struct {
	cursor
	out []byte
}

func (c *canonicalizer) writeValue() {
	switch c.text[c.pos] {
	case '{':
		c.writeObject()
	case '[':
		c.writeArray()
	case '"':
		c.out = append(c.out, c.take(endOfString(c.text, c.pos))...)
	default:
		c.out = append(c.out, c.token()...)
	}
}

func (c *canonicalizer) writeArray() {
	c.out = append(c.out, '[')
	for c.nextItem(']') {
		c.writeValue()
		c.out = append(c.out, ',')
	}
	c.out = append(c.out, ']')
}

func (c *canonicalizer) writeObject() {
	start := len(c.out)

	var members []span
	for c.nextItem('}') {
		from := len(c.out)
		c.out = append(c.out, c.key()...)
		c.writeValue()
		c.out = append(c.out, ',')
		members = append(members, spanOf(from, len(c.out)))
	}

	sortSpans(members, c.out)
	hash := sha256.New()
	for _, member := range members {
		hash.Write(member.of(c.out))
	}

	c.out = append(c.out[:start], '{')
	c.out = hash.Sum(c.out)
}
