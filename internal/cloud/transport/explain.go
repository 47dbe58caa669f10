package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
)

// How far an attempt has got.
const (
	connecting  = "connecting"
	handshaking = "in the TLS handshake"
	waiting     = "waiting for the reply"
	reusing     = "waiting for the reply on a kept connection"
)

type progress struct {
	now, address atomic.Pointer[string]
}

func newProgress() *progress {
	p := &progress{}
	p.now.Store(new(connecting))
	p.address.Store(new(""))
	return p
}

func (p *progress) stage() string { return *p.now.Load() }

func (p *progress) watch(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn:           func(string) { p.now.Store(new(connecting)) },
		TLSHandshakeStart: func() { p.now.Store(new(handshaking)) },
		GotConn: func(info httptrace.GotConnInfo) {
			p.address.Store(new(info.Conn.RemoteAddr().String()))
			if p.now.Store(new(waiting)); info.Reused {
				p.now.Store(new(reusing))
			}
		},
	})
}

// explain names the cause of a request that got no reply. The messages leave out what varies, such
// as the local port, so that a fault that repeats reads the same each time.
func (r *route) explain(p *progress, err error) error {
	if errors.Is(err, context.Canceled) {
		return context.Canceled
	}
	if problem.CodeOf(err) != problem.Other { // from the proxy's answer or a revocation list
		return err
	}
	if r.policy != nil {
		if explained := r.policy.Explain(r.target.Hostname(), r.asked.Load(), err); explained != nil {
			return explained
		}
	}
	lookup, isLookup := errors.AsType[*net.DNSError](err)
	var explained *problem.Error
	switch {
	case r.proxy != nil && p.stage() == connecting:
		explained = problem.New(problem.ProxyUnreachable, "cannot connect through the proxy %s: %s", r.proxy.Host, cause(err)).
			WithFix("correct %s_proxy, or add %s to no_proxy", r.target.Scheme, r.target.Hostname())
	case isLookup:
		explained = problem.New(problem.LookupFailed, "cannot look up %s: %s", lookup.Name, cause(err)).
			WithFix("check the name, and the name servers in /etc/resolv.conf")
	case isTimeout(err):
		explained = problem.New(problem.ConnectionTimeout, "timed out %s", p.stage()).
			WithFix("check the route and security groups to %s, or raise the source's timeout", r.target.Host)
	case errors.Is(err, syscall.ECONNREFUSED):
		explained = problem.New(problem.ConnectionRefused, "connection refused: nothing is listening on %s", r.target.Host).
			WithFix("check the URL's host and port, and that the service is running")
	case r.asked.Load() && isHangUp(err) && p.stage() != reusing:
		// With TLS 1.3 the server's verdict can be lost in the reset that follows it.
		return retry.Later(r.policy.ClientRefused("it closed the connection after asking for one"), 0)
	case isHangUp(err) && r.policy == nil:
		explained = problem.New(problem.ConnectionFailed, "the server closed the connection without a reply").
			WithFix("if the port speaks TLS, use https://")
	default:
		explained = problem.New(problem.ConnectionFailed, "failed %s: %s", p.stage(), cause(err))
	}
	return retry.Later(explained, 0)
}

func explainBody(err error) error {
	switch {
	case errors.Is(err, context.Canceled), problem.CodeOf(err) == problem.TooLarge:
		return err
	case isTimeout(err):
		return retry.Later(problem.New(problem.ConnectionTimeout, "timed out reading the reply").
			WithFix("raise the source's timeout if the link is slow"), 0)
	}
	return retry.Later(problem.New(problem.ConnectionFailed, "the reply was cut off: %s", cause(err)), 0)
}

func cause(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return strings.TrimSpace(lookup.Err[strings.LastIndex(lookup.Err, ": ")+1:])
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	// net/http quotes the bytes that it could not parse, which may be our own request, echoed.
	text, _, _ := strings.Cut(err.Error(), ` "`)
	return redact.Shorten(redact.Text(text), 200)
}

func isTimeout(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout()
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) ||
		errors.Is(err, syscall.EPIPE) || errors.Is(err, net.ErrClosed)
}

// An Exchange describes a request that was answered. It holds no secret.
type Exchange struct {
	Origin string
	// Proxy is the proxy's host, or "".
	Proxy   string
	Address string
	// TLS and Policy are nil for plain HTTP.
	TLS    *tls.ConnectionState
	Policy *tlspolicy.Policy
	// Skew is how far the server's clock is ahead of ours, if HasDate.
	Skew    time.Duration
	HasDate bool
}

type observerKey struct{}

// WithObserver returns a context that reports each answered request to see.
func WithObserver(ctx context.Context, see func(Exchange)) context.Context {
	return context.WithValue(ctx, observerKey{}, see)
}

func observe(ctx context.Context, r *route, p *progress, response *http.Response) {
	if see, ok := ctx.Value(observerKey{}).(func(Exchange)); ok {
		e := Exchange{Origin: origin(r.target), Address: *p.address.Load(), TLS: response.TLS, Policy: r.policy}
		e.Proxy = cmp.Or(r.proxy, &url.URL{}).Host
		e.Skew, e.HasDate = skew(response.Header)
		see(e)
	}
}
