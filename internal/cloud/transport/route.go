package transport

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
)

const (
	// largeHelloPatience is how long a handshake that offers post-quantum keys may stall before it is
	// tried without them. Some middleboxes swallow a ClientHello that needs two packets.
	largeHelloPatience = 5 * time.Second
	// unacknowledgedLimit ends a connection that a firewall has forgotten, however long the timeout.
	unacknowledgedLimit = 20 * time.Second
	maxRoutes           = 16
)

// A route holds the connections and TLS sessions with one origin under one policy. A new policy
// gets a new route, so nothing verified under the old one is used again.
type route struct {
	target     *url.URL
	proxy      *url.URL
	policy     *tlspolicy.Policy // nil for plain HTTP
	transport  *http.Transport
	smallHello bool
	asked      atomic.Bool // for a client certificate
}

func (c *Client) route(ctx context.Context, target *url.URL) (r *route, err error) {
	var policy *tlspolicy.Policy
	if target.Scheme == "https" {
		if policy, err = c.opts.Trust.Current(ctx); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.routes[origin(target)]
	if old != nil && old.policy == policy {
		return old, nil
	}
	proxy, err := proxyFor(target, c.opts.Getenv)
	if err != nil {
		return nil, err
	}
	return c.install(&route{target: target, proxy: proxy, policy: policy, smallHello: old != nil && old.smallHello}), nil
}

// install gives r its connections and puts it in the place of its origin's route. c.mu is held.
func (c *Client) install(r *route) *route {
	r.transport = &http.Transport{
		Proxy:                  http.ProxyURL(r.proxy),
		OnProxyConnectResponse: checkTunnel,
		DialContext:            c.dial,
		IdleConnTimeout:        2 * time.Minute,
		MaxResponseHeaderBytes: 1 << 20,
		// net/http goes on with a handshake after its request has ended, so it needs its own limit.
		TLSHandshakeTimeout: c.opts.Timeout,
	}
	if r.policy != nil {
		r.transport.TLSClientConfig = r.policy.Config(r.target.Hostname(), func() { r.asked.Store(true) })
		if r.smallHello {
			r.transport.TLSClientConfig.CurvePreferences = []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521}
		} else {
			r.transport.TLSHandshakeTimeout = min(largeHelloPatience, c.opts.Timeout/2)
		}
	}
	for key, old := range c.routes {
		if key == origin(r.target) || len(c.routes) >= maxRoutes {
			old.transport.CloseIdleConnections()
			delete(c.routes, key)
		}
	}
	c.routes[origin(r.target)] = r
	return r
}

// abandon gives up on what may have caused err, and reports whether a new connection could do better.
func (c *Client) abandon(r *route, p *progress, err error) bool {
	r.transport.CloseIdleConnections()
	switch stage := p.stage(); {
	case stage == reusing:
		return true
	case stage == handshaking && !r.smallHello && (isTimeout(err) || isHangUp(err)) && !r.asked.Load():
		c.mu.Lock()
		defer c.mu.Unlock()
		c.install(&route{target: r.target, proxy: r.proxy, policy: r.policy, smallHello: true})
		return true
	}
	return false
}

func (c *Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: c.opts.Timeout, KeepAlive: time.Minute}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if tcp, ok := conn.(syscall.Conn); ok {
		// Without the option, the timeout still ends the attempt.
		if raw, err := tcp.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) {
				_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(unacknowledgedLimit.Milliseconds()))
			})
		}
	}
	return conn, nil
}

func checkTunnel(_ context.Context, proxy *url.URL, _ *http.Request, response *http.Response) error {
	if status := response.StatusCode; status == http.StatusOK {
		return nil
	} else if status >= 500 {
		return retry.Later(problem.New(problem.ProxyRefused, "the proxy %s answered %d %s: it could not reach the server", proxy.Host, status, http.StatusText(status)), 0)
	}
	return proxyRefusal(proxy.Host, response.StatusCode)
}

func proxyRefusal(host string, status int) *problem.Error {
	name := strings.TrimSpace("the proxy " + host)
	return problem.New(problem.ProxyRefused, "%s answered %d %s", name, status, http.StatusText(status)).
		WithFix("check the user and password in https_proxy or http_proxy, and that the proxy allows this host and port; or add the host to no_proxy")
}

// Upgrader returns an HTTP client for opening a websocket to target, and a function that reports
// whether the trust it was made under is still in force.
func (c *Client) Upgrader(ctx context.Context, target *url.URL) (client *http.Client, trusted func(context.Context) bool, err error) {
	plain := *target
	plain.Scheme = strings.Replace(target.Scheme, "ws", "http", 1)
	r, err := c.route(ctx, &plain)
	if err != nil {
		return nil, nil, err
	}
	client = &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
			progress := newProgress()
			response, err := r.transport.RoundTrip(req.WithContext(progress.watch(req.Context())))
			if err != nil {
				c.abandon(r, progress, err)
				return nil, r.explain(progress, err)
			}
			return response, nil
		}),
	}
	return client, func(ctx context.Context) bool {
		now, err := c.route(ctx, &plain)
		return err == nil && now.policy == r.policy
	}, nil
}
