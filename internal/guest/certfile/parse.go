// Package certfile finds certificates, keys and revocation lists in files as people save them.
package certfile

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"fmt"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// MaxSize is the largest certificate, key or revocation list file that is read.
const MaxSize = 16 << 20

// Fingerprint returns cert's SHA-256 in lower-case hexadecimal.
func Fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)

	return hex.EncodeToString(sum[:])
}

// FileName returns a name for cert's file in a CA folder, which no other certificate has.
func FileName(cert *x509.Certificate) string { return "ca-" + Fingerprint(cert)[:16] + ".crt" }

// SelfSigned reports whether cert is its own issuer.
func SelfSigned(cert *x509.Certificate) bool {
	if !bytes.Equal(cert.RawSubject, cert.RawIssuer) {
		return false
	}

	return cert.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// Parse returns the certificates in data, which may be PEM, DER, PKCS#7 or base64 of one of them.
// A block that cannot be used is reported in skipped, and does not spoil the others.
func Parse(data []byte) (certs []*x509.Certificate, skipped []error) {
	if certs, err := parseDER(data); err == nil {
		return certs, nil
	}
	if err := textfile.CheckMark(data); err != nil {
		return nil, []error{err}
	}
	if blocks := Blocks(data); len(blocks) > 0 {
		return parseBlocks(blocks)
	}

	decoded, _ := DecodeBase64(textfile.Decode(data)) // what is not base64 either holds no certificate
	if certs, err := parseDER(decoded); err == nil {
		return certs, nil
	}

	return parseBlocks(Blocks(decoded))
}

func parseBlocks(blocks []Block) (certs []*x509.Certificate, skipped []error) {
	for i, block := range blocks {
		found, err := block.certificates()
		if err != nil {
			skipped = append(skipped, fmt.Errorf("PEM block %d (line %d) is skipped: %w", i+1, block.Line, err))
		}

		certs = append(certs, found...)
	}

	return certs, skipped
}

// certificates returns nothing, and no error, for a block of another type, such as a key.
func (b Block) certificates() ([]*x509.Certificate, error) {
	var parse func([]byte) ([]*x509.Certificate, error)
	switch b.Type {
	case "CERTIFICATE", "X509 CERTIFICATE", "PKCS7", "PKCS #7 SIGNED DATA", "CMS":
		parse = parseDER
	case "TRUSTED CERTIFICATE":
		parse = parseTrusted
	default:
		return nil, nil
	}

	if b.Err != nil {
		return nil, b.Err
	}

	return parse(b.Bytes)
}
