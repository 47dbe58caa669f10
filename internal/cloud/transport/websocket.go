package transport

import (
	"context"
	"net/http"
	"net/url"
	"strings"
)

// Upgrader returns an HTTP client for opening a websocket to target, and a function that reports
// whether the trust it was made under is still in force.
func (c *Client) Upgrader(
	ctx context.Context, target *url.URL,
) (client *http.Client, trusted func(context.Context) bool, err error) {
	overHTTP := *target
	overHTTP.Scheme = strings.Replace(target.Scheme, "ws", "http", 1)

	proxy, err := c.proxy(origin(&overHTTP), &overHTTP)
	if err != nil {
		return nil, nil, err
	}

	// These handshakes cannot be made again at once, so they need all of the trust from the start.
	if isHTTPS(&overHTTP) || isHTTPS(proxy) {
		c.opts.Trust.IncludeSystem()
	}

	r, err := c.route(ctx, &overHTTP)
	if err != nil {
		return nil, nil, err
	}

	u := upgrader{client: c, route: r}
	return &http.Client{Transport: u, CheckRedirect: refuseRedirect}, u.isTrusted, nil
}

// An upgrader sends requests on one route, with no deadline or limit: the response is a connection.
type upgrader struct {
	client *Client
	route  *route
}

func (u upgrader) RoundTrip(request *http.Request) (*http.Response, error) {
	progress := newProgress(u.route)
	watched := request.WithContext(progress.watch(request.Context()))

	response, err := u.route.transport.RoundTrip(watched)
	if err != nil {
		u.client.abandon(progress, err)
		return nil, u.route.explain(progress, err)
	}

	u.route.answered.Store(true)
	return response, nil
}

func (u upgrader) isTrusted(ctx context.Context) bool {
	current, err := u.client.route(ctx, u.route.target)
	return err == nil && current.policy == u.route.policy
}
