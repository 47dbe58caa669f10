package jsondoc

import (
	"crypto/sha256"
	"math"
	"strconv"
	"strings"
)

// Equal reports whether a and b have the same value. The order of keys is ignored and that of
// items counts; 1 equals 1.0 but not true; large integers compare exactly.
func Equal(a, b Value) bool {
	return a == b || a.Digest() == b.Digest()
}

// Digest returns a hash that is the same for values that are Equal. It is stored, so it must not change.
func (v Value) Digest() [sha256.Size]byte {
	c := canonicalizer{text: v.text}
	if v.text != "" {
		c.writeValue()
	}

	return sha256.Sum256(c.out)
}

// A canonicalizer rewrites a value in one pass, replacing each object by a hash of its sorted
// members, so that the work does not grow with the depth.
type canonicalizer struct {
	text string
	pos  int // in text
	out  []byte
}

func (c *canonicalizer) writeValue() {
	switch c.text[c.pos] {
	case '{':
		c.writeObject()
	case '[':
		c.writeArray()
	case '"':
		c.copyTo(endOfString(c.text, c.pos))
	default:
		c.writeToken()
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
		c.copyTo(endOfString(c.text, c.pos) + 1) // the key and its colon
		c.writeValue()
		c.out = append(c.out, ',')
		members = append(members, span{from: from, to: len(c.out)})
	}

	sortSpans(members, c.out)
	hash := sha256.New()
	for _, member := range members {
		hash.Write(member.of(c.out))
	}

	c.out = append(c.out[:start], '{')
	c.out = hash.Sum(c.out)
}

// writeToken writes a number or a constant. A float that is whole is written as the integer that it equals.
func (c *canonicalizer) writeToken() {
	end := endOfValue(c.text, c.pos)

	whole, isWhole := wholeFloat(c.text[c.pos:end])
	if !isWhole {
		c.copyTo(end)

		return
	}

	c.out = strconv.AppendFloat(c.out, whole, 'f', 0, 64)
	c.pos = end
}

func wholeFloat(token string) (float64, bool) {
	if !strings.ContainsAny(token, ".e") {
		return 0, false
	}

	f, err := strconv.ParseFloat(token, 64)
	if err != nil || f != math.Trunc(f) {
		return 0, false
	}
	if f == 0 {
		return 0, true // drops the sign of -0.0
	}

	return f, true
}

// nextItem steps over an opening bracket or a comma, and reports whether an item follows. If none
// does, it steps over the closer.
func (c *canonicalizer) nextItem(closer byte) bool {
	if c.text[c.pos] != closer {
		c.pos++
	}

	if c.text[c.pos] == closer {
		c.pos++

		return false
	}

	return true
}

func (c *canonicalizer) copyTo(end int) {
	c.out = append(c.out, c.text[c.pos:end]...)
	c.pos = end
}
