package tlspolicy

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"net"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// A Policy is the trust, client certificate and revocation lists in force at one time.
type Policy struct {
	Trust trust.Result
	// Warnings describe what was skipped, and each choice that weakens verification.
	Warnings []error

	opts      *Options
	exclusive bool
	crls      []crl
	client    tls.Certificate
	// clientFrom says where client came from, or why there is none.
	clientFrom string

	inputs  []string
	partial bool // something that is not a file could not be read
	digest  [sha256.Size]byte
}

func (p *Policy) warn(err error) { p.Warnings = append(p.Warnings, err) }

// Config returns the settings for connections to host. It calls asked when a server asks for a
// client certificate.
func (p *Policy) Config(host string, asked func()) *tls.Config {
	config := &tls.Config{
		RootCAs:            p.Trust.Pool(),
		ServerName:         p.opts.ServerName,
		MinVersion:         tls.VersionTLS12,
		CipherSuites:       cipherSuites(),
		ClientSessionCache: tls.NewLRUClientSessionCache(2),
		// Apache asks for a client certificate this way when only some paths need one.
		Renegotiation: tls.RenegotiateOnceAsClient,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			asked()
			return &p.client, nil
		},
		VerifyConnection: func(state tls.ConnectionState) error { return p.checkRevocation(state.VerifiedChains) },
	}
	switch {
	case p.opts.InsecureBy != "":
		config.InsecureSkipVerify, config.VerifyConnection = true, nil
	case p.opts.AllowCommonName:
		// crypto/tls cannot match a common name, so only here is its verification replaced.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error {
			return p.verifyWithCommonName(p.name(host), config.RootCAs, state.PeerCertificates)
		}
	}
	return config
}

// name returns the name that host's certificate must have.
func (p *Policy) name(host string) string {
	if p.opts.ServerName != "" {
		return p.opts.ServerName
	}
	return host
}

// cipherSuites is Go's default, and then RSA key exchange, which old appliances need and the
// Python agent accepts.
func cipherSuites() (ids []uint16) {
	for _, suite := range tls.CipherSuites() {
		ids = append(ids, suite.ID)
	}
	return append(ids, tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA)
}

func (p *Policy) verifyWithCommonName(name string, roots *x509.CertPool, offered []*x509.Certificate) error {
	leaf := *offered[0]
	if commonNameMatches(&leaf, name) {
		// Verifying a copy that lists the name keeps the CA's name constraints in force.
		withName(&leaf, name)
	}
	chains, err := verify(append([]*x509.Certificate{&leaf}, offered[1:]...), roots, name)
	if err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: offered, Err: err}
	}
	return p.checkRevocation(chains)
}

func verify(offered []*x509.Certificate, roots *x509.CertPool, name string) ([][]*x509.Certificate, error) {
	intermediates := x509.NewCertPool()
	for _, cert := range offered[1:] {
		intermediates.AddCert(cert)
	}
	return offered[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, DNSName: name})
}

// commonNameMatches reports whether cert has no subject alternative name and is for name.
func commonNameMatches(cert *x509.Certificate, name string) bool {
	if len(cert.DNSNames)+len(cert.IPAddresses)+len(cert.URIs) > 0 {
		return false
	}
	var asSAN x509.Certificate
	withName(&asSAN, strings.TrimSpace(cert.Subject.CommonName))
	return asSAN.VerifyHostname(name) == nil
}

func withName(cert *x509.Certificate, name string) {
	if ip := net.ParseIP(name); ip == nil {
		cert.DNSNames = []string{name}
	} else if short := ip.To4(); short != nil {
		cert.IPAddresses = []net.IP{short}
	} else {
		cert.IPAddresses = []net.IP{ip}
	}
	// crypto/x509 applies name constraints only to a certificate that has this extension.
	cert.Extensions = append(slices.Clip(cert.Extensions), pkix.Extension{Id: asn1.ObjectIdentifier{2, 5, 29, 17}, Value: []byte{0x30, 0}})
}
