package transport

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"
)

// maxConnections allows for a kept connection that has died, then a hello that is swallowed, and
// then a server that only the system's CAs verify.
const maxConnections = 4

// send makes one request. It makes it again at once when the fault lay with the connection itself:
// a kept one that had died, a ClientHello too large for a middlebox, or CAs that had yet to be read.
func (c *call) send(request *http.Request, target *url.URL) (*http.Response, error) {
	ctx := request.Context()
	c.limit = timeLimit{}

	for connections := 1; ; connections++ {
		route, err := c.client.route(ctx, target)
		if err != nil {
			return nil, err
		}
		if c.limit.began.IsZero() {
			c.limit = timeLimit{began: time.Now(), length: c.client.timeout.forAttempt(ctx)}
		}

		progress := newProgress(route)
		response, err := c.exchange(request, progress, c.limit.deadline())
		if err == nil {
			return response, nil
		}

		again := c.client.abandon(progress, err)
		if c.req.NoReplay && progress.stage() == reusing {
			again = false
		}
		err = route.explain(progress, err)
		err = c.noteFailure(err, progress.stage() >= handshaking)
		if !again || connections == maxConnections || ctx.Err() != nil {
			return nil, err
		}
		c.client.opts.Log.Debug("trying a new connection", "endpoint", origin(target), "error", err)

		if progress.stage() == reusing { // the time was lost on a dead connection, not by the server
			c.limit = timeLimit{}
		}
		request, err = c.newRequest(ctx, target)
		if err != nil {
			return nil, err
		}
	}
}

// exchange puts request on the route that p follows. The deadline covers the response's body too.
func (c *call) exchange(request *http.Request, p *progress, deadline time.Time) (*http.Response, error) {
	network := c.client.opts.Network
	if network == nil {
		network = p.route.transport
	}

	withDeadline := context.WithDeadline
	if c.req.download != nil {
		withDeadline = c.req.download.withDeadline
	}

	ctx, cancel := withDeadline(p.watch(request.Context()), deadline)
	response, err := network.RoundTrip(request.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}

	p.route.answered.Store(true)
	c.client.observe(ctx, p, response)

	response.Request = request // which a simulated network may leave out
	response.Body = timedBody{ReadCloser: response.Body, cancel: cancel}
	return response, nil
}

// A timedBody releases its deadline when it is closed.
type timedBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b timedBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
