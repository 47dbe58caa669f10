// Package certfile finds certificates, keys and revocation lists in files as people save them.
package certfile

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	tag "golang.org/x/crypto/cryptobyte/asn1"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// MaxSize is the largest certificate, key or revocation list file that is read.
const MaxSize = 16 << 20

// Fingerprint returns cert's SHA-256 in lower-case hexadecimal.
func Fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return hex.EncodeToString(sum[:])
}

// SelfSigned reports whether cert is its own issuer.
func SelfSigned(cert *x509.Certificate) bool {
	return bytes.Equal(cert.RawSubject, cert.RawIssuer) &&
		cert.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// Parse returns the certificates in data, which may be PEM, DER, PKCS#7 or base64 of one of them.
// A block that cannot be used is reported in skipped, and does not spoil the others.
func Parse(data []byte) (certs []*x509.Certificate, skipped []error) {
	if certs, err := parseBinary(data); err == nil {
		return certs, nil
	}
	if err := textfile.CheckMark(data); err != nil {
		return nil, []error{err}
	}
	blocks := Blocks(data)
	if len(blocks) == 0 {
		decoded, _ := DecodeBase64(textfile.Decode(data))
		if certs, err := parseBinary(decoded); err == nil {
			return certs, nil
		}
		blocks = Blocks(decoded)
	}
	for i, block := range blocks {
		found, err := block.certificates()
		if err != nil {
			skipped = append(skipped, fmt.Errorf("PEM block %d (line %d) is skipped: %w", i+1, block.Line, err))
		}
		certs = append(certs, found...)
	}
	return certs, skipped
}

func (b Block) certificates() ([]*x509.Certificate, error) {
	switch b.Type {
	case "CERTIFICATE", "X509 CERTIFICATE", "TRUSTED CERTIFICATE", "PKCS7", "PKCS #7 SIGNED DATA", "CMS":
	default:
		return nil, nil
	}
	if b.Err != nil {
		return nil, b.Err
	}
	if b.Type == "TRUSTED CERTIFICATE" {
		return parseTrusted(b.Bytes)
	}
	return parseBinary(b.Bytes)
}

func parseBinary(der []byte) ([]*x509.Certificate, error) {
	if len(der) == 0 || der[0] != 0x30 {
		return nil, errors.New("it is not a certificate")
	}
	if inner, ok := unwrapPKCS7(der); ok {
		return x509.ParseCertificates(inner)
	}
	// Editors and `echo` add a line end to binary files too.
	rest, elements := cryptobyte.String(der), 0
	for rest.SkipASN1(tag.SEQUENCE) {
		elements++
	}
	if elements > 0 && len(bytes.TrimSpace(rest)) == 0 {
		der = der[:len(der)-len(rest)]
	}
	return x509.ParseCertificates(der)
}

// unwrapPKCS7 returns the concatenated certificates of a SignedData message (RFC 2315, section 9.1).
func unwrapPKCS7(der cryptobyte.String) ([]byte, bool) {
	first := tag.Tag(0).ContextSpecific().Constructed()
	var info, content, signed, certs cryptobyte.String
	ok := der.ReadASN1(&info, tag.SEQUENCE) && info.SkipASN1(tag.OBJECT_IDENTIFIER) &&
		info.ReadASN1(&content, first) && content.ReadASN1(&signed, tag.SEQUENCE) &&
		signed.SkipASN1(tag.INTEGER) && signed.SkipASN1(tag.SET) && signed.SkipASN1(tag.SEQUENCE) &&
		signed.ReadASN1(&certs, first)
	return certs, ok
}

// parseTrusted reads OpenSSL's form of a certificate followed by the uses it is trusted for.
func parseTrusted(der cryptobyte.String) ([]*x509.Certificate, error) {
	var cert cryptobyte.String
	if !der.ReadASN1Element(&cert, tag.SEQUENCE) {
		return nil, errors.New("it is not a certificate")
	}
	var uses struct {
		Trusted  []asn1.ObjectIdentifier `asn1:"optional"`
		Rejected []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
	}
	if len(der) > 0 {
		if _, err := asn1.Unmarshal(der, &uses); err != nil {
			return nil, errors.New("its trust settings are damaged")
		}
	}
	forServers := func(use asn1.ObjectIdentifier) bool {
		return use.String() == "1.3.6.1.5.5.7.3.1" || use.String() == "2.5.29.37.0"
	}
	if slices.ContainsFunc(uses.Rejected, forServers) || len(uses.Trusted) > 0 && !slices.ContainsFunc(uses.Trusted, forServers) {
		return nil, errors.New("its trust settings reject server use")
	}
	return parseBinary(cert)
}
