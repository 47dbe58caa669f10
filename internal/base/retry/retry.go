// Package retry lets whoever schedules work say how hard to try, and whoever does it say when to
// come back, without either knowing the other.
package retry

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"
)

// A Policy says how to retry a passing fault. The zero Policy does not retry.
type Policy struct {
	Retries int
	// Until, if set, is when retrying stops. An attempt that has begun keeps its own timeout.
	Until time.Time
	// MaxWait caps each wait, including one that a server asks for.
	MaxWait time.Duration
}

// For returns the Policy of a one-shot run, which keeps trying for a time.
func For(window, maxWait time.Duration) Policy {
	return Policy{Retries: math.MaxInt32, Until: time.Now().Add(window), MaxWait: maxWait}
}

// Wait returns how long to wait before retry number n, counting from 0, or false if there is to be
// none. asked is how long the server asked us to wait.
func (p Policy) Wait(n int, asked time.Duration) (time.Duration, bool) {
	step := 500 * time.Millisecond << min(n, 4)
	wait := min(max(step/2+rand.N(step), asked), p.MaxWait)
	if !p.Until.IsZero() {
		wait = min(wait, time.Until(p.Until))
	}
	return wait, n < p.Retries && (p.Until.IsZero() || wait > 0)
}

type key struct{}

// With returns a context whose requests follow policy.
func With(ctx context.Context, policy Policy) context.Context {
	return context.WithValue(ctx, key{}, policy)
}

// From returns ctx's policy.
func From(ctx context.Context) Policy {
	policy, _ := ctx.Value(key{}).(Policy)
	return policy
}

type laterError struct {
	error
	after time.Duration
}

func (e laterError) Unwrap() error { return e.error }

// Later marks err as a fault that may pass. after is how long the server asked us to wait, or 0.
func Later(err error, after time.Duration) error { return laterError{err, after} }

// Passing reports whether err was marked by Later, and with what wait.
func Passing(err error) (after time.Duration, ok bool) {
	later, ok := errors.AsType[laterError](err)
	return later.after, ok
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
