package tlspolicy

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"net"
	"slices"
	"strings"
)

// verifyWithCommonName does what crypto/tls does, except that a certificate with no subject
// alternative name may have name as its common name.
func (p *Policy) verifyWithCommonName(offered []*x509.Certificate, roots *x509.CertPool, name string) error {
	leaf := offered[0]
	if commonNameMatches(leaf, name) {
		// Verifying a copy that lists the name keeps the CA's name constraints in force.
		leaf = withName(*leaf, name)
	}

	chains, err := verify(leaf, offered[1:], roots, name)
	if err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: offered, Err: err}
	}
	return p.checkRevocation(chains)
}

// verify returns the chains from leaf, through any of links, to roots. An empty name matches any.
func verify(
	leaf *x509.Certificate, links []*x509.Certificate, roots *x509.CertPool, name string,
) ([][]*x509.Certificate, error) {
	intermediates := x509.NewCertPool()
	for _, link := range links {
		intermediates.AddCert(link)
	}
	return leaf.Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates, DNSName: name})
}

// commonNameMatches reports whether cert has no subject alternative name and is for name.
func commonNameMatches(cert *x509.Certificate, name string) bool {
	if len(cert.DNSNames) > 0 || len(cert.IPAddresses) > 0 || len(cert.URIs) > 0 {
		return false
	}

	commonName := strings.TrimSpace(cert.Subject.CommonName)
	return withName(x509.Certificate{}, commonName).VerifyHostname(name) == nil
}

// withName returns a copy of cert that has name as a subject alternative name.
func withName(cert x509.Certificate, name string) *x509.Certificate {
	switch ip := net.ParseIP(name); {
	case ip == nil:
		cert.DNSNames = []string{name}
	case ip.To4() != nil:
		cert.IPAddresses = []net.IP{ip.To4()}
	default:
		cert.IPAddresses = []net.IP{ip}
	}

	// crypto/x509 applies name constraints only to a certificate that has this extension.
	subjectAltName := pkix.Extension{
		Id:    asn1.ObjectIdentifier{2, 5, 29, 17},
		Value: []byte{0x30, 0}, // an empty sequence
	}
	cert.Extensions = append(slices.Clip(cert.Extensions), subjectAltName)
	return &cert
}
