// Package retry has the back-off that every retry uses. A Policy in the context tells a request how long to
// retry, and Retryable tells the scheduler which errors are worth a retry.
package retry

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"
)

// Backoff returns pause number n, counting from 0, of a series that doubles from first up to longest.
// The caller adds any jitter.
func Backoff(first, longest time.Duration, n int) time.Duration {
	if first > longest>>n {
		return longest
	}

	return first << n
}

// A Policy says how to retry a transient fault. The zero Policy does not retry.
type Policy struct {
	Retries int
	// Until, if set, is when retrying stops. An attempt that has begun keeps its own timeout.
	Until time.Time
	// LongerTimeoutUntil is how late a request that timed out may be made again with a longer timeout.
	LongerTimeoutUntil time.Time
	// MaxWait caps each wait, including one that a server asks for.
	MaxWait time.Duration
	// Slow says that the server is known to be slow, so that the first attempt gets the longest timeout.
	Slow bool
}

// For returns the Policy of a one-shot run, which keeps trying for a time. A request that takes all of
// that time is still made once more.
func For(window, maxWait time.Duration) Policy {
	until := time.Now().Add(window)

	return Policy{Retries: math.MaxInt32, Until: until, LongerTimeoutUntil: until.Add(window), MaxWait: maxWait}
}

// Wait returns how long to wait before retry number n, counting from 0, or false if there is to be
// none. asked is how long the server asked us to wait.
func (p Policy) Wait(n int, asked time.Duration) (time.Duration, bool) {
	const (
		firstStep   = 500 * time.Millisecond
		longestStep = 8 * time.Second
	)

	// The jitter keeps guests that failed together from coming back together.
	step := Backoff(firstStep, longestStep, n)
	wait := step/2 + rand.N(step)
	wait = max(wait, asked)
	wait = min(wait, p.MaxWait)

	hasRetries := n < p.Retries
	if p.Until.IsZero() {
		return wait, hasRetries
	}

	wait = min(wait, time.Until(p.Until))

	return wait, hasRetries && wait > 0
}

// RetryWithLongerTimeout reports whether a request that failed with err is to be made again at once. A one-shot run
// has no later request that could profit from a longer timeout.
func (p Policy) RetryWithLongerTimeout(err error) bool {
	_, wasRaised := errors.AsType[timeoutRaisedError](err)

	return wasRaised && time.Now().Before(p.LongerTimeoutUntil)
}

type timeoutRaisedError struct{ error }

func (e timeoutRaisedError) Unwrap() error { return e.error }

// TimeoutRaised marks err as the timeout of a server that was reached, and that the next attempt gives more time.
func TimeoutRaised(err error) error { return timeoutRaisedError{error: err} }

type policyKey struct{}

// With returns a context whose requests follow policy.
func With(ctx context.Context, policy Policy) context.Context {
	return context.WithValue(ctx, policyKey{}, policy)
}

// From returns ctx's policy.
func From(ctx context.Context) Policy {
	policy, _ := ctx.Value(policyKey{}).(Policy)

	return policy
}

type retryableError struct {
	error
	after time.Duration
}

func (e retryableError) Unwrap() error { return e.error }

// Retryable marks err as a fault that may pass. after is how long the server asked us to wait, or 0.
func Retryable(err error, after time.Duration) error {
	return retryableError{error: err, after: after}
}

// IsRetryable reports whether err was marked by Retryable, and with what wait.
func IsRetryable(err error) (after time.Duration, ok bool) {
	retryable, ok := errors.AsType[retryableError](err)

	return retryable.after, ok
}

// Sleep waits for d, and reports false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()

	select {
	case <-ctx.Done():
		return false
	case <-timer.C:
		return true
	}
}
