package tlspolicy

import (
	"bytes"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// checkRevocation applies the lists to every certificate of every chain. An issuer with no list
// revokes nothing.
func (p *Policy) checkRevocation(chains [][]*x509.Certificate) error {
	if len(p.crls) == 0 {
		return nil
	}

	offered := slices.Concat(chains...)
	known := slices.Clone(offered)
	for _, anchor := range p.Trust.Anchors {
		known = append(known, anchor.Certificate)
	}

	for _, cert := range offered {
		issuer := distinguishedName(cert.RawIssuer)
		for _, c := range p.crls {
			if c.issuer != issuer {
				continue
			}
			if err := c.check(cert, known); err != nil {
				return err
			}
		}
	}
	return nil
}

// check applies c, which bears the name of cert's issuer. During a rotation two CAs can share it.
func (c crl) check(cert *x509.Certificate, known []*x509.Certificate) error {
	var namesakes []*x509.Certificate
	for _, ca := range known {
		if bytes.Equal(ca.RawSubject, cert.RawIssuer) {
			namesakes = append(namesakes, ca)
		}
	}

	// Where the issuer is above our anchor its signature cannot be checked; obeying the list is safe.
	if len(namesakes) == 0 {
		return c.checkSerial(cert)
	}

	genuine := false
	for _, ca := range namesakes {
		if err := ca.CheckCRLSignature(c.list); err != nil { //nolint:staticcheck // see parseCRL
			continue
		}
		if hasSigned(ca, cert) {
			return c.checkSerial(cert)
		}
		genuine = true
	}

	if !genuine {
		return problem.New(problem.CRLUnusable,
			"the revocation list %s is forged or damaged: %q did not sign it", c.path, c.issuer).
			WithFix("install that CA's own list")
	}
	return nil // it is the list of the other CA of that name
}

// checkSerial fails if c lists cert.
func (c crl) checkSerial(cert *x509.Certificate) error {
	for _, entry := range c.list.TBSCertList.RevokedCertificates {
		if entry.SerialNumber.Cmp(cert.SerialNumber) != 0 {
			continue
		}

		return problem.New(problem.Revoked, "the certificate %q (serial %x) was revoked by %q on %s, according to %s",
			cert.Subject, cert.SerialNumber, c.issuer, day(entry.RevocationTime), c.path).
			WithFix("the server needs a new certificate")
	}
	return nil
}

func distinguishedName(der []byte) string {
	var name pkix.RDNSequence
	_, _ = asn1.Unmarshal(der, &name) // crypto/x509 has already parsed it
	return name.String()
}
