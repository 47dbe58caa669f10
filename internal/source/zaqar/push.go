package zaqar

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

// firstPause is the wait before connecting again. It doubles while connections keep failing.
const firstPause = time.Second

// PushOptions configures the websocket.
type PushOptions struct {
	Client    *transport.Client
	ProjectID string
	// Timeout covers connecting and subscribing, and each ping.
	Timeout time.Duration
	// Interval is the time between pings, and the longest wait before connecting again.
	Interval time.Duration
	// TTL is the subscription's lifetime. It is renewed halfway.
	TTL time.Duration
	// MaxMessage is the largest push that is read.
	MaxMessage int64
}

// A Pushed is a Source that also listens on Zaqar's websocket. A push only triggers a poll, so no message is lost
// with the socket.
type Pushed struct {
	*Source
	opts PushOptions
}

// WithPush adds the websocket to s.
func WithPush(s *Source, opts PushOptions) *Pushed {
	return &Pushed{Source: s, opts: opts}
}

// Watch implements source.Watcher.
func (p *Pushed) Watch(ctx context.Context, wake func()) {
	var lastFailure uint64
	pauses := 0
	for ctx.Err() == nil {
		began := time.Now()
		sub, err := p.subscribe(ctx)
		if err == nil {
			if lastFailure != 0 {
				p.log.Info("zaqar: the websocket is back")
			}
			lastFailure = 0

			err = p.listen(ctx, sub, wake)
		}
		if err == nil || ctx.Err() != nil {
			continue
		}

		if failure := logging.Fingerprint(err); failure != lastFailure {
			p.log.Warn("zaqar: no websocket, so changes arrive by polling: " + problem.Describe(err))
			lastFailure = failure
		}

		if time.Since(began) > p.opts.Interval {
			pauses = 0
		}
		pause := retry.Backoff(firstPause, p.opts.Interval, pauses)
		retry.Sleep(ctx, pause/2+rand.N(pause/2+1))
		pauses++
	}
}

// listen holds one connection, and closes it. It returns nil when it is time for a new one: Zaqar ties
// a subscription to its connection, so that is how both it and the token are renewed.
func (p *Pushed) listen(ctx context.Context, sub subscription, wake func()) error {
	wake() // for whatever was posted while nobody listened

	closed := make(chan struct{})
	go func() {
		defer close(closed)
		sub.wakeOnEachPush(ctx, wake)
	}()
	defer func() {
		_ = sub.conn.CloseNow()
		<-closed
	}()

	renew := time.After(p.opts.TTL / 2)
	for {
		select {
		case <-renew:
			return nil

		case <-closed:
			return errors.New("the connection was closed")

		case <-time.After(p.opts.Interval):
			trusted, err := sub.check(ctx, p.opts.Timeout)
			if err != nil || !trusted {
				return err
			}
		}
	}
}
