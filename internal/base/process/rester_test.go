package process

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestRestsAreSpacedOutAndNeverLost(t *testing.T) {
	debug.FreeOSMemory()

	synctest.Test(t, func(t *testing.T) {
		var rests atomic.Int32
		rester := &Rester{Rest: func() { rests.Add(1) }}
		want := func(when string, n int32) {
			t.Helper()
			if got := rests.Load(); got != n {
				t.Errorf("%s: %d rests, want %d", when, got, n)
			}
		}

		for range 5 {
			rester.Request()
			time.Sleep(time.Second)
		}
		want("during a burst", 1)

		time.Sleep(time.Hour)
		want("after it", 2)

		rester.Request()
		large := make([]byte, 2*largeHeap)
		rester.Request()
		runtime.KeepAlive(large)
		want("with a large heap", 4)
	})
}
