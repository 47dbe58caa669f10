package jsondoc

import (
	"hash/maphash"
	"math"
	"strconv"
	"strings"
)

// Equal reports whether a and b have the same value. The order of keys is ignored and that of
// items counts; 1 equals 1.0 but not true; large integers compare exactly.
func Equal(a, b Value) bool {
	if a == b {
		return true
	}
	if a.Kind() != b.Kind() {
		return false
	}

	// The seed is new each time, so no pair of documents is likelier than any other to collide.
	seed := maphash.MakeSeed()
	first := hasher{cursor: cursor{text: a.text}, seed: seed}
	second := hasher{cursor: cursor{text: b.text}, seed: seed}

	return first.value() == second.value()
}

// A hasher hashes a value in one pass. Unlike Digest it sorts nothing, and so needs no memory.
type hasher struct {
	cursor
	seed maphash.Seed
}

func (h *hasher) value() uint64 {
	switch h.text[h.pos] {
	case '{':
		return h.object()
	case '[':
		return h.array()
	case '"':
		return maphash.String(h.seed, h.take(endOfString(h.text, h.pos)))
	}

	return maphash.String(h.seed, h.token())
}

func (h *hasher) array() uint64 {
	hash := uint64('[')
	for h.nextItem(']') {
		hash = h.pair(hash, h.value())
	}

	return hash
}

func (h *hasher) object() uint64 {
	var sum uint64 // which no order changes
	for h.nextItem('}') {
		key := maphash.String(h.seed, h.key())
		sum += h.pair(key, h.value())
	}

	return h.pair('{', sum)
}

func (h *hasher) pair(first, second uint64) uint64 {
	return maphash.Comparable(h.seed, [2]uint64{first, second})
}

// A cursor steps through a Value's text.
type cursor struct {
	text string
	pos  int
}

// nextItem steps over an opening bracket or a comma, and reports whether an item follows. If none
// does, it steps over the closer.
func (c *cursor) nextItem(closer byte) bool {
	if c.text[c.pos] != closer {
		c.pos++
	}

	if c.text[c.pos] == closer {
		c.pos++

		return false
	}

	return true
}

// key steps over a key and its colon, and returns them.
func (c *cursor) key() string { return c.take(endOfString(c.text, c.pos) + 1) }

// token steps over a number or a constant. A float that is whole is returned as the integer that it equals.
func (c *cursor) token() string {
	token := c.take(endOfValue(c.text, c.pos))
	if whole, isWhole := wholeFloat(token); isWhole {
		return strconv.FormatFloat(whole, 'f', 0, 64)
	}

	return token
}

func (c *cursor) take(end int) string {
	taken := c.text[c.pos:end]
	c.pos = end

	return taken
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
