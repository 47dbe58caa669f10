package certfile

import (
	"crypto"
	"crypto/x509"
	"errors"
	"strings"
)

// ErrEncrypted is the error of Keys when a key needs a passphrase.
var ErrEncrypted = errors.New("the private key is encrypted")

// Keys returns the private keys in data: PKCS#1, PKCS#8 or SEC 1, as PEM or DER. The error
// describes a key that is there but cannot be used.
func Keys(data []byte) (keys []crypto.Signer, err error) {
	if key := parseKey(data); key != nil {
		return []crypto.Signer{key}, nil
	}

	for _, block := range Blocks(data) {
		if !strings.HasSuffix(block.Type, "PRIVATE KEY") {
			continue
		}

		key := parseKey(block.Bytes)
		switch {
		case key != nil:
			keys = append(keys, key)
		case block.Encrypted:
			err = ErrEncrypted
		default:
			err = errors.New("the private key is damaged or of an unknown kind")
		}
	}

	return keys, err
}

// parseKey returns nil unless der is a key that can sign.
func parseKey(der []byte) crypto.Signer {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		signer, _ := key.(crypto.Signer)

		return signer
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key
	}

	return nil
}

// Matches reports whether key is the private half of cert's key.
func Matches(key crypto.Signer, cert *x509.Certificate) bool {
	public, ok := key.Public().(interface{ Equal(crypto.PublicKey) bool })

	return ok && public.Equal(cert.PublicKey)
}
