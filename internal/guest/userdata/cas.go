package userdata

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"errors"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// CAs are the certificates in user_data, divided by the rules that pkg/trust's UserData documents.
type CAs struct {
	Trusted []*x509.Certificate
	// Ignored belong to the workload.
	Ignored []*x509.Certificate
	// Warnings describe the parts and the certificates that could not be used.
	Warnings []error
}

// classify divides the certificates of content. A file that is written below one of caDirs is a CA.
func classify(content *Content, caDirs []string) CAs {
	pieces := sortPieces(content, caDirs)
	cas := CAs{Warnings: content.Warnings}

	for _, data := range pieces.declared {
		if cas.trustAll(data) == 0 && isOtherText(data) {
			cas.Warnings = append(cas.Warnings, errors.New("an entry that is declared as a CA holds no certificate"))
		}
	}
	for _, data := range pieces.installed {
		cas.trustAll(data)
	}

	// Parsing keys is slow, and most user_data gives no reason to.
	if implied := certificatesIn(pieces.implied); len(implied) > 0 {
		keys := keysIn(pieces.all())
		for _, cert := range implied {
			if isAuthority(cert) && !hasKey(cert, keys) {
				cas.Trusted = append(cas.Trusted, cert)
			} else {
				cas.Ignored = append(cas.Ignored, cert)
			}
		}
	}

	cas.ignoreOthers(certificatesIn(pieces.workload))

	return cas
}

// ignoreOthers ignores those of certs that have not been judged yet.
func (c *CAs) ignoreOthers(certs []*x509.Certificate) {
	judged := map[string]bool{}
	for _, cert := range slices.Concat(c.Trusted, c.Ignored) {
		judged[string(cert.Raw)] = true
	}

	for _, cert := range certs {
		if !judged[string(cert.Raw)] {
			judged[string(cert.Raw)] = true
			c.Ignored = append(c.Ignored, cert)
		}
	}
}

// trustAll trusts every certificate in the contents of a CA file, and returns how many there were.
func (c *CAs) trustAll(data []byte) int {
	certs, skipped := certfile.Parse(data)
	c.Trusted = append(c.Trusted, certs...)
	c.Warnings = append(c.Warnings, skipped...)

	return len(certs)
}

// isOtherText reports whether data is neither blank nor PEM, whose damage has a warning of its own.
func isOtherText(data []byte) bool {
	return len(bytes.TrimSpace(data)) > 0 && len(certfile.Blocks(data)) == 0
}

func isAuthority(cert *x509.Certificate) bool {
	return cert.IsCA || certfile.SelfSigned(cert)
}

// hasKey reports whether cert's own key is one of keys. Anyone who can read user_data could then sign with it.
func hasKey(cert *x509.Certificate, keys []crypto.Signer) bool {
	return slices.ContainsFunc(keys, func(key crypto.Signer) bool { return certfile.Matches(key, cert) })
}

func certificatesIn(pieces [][]byte) []*x509.Certificate {
	var all []*x509.Certificate
	for _, data := range pieces {
		certs, _ := certfile.Parse(data) // these were not declared as CAs, so damage is no cause for a warning
		all = append(all, certs...)
	}

	return all
}

func keysIn(pieces [][]byte) []crypto.Signer {
	var all []crypto.Signer
	for _, data := range pieces {
		keys, _ := certfile.Keys(data) // a key that cannot be read cannot be matched
		all = append(all, keys...)
	}

	return all
}
