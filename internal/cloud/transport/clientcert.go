package transport

import (
	"crypto/tls"
	"sync/atomic"
)

// A clientCertWatch notes when a server asks for a client certificate, and when it shows that it
// accepts our answer. Asking proves little: the request looks the same if a certificate is optional.
//
// It belongs to a route rather than a request, since a renegotiation carries no request's context.
type clientCertWatch struct {
	asks atomic.Int64
	// accepted is what asks was when the server last accepted.
	accepted atomic.Int64
}

// attach makes the handshakes under config report to w.
func (w *clientCertWatch) attach(config *tls.Config) {
	choose := config.GetClientCertificate
	config.GetClientCertificate = func(info *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		w.asks.Add(1)
		return choose(info)
	}
	config.ClientSessionCache = ticketWatch{ClientSessionCache: config.ClientSessionCache, watch: w}
}

func (w *clientCertWatch) accept() { w.accepted.Store(w.asks.Load()) }

// unacceptedSince reports whether the server has asked more than earlierAsks times, and has not
// accepted since it last did.
func (w *clientCertWatch) unacceptedSince(earlierAsks int64) bool {
	return w.asks.Load() > max(earlierAsks, w.accepted.Load())
}

// A ticketWatch takes a session ticket as acceptance. With TLS 1.3 it is the only sign before the
// reply: a server that has asked for a certificate sends no ticket until it is satisfied.
type ticketWatch struct {
	tls.ClientSessionCache
	watch *clientCertWatch
}

func (t ticketWatch) Put(key string, session *tls.ClientSessionState) {
	if session != nil { // nil removes one
		t.watch.accept()
	}
	t.ClientSessionCache.Put(key, session)
}
