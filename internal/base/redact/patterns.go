package redact

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sort"
)

// hashFactor is that of Fibonacci hashing.
const hashFactor = 0x9e3779b1

// A patternSet finds any of many patterns in one pass over a text. Each has at least minSecret bytes.
type patternSet struct {
	sorted []string
	// filter has a bit set for the hash of each pattern's first four bytes, and shift gives that hash its width.
	filter []uint64
	shift  uint
}

func newPatternSet(patterns []string) patternSet {
	slices.Sort(patterns)
	patterns = slices.Compact(patterns)

	// About one bit in a thousand is set, until the filter would outgrow the processor's cache.
	width := min(bits.Len(uint(len(patterns)))+10, 21)
	set := patternSet{sorted: patterns, filter: make([]uint64, 1<<width/64), shift: uint(32 - width)}
	for _, pattern := range patterns {
		hash := binary.BigEndian.Uint32([]byte(pattern[:minSecret])) * hashFactor >> set.shift
		set.filter[hash/64] |= 1 << (hash % 64)
	}

	return set
}

// skip returns the first place in text, from start on, at which a pattern may begin.
func (s *patternSet) skip(text []byte, start int) int {
	if len(text)-start < minSecret {
		return start
	}

	const last = minSecret - 1
	window := binary.BigEndian.Uint32(text[start:]) >> 8
	for i, b := range text[start+last:] {
		window = window<<8 | uint32(b)
		if hash := window * hashFactor >> (s.shift % 32); s.filter[hash/64]&(1<<(hash%64)) != 0 {
			return start + i
		}
	}

	return len(text) - last
}

// after returns the index of the first pattern that sorts after text.
func (s *patternSet) after(text []byte) int {
	return sort.Search(len(s.sorted), func(i int) bool { return s.sorted[i] > string(text) })
}

// longestAt returns the length of the longest pattern that text starts with, or 0.
func (s *patternSet) longestAt(text []byte) int {
	for len(text) >= minSecret {
		next := s.after(text)
		if next == 0 {
			break
		}

		// If text does not start with its neighbour, it can start only with a start of that neighbour.
		neighbour := s.sorted[next-1]
		shared := 0
		for shared < len(neighbour) && neighbour[shared] == text[shared] {
			shared++
		}
		if shared == len(neighbour) {
			return shared
		}

		text = text[:shared]
	}

	return 0
}

// continues reports whether text is the start of a longer pattern.
func (s *patternSet) continues(text []byte) bool {
	if len(text) >= maxPattern {
		return false
	}

	next := s.after(text)

	return next < len(s.sorted) && len(s.sorted[next]) > len(text) && s.sorted[next][:len(text)] == string(text)
}
