package transport

import (
	"context"
	"crypto/tls"
	"net"
	"net/http/httptrace"
	"sync/atomic"
)

// A stage is how far a request has got.
type stage int32

const (
	connecting stage = iota
	lookingUp
	handshaking
	waiting
	reusing
)

func (s stage) String() string {
	switch s {
	case lookingUp:
		return "looking up the name"
	case handshaking:
		return "in the TLS handshake"
	case waiting:
		return "waiting for the reply"
	case reusing:
		return "waiting for the reply on a kept connection"
	default:
		return "connecting"
	}
}

// A progress follows one request on a route. An error alone does not say where it arose: a timeout
// reads the same at every stage.
type progress struct {
	route *route
	// reached is atomic because net/http connects in a goroutine of its own.
	reached atomic.Int32
	// earlierAsks is how often the server had asked for a client certificate before this request.
	earlierAsks int64
	address     net.Addr
}

func newProgress(r *route) *progress {
	return &progress{route: r, earlierAsks: r.clientCert.asks.Load()}
}

// watch returns a context whose request reports to p.
func (p *progress) watch(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn:           func(string) { p.reach(connecting) },
		DNSStart:          func(httptrace.DNSStartInfo) { p.advance(connecting, lookingUp) },
		DNSDone:           p.lookedUp,
		TLSHandshakeStart: func() { p.advance(connecting, handshaking) },
		TLSHandshakeDone:  p.shookHands,
		GotConn:           p.connected,
	})
}

func (p *progress) stage() stage { return stage(p.reached.Load()) }

func (p *progress) reach(s stage) { p.reached.Store(int32(s)) }

// advance is for the steps of a new connection, which go on even if the request has meanwhile been
// given a kept one.
func (p *progress) advance(from, to stage) { p.reached.CompareAndSwap(int32(from), int32(to)) }

func (p *progress) lookedUp(info httptrace.DNSDoneInfo) {
	if info.Err == nil {
		p.advance(lookingUp, connecting)
	}
}

func (p *progress) shookHands(state tls.ConnectionState, err error) {
	// Only before TLS 1.3 does the handshake end after the server has judged our certificate.
	if err == nil && state.Version < tls.VersionTLS13 {
		p.route.clientCert.accept()
	}
}

func (p *progress) connected(info httptrace.GotConnInfo) {
	p.address = info.Conn.RemoteAddr()
	if info.Reused {
		p.reach(reusing)
	} else {
		p.reach(waiting)
	}
}

// awaitsVerdict reports whether the server has asked for a client certificate during this request,
// and has not been seen to accept our answer.
func (p *progress) awaitsVerdict() bool {
	return p.route.clientCert.unacceptedSince(p.earlierAsks)
}
