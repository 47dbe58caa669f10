package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
)

const (
	// largeHelloTimeout is how long a handshake that offers post-quantum keys may stall before it is
	// tried without them. Some middleboxes swallow a ClientHello that needs two packets.
	largeHelloTimeout = 5 * time.Second

	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 1 << 20
	maxRoutes      = 16
	// maxIdle is as many signals as go out at once, so that a long list does not shake hands for each.
	maxIdle = 32
)

// A route holds the connections and TLS sessions with one origin under one policy. A new policy
// gets a new route, so nothing verified under the old one is used again.
type route struct {
	target *url.URL
	proxy  *url.URL
	// policy is nil if neither the target nor the proxy speaks TLS.
	policy     *tlspolicy.Policy
	smallHello bool

	transport  *http.Transport
	clientCert clientCertWatch
	answered   atomic.Bool
}

// route returns the way to target under the trust that is in force now.
func (c *Client) route(ctx context.Context, target *url.URL) (*route, error) {
	key := origin(target)
	proxy, err := c.proxy(key, target)
	if err != nil {
		return nil, err
	}

	var policy *tlspolicy.Policy
	if isHTTPS(target) || isHTTPS(proxy) {
		policy, err = c.opts.Trust.Current(ctx)
		if err != nil {
			return nil, err
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()

	old := c.routes[key]
	if old != nil && old.policy == policy {
		return old, nil
	}

	r := &route{target: target, proxy: proxy, policy: policy, smallHello: old != nil && old.smallHello}
	c.install(r)
	return r, nil
}

// proxy returns the proxy for target, whose origin is key. It reads the variables only for an origin
// that has no route.
func (c *Client) proxy(key string, target *url.URL) (*url.URL, error) {
	c.mu.Lock()
	defer c.mu.Unlock()

	if known := c.routes[key]; known != nil {
		return known.proxy, nil
	}
	return proxyFor(target, c.opts.Getenv)
}

// install gives r its connections and puts it in the place of its origin's route. c.mu is held.
func (c *Client) install(r *route) {
	r.transport = c.newTransport(r)

	key := origin(r.target)
	for oldKey, old := range c.routes {
		if oldKey == key || len(c.routes) >= maxRoutes {
			old.transport.CloseIdleConnections()
			delete(c.routes, oldKey)
		}
	}
	c.routes[key] = r
}

func (c *Client) newTransport(r *route) *http.Transport {
	// net/http goes on with a handshake after its request has ended, so it needs its own limit.
	handshakeTimeout := c.timeout.longest
	if !r.smallHello {
		handshakeTimeout = min(largeHelloTimeout, c.opts.Timeout/2)
	}

	transport := &http.Transport{
		Proxy:                  http.ProxyURL(r.proxy),
		OnProxyConnectResponse: checkTunnel,
		DialContext:            c.dial,
		IdleConnTimeout:        idleTimeout,
		MaxIdleConnsPerHost:    maxIdle,
		MaxResponseHeaderBytes: maxHeaderBytes,
		TLSHandshakeTimeout:    handshakeTimeout,
	}

	if isHTTPS(r.target) {
		transport.TLSClientConfig = r.tlsConfig(r.policy.Server(r.target.Hostname()))
		r.clientCert.attach(transport.TLSClientConfig)
	}

	// net/http would greet a proxy with the endpoint's settings. So our dialer does that handshake,
	// and net/http is told of a plain proxy.
	if isHTTPS(r.proxy) {
		dialer := proxyDialer{
			client:           c,
			config:           r.tlsConfig(r.policy.Proxy(r.proxy.Hostname())),
			handshakeTimeout: handshakeTimeout,
		}
		transport.DialContext = dialer.dial
		transport.Proxy = http.ProxyURL(withoutTLS(r.proxy))
	}
	return transport
}

func (r *route) tlsConfig(peer tlspolicy.Peer) *tls.Config {
	config := peer.Config()
	if r.smallHello {
		config.CurvePreferences = []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521}
	}
	return config
}

// firstHop returns the URL whose host this guest itself looks up and connects to.
func (r *route) firstHop() *url.URL {
	if r.proxy != nil {
		return r.proxy
	}
	return r.target
}

// abandon drops the connection state that may have caused err, and reports whether a new connection could do
// better.
func (c *Client) abandon(p *progress, err error) bool {
	r := p.route
	r.transport.CloseIdleConnections()

	if p.stage() == reusing || c.opts.Trust.Reconsider(r.policy, err) {
		return true
	}
	if r.smallHello || !helloWentUnanswered(p, err) {
		return false
	}

	c.mu.Lock()
	defer c.mu.Unlock()

	c.install(&route{target: r.target, proxy: r.proxy, policy: r.policy, smallHello: true})
	return true
}

// helloWentUnanswered reports whether err is what a middlebox causes by swallowing a ClientHello.
func helloWentUnanswered(p *progress, err error) bool {
	if withProxy, ok := errors.AsType[proxyHandshakeError](err); ok {
		err = withProxy.Unwrap() // the wrapping would deny that it is a timeout
	} else if p.stage() != handshaking {
		return false
	}

	// A server that asks for a client certificate has read the hello.
	return (isTimeout(err) || isHangUp(err)) && !p.awaitsVerdict()
}
