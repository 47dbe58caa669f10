// Package pki issues throwaway certificates, for selftest and the tests.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// An Identity is a certificate with its key.
type Identity struct {
	Cert *x509.Certificate
	Key  crypto.Signer
}

// CA returns the template of a certificate authority.
func CA(name string) *x509.Certificate {
	template := Leaf(name)
	template.IsCA = true
	template.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	template.DNSNames = nil
	template.IPAddresses = nil

	return template
}

// Leaf returns the template of a certificate for a loopback server or for a client.
func Leaf(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		BasicConstraintsValid: true,
		DNSNames:              []string{"localhost"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
}

// Issue signs template. A nil issuer means self-signed, and a nil key a new P-256 one.
func Issue(template *x509.Certificate, issuer *Identity, key crypto.Signer) (*Identity, error) {
	if key == nil {
		generated, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return nil, err
		}
		key = generated
	}
	if issuer == nil {
		issuer = &Identity{Cert: template, Key: key}
	}

	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Cert, key.Public(), issuer.Key)
	if err != nil {
		return nil, err
	}

	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}

	return &Identity{Cert: cert, Key: key}, nil
}

// PEM returns the certificate.
func (id *Identity) PEM() string {
	return string(certfile.Encode(id.Cert))
}

// KeyPEM returns the key as PKCS#8.
func (id *Identity) KeyPEM() string {
	der, _ := x509.MarshalPKCS8PrivateKey(id.Key) // fails only for a kind of key that Issue cannot use

	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}

// TLS returns the identity, followed by chain, for use in a tls.Config.
func (id *Identity) TLS(chain ...*Identity) tls.Certificate {
	pair := tls.Certificate{Certificate: [][]byte{id.Cert.Raw}, PrivateKey: id.Key}
	for _, link := range chain {
		pair.Certificate = append(pair.Certificate, link.Cert.Raw)
	}

	return pair
}
