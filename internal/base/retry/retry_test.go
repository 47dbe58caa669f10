package retry_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestWaitsDoubleWithJitterUpToABound(t *testing.T) {
	policy := retry.Policy{Retries: 100, MaxWait: time.Hour}

	for n, milliseconds := range []time.Duration{500, 1000, 2000, 4000, 8000, 8000} {
		step := milliseconds * time.Millisecond
		seen := map[time.Duration]bool{}

		for range 100 {
			wait, again := policy.Wait(n, 0)
			if !again || wait < step/2 || wait >= step*3/2 {
				t.Fatalf("retry %d waits %s, %v; want about %s", n, wait, again, step)
			}
			seen[wait] = true
		}

		testkit.Equal(t, "the waits differ", len(seen) > 1, true)
	}
}

func TestTheServerIsObeyedUpToMaxWait(t *testing.T) {
	policy := retry.Policy{Retries: 1, MaxWait: time.Minute}

	for asked, want := range map[time.Duration]time.Duration{9 * time.Second: 9 * time.Second, time.Hour: time.Minute} {
		wait, _ := policy.Wait(0, asked)
		testkit.Equal(t, "wait", wait, want)
	}
}

func TestRetriesAreCounted(t *testing.T) {
	for n, want := range []bool{true, true, false} {
		_, again := retry.Policy{Retries: 2}.Wait(n, 0)
		testkit.Equal(t, fmt.Sprint("retry ", n), again, want)
	}

	_, again := retry.From(t.Context()).Wait(0, 0)
	testkit.Equal(t, "a retry without a policy", again, false)
}

func TestAOneShotPolicyEndsWithItsWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := retry.From(retry.With(t.Context(), retry.For(10*time.Second, time.Minute)))

		wait, again := policy.Wait(1000, time.Hour)
		testkit.Equal(t, "the last wait", wait, 10*time.Second)
		testkit.Equal(t, "a retry within the window", again, true)

		time.Sleep(wait)
		_, again = policy.Wait(0, 0)
		testkit.Equal(t, "a retry at its end", again, false)
	})
}

func TestLaterSurvivesWrapping(t *testing.T) {
	err := fmt.Errorf("poll: %w", retry.Retryable(io.EOF, time.Second))

	after, retryable := retry.IsRetryable(err)
	testkit.Equal(t, "retryable", retryable, true)
	testkit.Equal(t, "after", after, time.Second)
	testkit.Equal(t, "keeps the cause", errors.Is(err, io.EOF), true)

	_, retryable = retry.IsRetryable(io.EOF)
	testkit.Equal(t, "an unmarked error passes", retryable, false)
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := time.Now()

		testkit.Equal(t, "a short sleep", retry.Sleep(ctx, time.Second), true)
		testkit.Equal(t, "time taken", time.Since(began), time.Second)

		testkit.Equal(t, "a long sleep", retry.Sleep(ctx, time.Hour), false)
		testkit.Equal(t, "time taken", time.Since(began), time.Minute)
	})
}

func TestBackoffDoublesUpToItsBoundAndNeverOverflows(t *testing.T) {
	for n, want := range map[int]time.Duration{0: 1, 1: 2, 4: 16, 5: 30, 34: 30, 63: 30, 64: 30, 1 << 30: 30} {
		testkit.Equal(t, fmt.Sprint("pause ", n), retry.Backoff(time.Second, 30*time.Second, n), want*time.Second)
	}

	testkit.Equal(t, "a first pause above the bound", retry.Backoff(time.Hour, time.Second, 0), time.Second)
}
