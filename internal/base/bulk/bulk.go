// Package bulk makes the few buffers that can be as large as the metadata.
//
// Left to itself, the garbage collector lets the heap grow to twice what is in use, and frees an old
// buffer only after the new one has been made. In a small guest that is the difference between working
// and being killed.
package bulk

import "runtime/debug"

// Large is the size from which a second copy of something is worth avoiding.
const Large = 4 << 20

// Make returns an empty buffer with room for size bytes.
func Make(size int) []byte {
	if size >= Large {
		// Frequent collections are cheap from now on, since most of the heap holds no pointers.
		debug.SetGCPercent(10)
		debug.FreeOSMemory()
	}

	return make([]byte, 0, size)
}

// Join returns the pieces as one buffer. It empties pieces as it goes, so that they and the whole are
// never in memory together.
func Join(pieces [][]byte) []byte {
	if len(pieces) == 1 {
		return pieces[0]
	}

	size := 0
	for _, piece := range pieces {
		size += len(piece)
	}

	whole := Make(size)
	freed := 0
	for i := range pieces {
		whole = append(whole, pieces[i]...)
		pieces[i] = nil

		if len(whole)-freed >= Large {
			debug.FreeOSMemory()
			freed = len(whole)
		}
	}

	return whole
}
