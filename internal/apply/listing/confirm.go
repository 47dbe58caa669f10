package listing

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
)

const (
	// longestWait is how far off the service's next poll may be for Confirm to wait for it. It covers
	// the default polling interval.
	longestWait = 40 * time.Second
	// lookInterval is how often Confirm looks at the service meanwhile.
	lookInterval = 50 * time.Millisecond
)

// ErrNoTransport says that there is no way to ask Heat, so that the files are all there is to go by.
var ErrNoTransport = errors.New("no transport to Heat is configured")

// ErrUnconfirmed is in the chain of the error of a poll that Confirm needed.
var ErrUnconfirmed = errors.New("no poll has shown that Heat still waits for it")

// A poll is one that we made ourselves.
type poll struct {
	began time.Time
	err   error
}

// Confirm returns once a poll that began after the call has succeeded, so that Newest is what Heat
// lists now. Where it can, it waits for the service's next poll rather than add one.
func (t *Tracker) Confirm(ctx context.Context) error {
	// No poll says anything about a list that the agent read from the guest's own files.
	if t.fromAgent && t.opts.Handover != nil && !t.opts.Given.FromHeat() {
		return nil
	}

	since := time.Now()
	for t.opts.Handover != nil && t.opts.Handover.Service {
		polled, ok := t.followed(t.service())

		switch {
		case ok && lastPollOf(polled).After(since):
			return nil
		case ok && polled.Failing && polled.LastError.Time.After(since):
			return unconfirmed(errorOf(polled.LastError))
		case !ok || polled.NextPoll == nil || time.Until(*polled.NextPoll) > longestWait:
			return t.pollSince(ctx, since)
		case !retry.Sleep(ctx, lookInterval):
			return context.Cause(ctx)
		}
	}

	return t.pollSince(ctx, since)
}

// pollSince polls, unless another caller has done so since the given time.
func (t *Tracker) pollSince(ctx context.Context, since time.Time) error {
	select {
	case t.polling <- struct{}{}:
		defer func() { <-t.polling }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}

	if !t.lastPoll.began.After(since) {
		began := time.Now()
		t.lastPoll = poll{began: began, err: t.poll(ctx, began)}
	}

	return t.lastPoll.err
}

func (t *Tracker) poll(ctx context.Context, began time.Time) error {
	// What was saved before this poll must not pass for news after it.
	t.Newest()

	docs, err := t.opts.Poll(ctx)
	if err != nil && !errors.Is(err, ErrNoTransport) {
		return unconfirmed(err)
	}

	t.mu.Lock()
	defer t.mu.Unlock()

	t.asOf = began
	polled := In(docs)
	if err == nil && (polled.FromHeat() || t.opts.Given.FromHeat()) {
		t.newest = polled
		t.fromOwnPoll = true
	}

	return nil
}

func unconfirmed(err error) error {
	return fmt.Errorf("%w: %w", ErrUnconfirmed, err)
}

func errorOf(fault *status.Fault) error {
	return &problem.Error{Code: fault.Code, Err: errors.New(fault.Message), Fix: fault.Fix}
}
