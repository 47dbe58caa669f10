package tlspolicy

import (
	"cmp"
	"crypto/tls"
)

// A Peer is the other side of a handshake under a Policy.
type Peer struct {
	policy *Policy
	// name is the one that its certificate must have.
	name    string
	isProxy bool
}

// Server returns the endpoint at host.
func (p *Policy) Server(host string) Peer {
	return Peer{policy: p, name: cmp.Or(p.opts.ServerName, host)}
}

// Proxy returns the https proxy at host. It is verified as strictly as a server, but under its own
// name, since [tls] server_name is the endpoint's.
func (p *Policy) Proxy(host string) Peer {
	return Peer{policy: p, name: host, isProxy: true}
}

// Config returns the settings for connections to p. Unless [tls] server_name applies, ServerName is
// left to whoever dials, who has an international name in its ASCII form.
func (p Peer) Config() *tls.Config {
	config := &tls.Config{
		RootCAs:            p.policy.Trust.Pool(),
		MinVersion:         tls.VersionTLS12,
		CipherSuites:       cipherSuites(),
		ClientSessionCache: tls.NewLRUClientSessionCache(2),
		// Apache asks for a client certificate this way when only some paths need one.
		Renegotiation:        tls.RenegotiateOnceAsClient,
		GetClientCertificate: p.clientCertificate,
	}
	if !p.isProxy {
		config.ServerName = p.policy.opts.ServerName
	}

	switch {
	case p.policy.opts.InsecureBy != "":
		config.InsecureSkipVerify = true
	case p.policy.opts.AllowCommonName:
		// crypto/tls cannot match a common name, so only here is its verification replaced.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return p.policy.verifyWithCommonName(state.PeerCertificates, config.RootCAs, p.name)
		}
	default:
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return p.policy.checkRevocation(state.VerifiedChains)
		}
	}
	return config
}

// clientCertificate sends ours even if the server does not list its issuer, so that the server
// gives its verdict. A proxy that lists only other issuers gets none: it would refuse ours, and may
// well be content without. An empty one means none.
func (p Peer) clientCertificate(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	ours := &p.policy.client
	if p.isProxy && ours.Leaf != nil && request.SupportsCertificate(ours) != nil {
		return &tls.Certificate{}, nil
	}
	return ours, nil
}

// cipherSuites is Go's default, and then RSA key exchange, which old appliances need and the
// Python agent accepts.
func cipherSuites() []uint16 {
	var ids []uint16
	for _, suite := range tls.CipherSuites() {
		ids = append(ids, suite.ID)
	}

	return append(ids,
		tls.TLS_RSA_WITH_AES_128_GCM_SHA256,
		tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_RSA_WITH_AES_128_CBC_SHA,
		tls.TLS_RSA_WITH_AES_256_CBC_SHA,
	)
}
