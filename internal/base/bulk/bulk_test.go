package bulk

import (
	"bytes"
	"runtime"
	"testing"
)

func TestJoin(t *testing.T) {
	large := bytes.Repeat([]byte("x"), Large)

	for _, pieces := range [][][]byte{nil, {[]byte("one")}, {[]byte("a"), nil, large, []byte("z"), large}} {
		want := bytes.Join(pieces, nil)
		if got := Join(pieces); !bytes.Equal(got, want) {
			t.Errorf("%d pieces gave %d bytes, want %d", len(pieces), len(got), len(want))
		}
	}
}

func TestALargeBufferTakesThePlaceOfGarbage(t *testing.T) {
	const size = 8 * Large

	for range 3 {
		buffer := Make(size)

		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		if cap(buffer) < size || memory.HeapAlloc > size+Large {
			t.Errorf("room for %d bytes, in a heap of %d", cap(buffer), memory.HeapAlloc)
		}
		runtime.KeepAlive(buffer)
	}
}
