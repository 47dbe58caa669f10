package cli

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func TestDoctorOnAnHTTPEndpointBehindAnHTTPSProxy(t *testing.T) {
	ca := testkit.Issue(t, pki.CA("Proxy CA"), nil)
	client := testkit.Issue(t, pki.Leaf("guest"), ca)
	accepted := []string{"left to the proxy", "credentials accepted", "0 errors"}

	tests := map[string]struct {
		trusted bool
		auth    tls.ClientAuthType
		code    int
		says    []string
	}{
		"trusted":                 {trusted: true, says: accepted},
		"requiring a certificate": {trusted: true, auth: tls.RequireAndVerifyClientCert, says: accepted},
		"untrusted":               {code: 3, says: []string{"[tls.unknown-ca]", "CN=Proxy CA", "the proxy's CA"}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			config := testkit.ServerTLS(testkit.Issue(t, pki.Leaf("proxy"), ca))
			config.ClientAuth = test.auth
			config.ClientCAs = x509.NewCertPool()
			config.ClientCAs.AddCert(ca.Cert)

			// The proxy answers in Heat's place, and nothing listens at the endpoint itself.
			heat := &heatsim.Heat{SecretKey: testkit.Secret}
			heat.SetMetadata("{}")
			proxy := strings.TrimPrefix(testkit.Serve(t, heat, config), "https://")
			endpoint := strings.Replace(testkit.ClosedURL(t), "https://", "http://", 1)

			g := guest.New(t, program(t), testkit.Section(endpoint)+"[tls]\ncert_file = @/client.pem\n")
			g.Env = append(g.Env, "http_proxy=https://user:hunter2@"+proxy)
			g.Write("client.pem", client.PEM()+client.KeyPEM())
			if test.trusted {
				g.Write("certs/ca.pem", ca.PEM())
			}

			r := g.Run(test.code, "doctor", "cfn")
			testkit.Contains(t, r.Stdout, append(test.says, proxy)...)
			testkit.Lacks(t, r.Stdout+r.Stderr, "hunter2", testkit.Secret)
		})
	}
}
