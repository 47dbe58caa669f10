package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
)

// explain names the cause of a request that got no reply. The messages leave out what varies, such
// as the local port, so that a fault that repeats reads the same each time.
func (r *route) explain(p *progress, err error) error {
	if errors.Is(err, context.Canceled) {
		return context.Canceled
	}
	if explained := r.explainTLS(p, err); explained != nil {
		return explained
	}
	if problem.CodeOf(err) != problem.Other { // from the proxy's answer
		return err
	}
	return retry.Retryable(r.explainConnection(p, err), 0)
}

// explainTLS returns nil if err is no fault of TLS.
func (r *route) explainTLS(p *progress, err error) error {
	if r.policy == nil {
		return nil
	}

	// Until an endpoint's own handshake begins, the only TLS there is is the proxy's.
	if isHTTPS(r.proxy) && (p.stage() == connecting || !isHTTPS(r.target)) {
		explained := r.policy.Proxy(r.proxy.Hostname()).Explain(err, false)
		if explained == nil {
			return nil
		}
		return fmt.Errorf("the proxy %s: %w", r.proxy.Host, explained)
	}

	return r.policy.Server(r.target.Hostname()).Explain(err, p.awaitsVerdict())
}

func (r *route) explainConnection(p *progress, err error) error {
	stage := p.stage()
	lookup, isLookup := errors.AsType[*net.DNSError](err)

	switch {
	case stage == lookingUp && isTimeout(err):
		return problem.New(problem.LookupFailed,
			"cannot look up %s: no name server answered in time", r.firstHop().Hostname()).
			WithFix("check the name servers in /etc/resolv.conf, and that this guest can reach them")
	case r.proxy != nil && (stage == lookingUp || stage == connecting):
		return problem.New(problem.ProxyUnreachable,
			"cannot connect through the proxy %s: %s", r.proxy.Host, cause(err)).
			WithFix("correct %s_proxy, or add %s to no_proxy", r.target.Scheme, r.target.Hostname())
	case isLookup:
		return problem.New(problem.LookupFailed, "cannot look up %s: %s", lookup.Name, cause(err)).
			WithFix("check the name, and the name servers in /etc/resolv.conf")
	case isTimeout(err):
		return problem.New(problem.ConnectionTimeout, "timed out %s", stage).
			WithFix("check the route and security groups to %s, or raise the source's timeout", r.target.Host)
	case errors.Is(err, syscall.ECONNREFUSED):
		return problem.New(problem.ConnectionRefused, "connection refused: nothing is listening on %s", r.target.Host).
			WithFix("check the URL's host and port, and that the service is running")
	case isHangUp(err) && stage != reusing && p.awaitsVerdict():
		return r.explainMissingVerdict(stage, err)
	case isHangUp(err) && !isHTTPS(r.target):
		return problem.New(problem.ConnectionFailed, "the server closed the connection without a reply").
			WithFix("if the port speaks TLS, use https://")
	default:
		return connectionFailed(stage, err)
	}
}

// explainMissingVerdict is for a server that asked for a client certificate and then hung up, with
// neither an alert nor a sign that it was satisfied.
func (r *route) explainMissingVerdict(stage stage, err error) error {
	// With TLS 1.3 the verdict comes after the handshake, and can be lost in the reset that follows
	// it. An orderly close loses nothing, and a server that has answered us was content with us.
	mayBeLost := stage == handshaking || !isOrderlyClose(err)
	if mayBeLost && !r.answered.Load() {
		return r.policy.ClientRefused("it closed the connection after asking for one")
	}

	return connectionFailed(stage, err).
		WithFix("see the front end's log; it had asked for a client certificate, which may or may not be the cause")
}

func connectionFailed(stage stage, err error) *problem.Error {
	return problem.New(problem.ConnectionFailed, "failed %s: %s", stage, cause(err))
}

// explainBody names the cause of a reply that began and could not be read.
func explainBody(err error) error {
	if errors.Is(err, context.Canceled) || problem.CodeOf(err) == problem.TooLarge {
		return err
	}

	if isTimeout(err) {
		timeout := problem.New(problem.ConnectionTimeout, "timed out reading the reply").
			WithFix("raise the source's timeout if the link is slow")
		return retry.Retryable(timeout, 0)
	}
	return retry.Retryable(problem.New(problem.ConnectionFailed, "the reply was cut off: %s", cause(err)), 0)
}

// cause returns the innermost message of err, without the addresses and operations around it.
func cause(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		parts := strings.Split(lookup.Err, ": ")
		return strings.TrimSpace(parts[len(parts)-1])
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}

	// net/http quotes the bytes that it could not parse, which may be our own request, echoed.
	text, _, _ := strings.Cut(err.Error(), ` "`)
	return redact.Shorten(redact.Text(text), maxQuoted)
}

func isTimeout(err error) bool {
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout()
}

func isOrderlyClose(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func isHangUp(err error) bool {
	return isOrderlyClose(err) ||
		errors.Is(err, syscall.ECONNRESET) ||
		errors.Is(err, syscall.EPIPE) ||
		errors.Is(err, net.ErrClosed)
}
