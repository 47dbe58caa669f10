package certfile_test

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func block(label, der string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: []byte(der)}))
}

func marshal(t *testing.T, value any) string {
	t.Helper()

	der, err := asn1.Marshal(value)
	testkit.Check(t, err)

	return string(der)
}

// parse returns the names of the certificates in data, and the text of the warnings.
func parse(data string) (names, warnings string) {
	certs, skipped := certfile.Parse([]byte(data))
	for _, cert := range certs {
		names += cert.Subject.CommonName
	}
	for _, err := range skipped {
		warnings += err.Error()
	}

	return names, warnings
}

func TestParse(t *testing.T) {
	a := testkit.Issue(t, pki.CA("a"), nil)
	b := testkit.Issue(t, pki.CA("b"), nil)
	der := string(a.Cert.Raw)

	for name, test := range map[string]struct{ data, names, warning string }{
		"nothing":             {},
		"prose":               {data: "0 certificates follow -----BEGIN as usual"},
		"a key":               {data: a.KeyPEM()},
		"a bundle":            {data: string(certfile.Encode(a.Cert, b.Cert)), names: "ab"},
		"glued":               {data: strings.TrimSpace(a.PEM()) + b.PEM(), names: "ab"},
		"an old label":        {data: block("X509 CERTIFICATE", der), names: "a"},
		"DER twice":           {data: der + string(b.Cert.Raw) + "\r\n", names: "ab"},
		"DER and then prose":  {data: der + "prose"},
		"base64 with a mark":  {data: "\ufeff" + base64.StdEncoding.EncodeToString(a.Cert.Raw), names: "a"},
		"base64 of a bundle":  {data: base64.StdEncoding.EncodeToString([]byte(a.PEM() + b.PEM())), names: "ab"},
		"another binary file": {data: "\xfe\xed\xfe\xed\x00\x00\x00\x02"},
		"no end": {
			data:    "title\n\n-----BEGIN CERTIFICATE-----\nAAAA\n" + b.PEM(),
			names:   "b",
			warning: "PEM block 1 (line 3) is skipped: it has no END line",
		},
		"something else inside": {
			data:    block("OTHER", "x") + block("CERTIFICATE", "x"),
			warning: "PEM block 2 (line 4) is skipped: it is not a certificate",
		},
		"UTF-16 without a mark": {
			data:    strings.Join(strings.Split(a.PEM(), ""), "\x00"),
			warning: "it looks like UTF-16 without a byte-order mark; save the file as UTF-8",
		},
	} {
		names, warnings := parse(test.data)
		testkit.Equal(t, name+": certificates", names, test.names)
		testkit.Equal(t, name+": warnings", warnings, test.warning)
	}
}

func TestPKCS7(t *testing.T) {
	type signedData struct {
		Version    int
		Algorithms []int `asn1:"set"`
		Content    struct{}
		Certs      []asn1.RawValue `asn1:"tag:0"`
	}
	type message struct {
		Type    asn1.ObjectIdentifier
		Content signedData `asn1:"explicit,tag:0"`
	}

	cert := asn1.RawValue{FullBytes: testkit.Issue(t, pki.CA("a"), nil).Cert.Raw}
	content := signedData{Certs: []asn1.RawValue{cert, cert}}
	der := marshal(t, message{Type: asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 2}, Content: content})

	for _, data := range []string{der, block("PKCS7", der), block("CMS", der)} {
		names, _ := parse(data)
		testkit.Equal(t, "certificates", names, "aa")
	}
}

