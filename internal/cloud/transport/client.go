// Package transport is the only dialer. It adds TLS, proxies, retries, deadlines, size limits and
// safe redirects to every request, and keeps secrets out of its errors.
package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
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
	Timeout   time.Duration
	MaxBody   int64
	UserAgent string
	Log       *slog.Logger
	// Network replaces the real one, for simulations in virtual time.
	Network http.RoundTripper
}

// A Client sends requests, and keeps connections between them.
type Client struct {
	opts Options
	// resolver is nil, for the system's, except in tests.
	resolver *net.Resolver

	mu     sync.Mutex
	routes map[string]*route // by origin
}

// New returns a Client.
func New(opts Options) *Client { return &Client{opts: opts, routes: map[string]*route{}} }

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
	// Known is the body of an earlier reply. If it comes again it is not copied, and Reply.Same is set.
	Known []byte
	// Secrets are masked if the server repeats them in an error.
	Secrets []string
}

// Do sends req, retrying as ctx's retry.Policy allows. A status of 400 or more, or a redirect that
// cannot be followed, is an error; the reply is then returned too. Errors name the endpoint.
func (c *Client) Do(ctx context.Context, req Request) (*Reply, error) {
	target, err := ParseURL(req.URL)
	if err != nil {
		return nil, err
	}
	var reply *Reply
	var failure error
	var wait time.Duration
	policy, attempts := retry.From(ctx), 0
	// The library supplies the loop. Each attempt is whole (signed, sent and read to its end) and
	// its outcome is kept here, because the library's own errors quote the URL's query.
	attempt := roundTripper(func(*http.Request) (*http.Response, error) {
		attempts++
		r, err := c.attempt(ctx, req, target)
		// A retry that the deadline cut short says less than the failure before it.
		if err == nil || failure == nil || ctx.Err() == nil {
			reply, failure = r, err
		}
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	})
	retrier := retryablehttp.Client{
		HTTPClient: &http.Client{Transport: attempt},
		RetryMax:   policy.Retries,
		CheckRetry: func(context.Context, *http.Response, error) (again bool, _ error) {
			asked, passing := retry.Passing(failure)
			wait, again = policy.Wait(attempts-1, asked)
			return again && passing && ctx.Err() == nil, nil
		},
		Backoff: func(time.Duration, time.Duration, int, *http.Response) time.Duration {
			c.opts.Log.Debug("trying again", "after", wait.Round(time.Millisecond), "error", failure)
			return wait
		},
	}
	done, err := retrier.Do(&retryablehttp.Request{Request: (&http.Request{URL: &url.URL{Scheme: "http", Host: "attempt"}}).WithContext(ctx)})
	if err == nil {
		done.Body.Close()
	}
	if failure != nil {
		return reply, fmt.Errorf("%s: %w", redact.URL(req.URL), failure)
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

// ParseURL parses an http or https URL. Its error shows no secret.
func ParseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, problem.New(problem.SettingsInvalid, "%q is not an http:// or https:// URL", redact.Shorten(redact.URL(raw), 200))
	}
	return u, nil
}

// Failure returns the reply that err is about, or nil if no server answered.
func Failure(err error) *Reply {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.reply
	}
	return nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
