package jsondoc

import (
	"bytes"
	"crypto/sha256"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Equal reports whether a and b have the same value. The order of keys is ignored and that of
// items counts; 1 equals 1.0 but not true; large integers compare exactly.
func Equal(a, b Value) bool { return a == b || a.Digest() == b.Digest() }

// Digest returns a hash that is the same for values that are Equal.
func (v Value) Digest() [sha256.Size]byte {
	c := canonicalizer{text: v.text}
	if v.text != "" {
		c.value()
	}
	return sha256.Sum256(c.out)
}

// A canonicalizer rewrites a value in one pass, replacing each object by a hash of its sorted
// members, so that the work does not grow with the depth.
type canonicalizer struct {
	text string
	i    int
	out  []byte
}

func (c *canonicalizer) value() {
	switch c.text[c.i] {
	case '{':
		c.object()
	case '[':
		c.out = append(c.out, '[')
		for c.next(']') {
			c.value()
			c.out = append(c.out, ',')
		}
		c.out = append(c.out, ']')
	case '"':
		c.copyTo(endOfString(c.text, c.i))
	default:
		end := endOfValue(c.text, c.i)
		if token := c.text[c.i:end]; strings.ContainsAny(token, ".e") {
			if f, err := strconv.ParseFloat(token, 64); err == nil && f == math.Trunc(f) {
				if f == 0 {
					f = 0 // drops the sign of -0.0
				}
				c.out, c.i = strconv.AppendFloat(c.out, f, 'f', 0, 64), end
			}
		}
		c.copyTo(end)
	}
}

func (c *canonicalizer) object() {
	start := len(c.out)
	var members []span
	for c.next('}') {
		from := len(c.out)
		c.copyTo(endOfString(c.text, c.i) + 1)
		c.value()
		c.out = append(c.out, ',')
		members = append(members, span{from, len(c.out)})
	}
	slices.SortFunc(members, func(a, b span) int { return bytes.Compare(c.out[a.from:a.to], c.out[b.from:b.to]) })
	hash := sha256.New()
	for _, m := range members {
		hash.Write(c.out[m.from:m.to])
	}
	c.out = hash.Sum(append(c.out[:start], '{'))
}

// next steps over an opening bracket or a comma, and reports whether an item follows. If none
// does, it steps over the closer.
func (c *canonicalizer) next(closer byte) bool {
	if c.text[c.i] != closer {
		c.i++
	}
	if c.text[c.i] == closer {
		c.i++
		return false
	}
	return true
}

func (c *canonicalizer) copyTo(end int) {
	c.out, c.i = append(c.out, c.text[c.i:end]...), end
}
