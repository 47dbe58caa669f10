package zaqar

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// A subscription is a websocket on which the queue's messages are pushed.
type subscription struct {
	conn *websocket.Conn
	// trusted reports whether the trust that the connection was made with still stands.
	trusted func(context.Context) bool
}

// wakeOnEachPush returns when the connection ends.
func (s subscription) wakeOnEachPush(ctx context.Context, wake func()) {
	for {
		if _, _, err := s.conn.Read(ctx); err != nil {
			return
		}

		wake()
	}
}

// check pings the server, and reports whether it is still trusted.
func (s subscription) check(ctx context.Context, timeout time.Duration) (trusted bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	trusted = s.trusted(ctx)
	if err := s.conn.Ping(ctx); err != nil {
		return false, errors.New("the connection stopped answering")
	}

	return trusted, nil
}

// An action is a request on the websocket.
type action struct {
	Action  string            `json:"action"`
	Headers map[string]string `json:"headers"`
	Body    *actionBody       `json:"body,omitempty"`
}

type actionBody struct {
	Queue string `json:"queue_name"`
	TTL   int    `json:"ttl,omitempty"`
}

// subscribe connects, logs in and subscribes to the queue.
func (p *Pushed) subscribe(ctx context.Context) (subscription, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*p.opts.Timeout)
	defer cancel()

	token, endpoint, err := p.queue.Session.Endpoint(ctx, "messaging-websocket")
	if err != nil {
		return subscription{}, err
	}

	sub, err := p.dial(ctx, endpoint)
	if err != nil {
		return subscription{}, err
	}

	headers := map[string]string{"Client-ID": p.queue.ClientID, "X-Project-ID": p.opts.ProjectID}
	login := maps.Clone(headers)
	login["X-Auth-Token"] = token
	ttl := int(p.opts.TTL.Seconds())
	steps := []action{
		{Action: "authenticate", Headers: login},
		{Action: "queue_create", Headers: headers, Body: &actionBody{Queue: p.queue.Name}},
		{Action: "subscription_create", Headers: headers, Body: &actionBody{Queue: p.queue.Name, TTL: ttl}},
	}
	for _, step := range steps {
		if err := p.call(ctx, sub.conn, step); err != nil {
			_ = sub.conn.CloseNow()
			return subscription{}, fmt.Errorf("%s: %w", step.Action, err)
		}
	}

	return sub, nil
}

func (p *Pushed) dial(ctx context.Context, endpoint string) (subscription, error) {
	target, err := url.Parse(endpoint)
	if err != nil {
		return subscription{}, errors.New("the catalog's websocket endpoint is not a URL")
	}

	client, trusted, err := p.opts.Client.Upgrader(ctx, target)
	if err != nil {
		return subscription{}, err
	}

	options := &websocket.DialOptions{HTTPClient: client}
	conn, _, err := websocket.Dial(ctx, endpoint, options) //nolint:bodyclose // the library closes it
	if err != nil {
		return subscription{}, err
	}
	conn.SetReadLimit(p.opts.MaxMessage)

	return subscription{conn: conn, trusted: trusted}, nil
}

// call sends step and waits for its answer.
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
	if err != nil {
		return errors.New("no readable answer")
	}

	status := answer.Headers.Status
	if status == http.StatusUnauthorized {
		p.queue.Session.Forget()
	}
	if status >= http.StatusBadRequest {
		return fmt.Errorf("refused with status %d", status)
	}

	return nil
}
