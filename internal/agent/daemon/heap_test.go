package daemon

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestTrimsAreSpacedOutAndNeverLost(t *testing.T) {
	debug.FreeOSMemory()

	synctest.Test(t, func(t *testing.T) {
		var trims atomic.Int32
		trimmer := &heapTrimmer{trim: func() { trims.Add(1) }}
		want := func(when string, n int32) {
			t.Helper()
			if got := trims.Load(); got != n {
				t.Errorf("%s: %d trims, want %d", when, got, n)
			}
		}

		for range 5 {
			trimmer.request()
			time.Sleep(time.Second)
		}
		want("during a burst", 1)

		time.Sleep(time.Hour)
		want("after it", 2)

		trimmer.request()
		large := make([]byte, 2*largeHeap)
		trimmer.request()
		runtime.KeepAlive(large)
		want("with a large heap", 4)
	})
}
