package zaqar

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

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

// A Pushed is a Source that also listens on Zaqar's websocket. A push is only a doorbell: the
// messages are fetched as ever, so polling covers a socket that is lost.
type Pushed struct {
	*Source
	opts PushOptions
}

// WithPush adds the websocket to s.
func WithPush(s *Source, opts PushOptions) *Pushed { return &Pushed{s, opts} }

// Watch implements source.Watcher.
func (p *Pushed) Watch(ctx context.Context, ring func()) {
	var lastFailure string
	for pause := time.Second; ctx.Err() == nil; {
		began := time.Now()
		err := p.listen(ctx, func() {
			if lastFailure != "" {
				p.log.Info("zaqar: the websocket is back")
			}
			lastFailure = ""
		}, ring)
		if err == nil || ctx.Err() != nil {
			continue
		}
		if text := problem.Describe(err); text != lastFailure {
			p.log.Warn("zaqar: no websocket, so changes arrive by polling: " + text)
			lastFailure = text
		}
		if time.Since(began) > p.opts.Interval {
			pause = time.Second
		}
		pause = min(pause, p.opts.Interval)
		retry.Sleep(ctx, pause/2+rand.N(pause/2+1))
		pause *= 2
	}
}

// listen holds one connection. It returns nil when it is time for a new one: Zaqar ties a
// subscription to its connection, so that is how both it and the token are renewed.
func (p *Pushed) listen(ctx context.Context, subscribed, ring func()) error {
	conn, trusted, err := p.subscribe(ctx)
	if err != nil {
		return err
	}
	subscribed()
	ring() // for whatever was posted while nobody listened

	closed := make(chan struct{})
	go func() {
		defer close(closed)
		for _, _, err := conn.Read(ctx); err == nil; _, _, err = conn.Read(ctx) {
			ring()
		}
	}()
	defer func() {
		_ = conn.CloseNow()
		<-closed
	}()
	for renew := time.After(p.opts.TTL / 2); ; {
		select {
		case <-renew:
			return nil
		case <-closed:
			return errors.New("the connection was closed")
		case <-time.After(p.opts.Interval):
			check, cancel := context.WithTimeout(ctx, p.opts.Timeout)
			stillTrusted, err := trusted(check), conn.Ping(check)
			if cancel(); err != nil {
				return errors.New("the connection stopped answering")
			} else if !stillTrusted {
				return nil
			}
		}
	}
}

type action struct {
	Action  string            `json:"action"`
	Headers map[string]string `json:"headers"`
	Body    *actionBody       `json:"body,omitempty"`
}

type actionBody struct {
	Queue string `json:"queue_name"`
	TTL   int    `json:"ttl,omitempty"`
}

func (p *Pushed) subscribe(ctx context.Context) (*websocket.Conn, func(context.Context) bool, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*p.opts.Timeout)
	defer cancel()
	token, endpoint, err := p.queue.Session.Endpoint(ctx, "messaging-websocket")
	if err != nil {
		return nil, nil, err
	}
	target, err := url.Parse(endpoint)
	if err != nil {
		return nil, nil, errors.New("the catalog's websocket endpoint is not a URL")
	}
	client, trusted, err := p.opts.Client.Upgrader(ctx, target)
	if err != nil {
		return nil, nil, err
	}
	conn, _, err := websocket.Dial(ctx, endpoint, &websocket.DialOptions{HTTPClient: client}) //nolint:bodyclose // the library closes it
	if err != nil {
		return nil, nil, err
	}
	conn.SetReadLimit(p.opts.MaxMessage)
	headers := map[string]string{"Client-ID": p.queue.ClientID, "X-Project-ID": p.opts.ProjectID}
	login := maps.Clone(headers)
	login["X-Auth-Token"] = token
	for _, step := range []action{
		{"authenticate", login, nil},
		{"queue_create", headers, &actionBody{Queue: p.queue.Name}},
		{"subscription_create", headers, &actionBody{p.queue.Name, int(p.opts.TTL.Seconds())}},
	} {
		if err := p.call(ctx, conn, step); err != nil {
			_ = conn.CloseNow()
			return nil, nil, fmt.Errorf("%s: %w", step.Action, err)
		}
	}
	return conn, trusted, nil
}

func (p *Pushed) call(ctx context.Context, conn *websocket.Conn, step action) error {
	var answer struct {
		Headers struct {
			Status int `json:"status"`
		} `json:"headers"`
	}
	err := wsjson.Write(ctx, conn, step)
	for err == nil && answer.Headers.Status == 0 { // a push has no status
		err = wsjson.Read(ctx, conn, &answer)
	}
	switch status := answer.Headers.Status; {
	case err != nil:
		return errors.New("no readable answer")
	case status == 401:
		p.queue.Session.Forget()
		fallthrough
	case status >= 400:
		return fmt.Errorf("refused with status %d", status)
	}
	return nil
}
