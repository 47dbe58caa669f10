// Package retry lets whoever schedules work say how hard to try, and whoever does it say when to
// come back, without either knowing the other.
package retry

import (
	"context"
	"errors"
	"math"
	"time"
)

// UntilDeadline is the number of retries of a caller that is bounded by its context alone.
const UntilDeadline = math.MaxInt32

// A Policy says how to retry a passing fault. The zero Policy does not retry.
type Policy struct {
	Retries int
	// MaxWait caps each wait, including one that a server asks for.
	MaxWait time.Duration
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
