package pki_test

import (
	"crypto/tls"
	"crypto/x509"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestALeafIsValidForLoopbackUnderItsCA(t *testing.T) {
	root := testkit.Issue(t, pki.CA("root"), nil)
	intermediate := testkit.Issue(t, pki.CA("intermediate"), root)
	leaf := testkit.Issue(t, pki.Leaf("leaf"), intermediate)

	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AddCert(root.Cert)
	options.Intermediates.AddCert(intermediate.Cert)

	for _, name := range []string{"localhost", "127.0.0.1", "::1"} {
		options.DNSName = name
		_, err := leaf.Cert.Verify(options)
		testkit.Check(t, err)
	}

	_, err := tls.X509KeyPair([]byte(leaf.PEM()), []byte(leaf.KeyPEM()))
	testkit.Check(t, err)
	testkit.Equal(t, "certificates offered", len(leaf.TLS(intermediate).Certificate), 2)
}
