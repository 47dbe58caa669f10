package userdata_test

import (
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestOnlySoundCertificatesAreEmbedded(t *testing.T) {
	ca := testkit.Issue(t, pki.CA("CA"), nil)
	other := testkit.Issue(t, pki.CA("Other"), nil)
	derKey, err := x509.MarshalPKCS8PrivateKey(ca.Key)
	testkit.Check(t, err)

	const hasKey = "ca.pem holds a private key"
	const damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"

	tests := map[string]struct {
		data  string
		certs int
		says  string
	}{
		"two":                {data: ca.PEM() + other.PEM(), certs: 2},
		"DER":                {data: string(ca.Cert.Raw), certs: 1},
		"with its key":       {data: ca.PEM() + ca.KeyPEM(), says: hasKey},
		"a key in DER":       {data: string(derKey), says: hasKey},
		"an unknown key":     {data: ca.PEM() + "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n", says: hasKey},
		"a damaged one too":  {data: ca.PEM() + damaged, says: "ca.pem: "},
		"nothing but a word": {data: "hello", says: "ca.pem holds no certificate"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			certs, err := userdata.CertificatesToEmbed("ca.pem", []byte(test.data))

			testkit.Equal(t, "certificates", len(certs), test.certs)
			testkit.Equal(t, "refused", err != nil, test.says != "")
			testkit.Contains(t, fmt.Sprint(err), test.says)
		})
	}
}

func TestWarningsAboutWhatIsEmbedded(t *testing.T) {
	ca := testkit.Issue(t, pki.CA("CA"), nil)
	old := pki.CA("Old")
	old.NotAfter = time.Now().Add(-time.Minute)

	tests := map[string]struct {
		cert *pki.Identity
		size int
		want string
	}{
		"a CA":            {cert: ca, size: 32 << 10},
		"an intermediate": {cert: testkit.Issue(t, pki.CA("Middle"), ca)},
		"self-signed":     {cert: testkit.Issue(t, pki.Leaf("self"), nil)},
		"a server's": {
			cert: testkit.Issue(t, pki.Leaf("heat"), ca),
			want: `"CN=heat" is not a CA; its issuer is "CN=CA"`,
		},
		"expired": {cert: testkit.Issue(t, old, nil), want: `"CN=Old" has expired`},
		"large": {
			cert: ca,
			size: 32<<10 + 1,
			want: "this may be too large for user_data; embed only the cloud's own CA",
		},
	}
	for name, test := range tests {
		warnings := userdata.EmbedWarnings([]*x509.Certificate{test.cert.Cert}, strings.Repeat("x", test.size))
		testkit.Equal(t, name, strings.Join(warnings, "\n"), test.want)
	}
}
