// Package transport is the only dialer. It adds TLS, proxies, retries, deadlines, size limits and
// safe redirects to every request, and keeps secrets out of its errors.
//
// Start at [Client.Do]. It makes a call, which go-retryablehttp attempts as often as the context's
// policy allows (call.go). One attempt may follow redirects (redirect.go), and each request travels
// on the route to its origin (send.go, route.go).
package transport

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
)

// Options configures a Client.
type Options struct {
	Trust *tlspolicy.Store
	// Getenv supplies the proxy variables. Nil means never to use a proxy.
	Getenv func(string) string
	// Timeout covers one attempt: connecting, the handshake and the whole body.
	Timeout time.Duration
	// MaxTimeout, if it is longer, lets the timeout double after each one that runs out, up to this.
	MaxTimeout time.Duration
	MaxBody    int64
	UserAgent  string
	Log        *slog.Logger
	// Observe, if not nil, is told the origin, the TLS and the policy of each request that is answered.
	Observe func(Exchange)
	// Network replaces the real one, for simulations in virtual time.
	Network http.RoundTripper
}

// A Client sends requests, and keeps connections between them.
type Client struct {
	opts    Options
	timeout *adaptiveTimeout
	// connect opens a TCP connection. Tests give it a name server or a network of their own.
	connect func(ctx context.Context, network, address string) (net.Conn, error)

	mu     sync.Mutex
	routes map[string]*route // by origin
}

// New returns a Client.
func New(opts Options) *Client {
	dialer := &net.Dialer{KeepAlive: time.Minute}
	return &Client{
		opts:    opts,
		timeout: newAdaptiveTimeout(opts),
		connect: dialer.DialContext,
		routes:  map[string]*route{},
	}
}

// A Request is one exchange, which may take several attempts.
type Request struct {
	// Method is GET if empty.
	Method string
	// URL is sent as it is. Its query is treated as a secret.
	URL    string
	Header http.Header
	Body   []byte
	// Sign is called afresh for each attempt.
	Sign func(*http.Request) error
	// Known is the body of an earlier reply. If it comes again it is not copied, and Reply.Same is set. A
	// large body that has changed but not in length takes a second request.
	Known Known
	// Secrets are masked if the server repeats them in an error.
	Secrets []string
	// NoReplay says that a second copy of the request could do harm. It is then not made again when a kept
	// connection fails, since the server may have acted on it.
	NoReplay bool
	// SameOrigin refuses a redirect to another origin, even if the request has no credentials.
	SameOrigin bool

	// download, if not nil, takes the body in place of the Reply.
	download *download
}

// Do sends req, retrying as ctx's retry.Policy allows. A status of 400 or more, or a redirect that
// cannot be followed, is an error; the reply is then returned too. Errors name the endpoint.
func (c *Client) Do(ctx context.Context, req Request) (*Reply, error) {
	target, err := ParseURL(req.URL)
	if err != nil {
		return nil, err
	}

	call := &call{client: c, req: req, target: target, policy: retry.From(ctx)}
	reply, err := call.run(ctx)
	if err != nil {
		return reply, fmt.Errorf("%s: %w", redact.URL(req.URL), err)
	}

	if reply.missed {
		req.Known = Known{}

		return c.Do(ctx, req)
	}

	return reply, nil
}

// Get returns the body at url.
func (c *Client) Get(ctx context.Context, url string) ([]byte, error) {
	reply, err := c.Do(ctx, Request{URL: url})
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}

// Close drops the kept connections. The Client can still be used.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()

	for _, r := range c.routes {
		r.transport.CloseIdleConnections()
	}
	clear(c.routes)
}