func TestATrustedCertificateMustAllowServers(t *testing.T) {
	type uses = []asn1.ObjectIdentifier
	type settings struct {
		Trusted  uses `asn1:"optional"`
		Rejected uses `asn1:"optional,tag:0"`
	}

	servers := uses{{1, 3, 6, 1, 5, 5, 7, 3, 1}}
	email := uses{{1, 3, 6, 1, 5, 5, 7, 3, 4}}
	anything := uses{{2, 5, 29, 37, 0}}
	cert := string(testkit.Issue(t, pki.CA("a"), nil).Cert.Raw)

	for name, test := range map[string]struct{ settings, names, warning string }{
		"no settings":     {names: "a"},
		"for servers":     {settings: marshal(t, settings{Trusted: servers}), names: "a"},
		"for anything":    {settings: marshal(t, settings{Trusted: anything}), names: "a"},
		"not for email":   {settings: marshal(t, settings{Rejected: email}), names: "a"},
		"only for email":  {settings: marshal(t, settings{Trusted: email}), warning: "reject server use"},
		"not for servers": {settings: marshal(t, settings{Trusted: anything, Rejected: servers}), warning: "reject"},
		"damaged":         {settings: "x", warning: "settings are damaged"},
	} {
		names, warnings := parse(block("TRUSTED CERTIFICATE", cert+test.settings))
		testkit.Equal(t, name, names, test.names)
		testkit.Contains(t, warnings, test.warning)
	}
}

func TestDecodeBase64ForgivesHowItWasPasted(t *testing.T) {
	for _, text := range []string{"YWJjZA==", "YWJjZA", " YWJj\tZA==\r\n", `YWJj\r\nZA\`, "YWJj\u00a0ZA"} {
		decoded, err := certfile.DecodeBase64([]byte(text))
		testkit.Check(t, err)
		testkit.Equal(t, text, string(decoded), "abcd")
	}

	_, err := certfile.DecodeBase64([]byte("YWJj!"))
	testkit.Equal(t, "error", fmt.Sprint(err), "it is not valid base64")
}

func TestSelfSigned(t *testing.T) {
	ca := testkit.Issue(t, pki.CA("a"), nil)

	testkit.Equal(t, "a root", certfile.SelfSigned(ca.Cert), true)
	testkit.Equal(t, "a leaf", certfile.SelfSigned(testkit.Issue(t, pki.Leaf("b"), ca).Cert), false)
	testkit.Equal(t, "one of the same name", certfile.SelfSigned(testkit.Issue(t, pki.CA("a"), ca).Cert), false)
}

func TestKeysInEachForm(t *testing.T) {
	ec := testkit.Issue(t, pki.Leaf("ec"), nil)
	sec1, err := x509.MarshalECPrivateKey(ec.Key.(*ecdsa.PrivateKey))
	testkit.Check(t, err)

	rsaKey, err := rsa.GenerateKey(rand.Reader, 1024)
	testkit.Check(t, err)
	pkcs1 := block("RSA PRIVATE KEY", string(x509.MarshalPKCS1PrivateKey(rsaKey)))

	for name, test := range map[string]struct {
		data    string
		matches bool
	}{
		"PKCS#8 after a certificate": {data: ec.PEM() + ec.KeyPEM(), matches: true},
		"SEC 1":                      {data: block("EC PRIVATE KEY", string(sec1)), matches: true},
		"DER":                        {data: string(sec1), matches: true},
		"PKCS#1, of another key":     {data: pkcs1},
	} {
		keys, err := certfile.Keys([]byte(test.data))
		if err != nil || len(keys) != 1 {
			t.Fatalf("%s: %d keys, %v", name, len(keys), err)
		}

		testkit.Equal(t, name+": matches", certfile.Matches(keys[0], ec.Cert), test.matches)
	}
}

func TestAKeyThatCannotBeUsedIsNamed(t *testing.T) {
	withHeader := strings.Replace(block("RSA PRIVATE KEY", "x"), "\n", "\nProc-Type: 4,ENCRYPTED\n\n", 1)

	for data, want := range map[string]string{
		block("ENCRYPTED PRIVATE KEY", "x"): "is encrypted",
		withHeader:                          "is encrypted",
		block("PRIVATE KEY", "x"):           "is damaged",
	} {
		_, err := certfile.Keys([]byte(data))
		testkit.Contains(t, fmt.Sprint(err), want)
	}
}
