package certfile

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	tag "golang.org/x/crypto/cryptobyte/asn1"
)

var errNotCertificate = errors.New("it is not a certificate")

// StartsAsDER reports whether data starts with a sequence, as every binary certificate and key does.
func StartsAsDER(data []byte) bool {
	return len(data) > 0 && data[0] == byte(tag.SEQUENCE)
}

// parseDER reads certificates that follow one another, or a PKCS#7 message of them.
func parseDER(der []byte) ([]*x509.Certificate, error) {
	if !StartsAsDER(der) {
		return nil, errNotCertificate
	}
	if certs, ok := unwrapPKCS7(der); ok {
		return x509.ParseCertificates(certs)
	}

	return x509.ParseCertificates(trimLineEnd(der))
}

// trimLineEnd drops white space after the last sequence. Editors and `echo` add it to binary files too.
func trimLineEnd(der []byte) []byte {
	rest := cryptobyte.String(der)
	sequences := 0
	for rest.SkipASN1(tag.SEQUENCE) {
		sequences++
	}

	if sequences == 0 || len(bytes.TrimSpace(rest)) > 0 {
		return der
	}

	return der[:len(der)-len(rest)]
}

// unwrapPKCS7 returns the concatenated certificates of a SignedData message (RFC 2315, section 9.1).
func unwrapPKCS7(der cryptobyte.String) ([]byte, bool) {
	fieldZero := tag.Tag(0).ContextSpecific().Constructed()

	var message, content, signedData, certs cryptobyte.String
	ok := der.ReadASN1(&message, tag.SEQUENCE) &&
		message.SkipASN1(tag.OBJECT_IDENTIFIER) && // contentType
		message.ReadASN1(&content, fieldZero) &&
		content.ReadASN1(&signedData, tag.SEQUENCE) &&
		signedData.SkipASN1(tag.INTEGER) && // version
		signedData.SkipASN1(tag.SET) && // digestAlgorithms
		signedData.SkipASN1(tag.SEQUENCE) && // contentInfo
		signedData.ReadASN1(&certs, fieldZero)

	return certs, ok
}

// trustSettings are the uses that OpenSSL lists after a TRUSTED CERTIFICATE.
type trustSettings struct {
	Trusted  []asn1.ObjectIdentifier `asn1:"optional"`
	Rejected []asn1.ObjectIdentifier `asn1:"optional,tag:0"`
}

func (s trustSettings) allowServers() bool {
	if slices.ContainsFunc(s.Rejected, coversServers) {
		return false
	}

	return len(s.Trusted) == 0 || slices.ContainsFunc(s.Trusted, coversServers)
}

func coversServers(use asn1.ObjectIdentifier) bool {
	const serverAuth, anyUse = "1.3.6.1.5.5.7.3.1", "2.5.29.37.0"

	return use.String() == serverAuth || use.String() == anyUse
}

// parseTrusted reads OpenSSL's form of a certificate followed by the uses it is trusted for.
func parseTrusted(der []byte) ([]*x509.Certificate, error) {
	rest := cryptobyte.String(der)

	var cert cryptobyte.String
	if !rest.ReadASN1Element(&cert, tag.SEQUENCE) {
		return nil, errNotCertificate
	}

	var settings trustSettings
	if len(rest) > 0 {
		if _, err := asn1.Unmarshal(rest, &settings); err != nil {
			return nil, errors.New("its trust settings are damaged")
		}
	}
	if !settings.allowServers() {
		return nil, errors.New("its trust settings reject server use")
	}

	return parseDER(cert)
}
