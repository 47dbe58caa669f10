package results_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func manyItems(n int) []string {
	var items []string
	for i := range n {
		items = append(items, item(fmt.Sprint("d", i), ""))
	}

	return items
}

func TestABurstOfResultsMakesOnePollForEachBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const batches, batchSize = 4, 32

		r := newRig(t)
		r.useHook(func(hook.Job) {})

		// The answers come one by one, and each outdates a poll that began before it.
		var count atomic.Int64
		r.answer = func(context.Context, signal.Signal) error {
			time.Sleep(time.Duration(count.Add(1)%batchSize+1) * 10 * time.Millisecond)

			return nil
		}

		// The first result goes alone.
		r.run(0, 1+batches*batchSize, manyItems(1+batches*batchSize)...)
		testkit.Equal(t, "polls", r.polls, 1+batches)
	})
}

func TestAResultOfABurstIsSentWhileTheNextDeploymentRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)

		sentMeanwhile := 0
		r.useHook(func(job hook.Job) {
			if job.Deployment.ID == "d19" {
				time.Sleep(time.Minute)
				r.with(func() { sentMeanwhile = len(r.sent) })
			}
		})

		r.run(0, 20, manyItems(20)...)
		testkit.Equal(t, "signals during the last run", sentMeanwhile, 19)
	})
}
