package tlspolicy_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func noSAN(c *x509.Certificate) {
	c.DNSNames = nil
	c.IPAddresses = nil
}

// A serverTest is a server, and what a client that trusts a root and these anchors makes of it.
type serverTest struct {
	server  *tls.Config
	anchors string
	options tlspolicy.Options
	code    problem.Code
	says    string
}

func runServerTests(t *testing.T, root *pki.Identity, tests map[string]serverTest) {
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			log, logged := testkit.Log()
			test.options.CAFile = file(t, root.PEM()+test.anchors)
			test.options.Log = log

			err := get(t, test.options, test.server)
			weakened := test.options.AllowCommonName || test.options.InsecureBy != ""
			testkit.Equal(t, "warned", strings.Contains(logged.String(), "level=WARN"), weakened)
			if test.code == "" {
				testkit.Check(t, err)
				return
			}

			testkit.Problem(t, err, test.code, test.says, "127.0.0.1:")
			if test.code != problem.UnknownCA {
				testkit.Lacks(t, err.Error(), "unknown authority")
			}
		})
	}
}

func TestOldPKIs(t *testing.T) {
	root := newCA(t, "Root")
	middle := testkit.Issue(t, pki.CA("Middle"), root)
	self := testkit.Issue(t, pki.Leaf("self"), nil)
	sha1Root := byOpenSSL(t, nil, "-sha1")
	negativeRoot := byOpenSSL(t, nil, "-set_serial", "-5")

	rsaLeaf, err := pki.Issue(pki.Leaf("rsa"), root, rsaKey(t))
	testkit.Check(t, err)
	rsaOnly := testkit.ServerTLS(rsaLeaf)
	rsaOnly.MaxVersion = tls.VersionTLS12
	rsaOnly.CipherSuites = []uint16{tls.TLS_RSA_WITH_AES_128_GCM_SHA256}

	tls10 := serverOf(t, root)
	tls10.MinVersion = tls.VersionTLS10
	tls10.MaxVersion = tls.VersionTLS10

	runServerTests(t, root, map[string]serverTest{
		"self-signed leaf":           {server: testkit.ServerTLS(self), anchors: self.PEM()},
		"intermediate in the bundle": {server: serverOf(t, middle), anchors: middle.PEM()},
		"SHA-1 root":                 {server: serverOf(t, sha1Root), anchors: sha1Root.PEM()},
		"negative root serial":       {server: serverOf(t, negativeRoot), anchors: negativeRoot.PEM()},
		"negative leaf serial":       {server: testkit.ServerTLS(byOpenSSL(t, root, "-set_serial", "-7"))},
		"RSA key exchange":           {server: rsaOnly},
		"TLS 1.0":                    {server: tls10, code: problem.OldProtocol, says: "TLS 1.0"},
		"SHA-1 leaf": {
			server: testkit.ServerTLS(byOpenSSL(t, root, "-sha1")),
			code:   problem.WeakSignature,
			says:   "SHA-1",
		},
		"SHA-1 root, not trusted": {server: testkit.ServerTLS(sha1Root), code: problem.UnknownCA},
		"insecure": {
			server:  testkit.ServerTLS(self),
			options: tlspolicy.Options{InsecureBy: "[tls] insecure = true"},
		},
	})
}

func TestNamesAndDates(t *testing.T) {
	root := newCA(t, "Root")
	leaf := func(change func(*x509.Certificate)) *tls.Config {
		return testkit.ServerTLS(issueLeaf(t, "127.0.0.1", root, change))
	}
	onlyLocalhost := leaf(func(c *x509.Certificate) { c.IPAddresses = nil })

	runServerTests(t, root, map[string]serverTest{
		"wrong name":  {server: onlyLocalhost, code: problem.WrongName, says: `["localhost"], not for 127.0.0.1`},
		"server_name": {server: onlyLocalhost, options: tlspolicy.Options{ServerName: "localhost"}},
		"wrong server_name": {
			server:  serverOf(t, root),
			options: tlspolicy.Options{ServerName: "a.test"},
			code:    problem.WrongName,
			says:    `["localhost" "127.0.0.1" "::1"], not for a.test`,
		},
		"many names": {
			server: leaf(func(c *x509.Certificate) {
				c.DNSNames = strings.Split("abcdefghijk", "")
				c.IPAddresses = nil
			}),
			code: problem.WrongName,
			says: `"i" "j"], not for`,
		},
		"IP as a DNS name": {
			server: leaf(func(c *x509.Certificate) {
				c.DNSNames = []string{"127.0.0.1"}
				c.IPAddresses = nil
			}),
			code: problem.WrongName,
			says: "as a DNS name",
		},
		"expired": {
			server: leaf(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }),
			code:   problem.Expired,
			says:   "guest's clock",
		},
		"not yet valid": {
			server: leaf(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }),
			code:   problem.NotYetValid,
			says:   "not yet valid",
		},
	})
}

func TestCommonNames(t *testing.T) {
	root := newCA(t, "Root")
	middle := testkit.Issue(t, pki.CA("Middle"), root)
	template := pki.CA("Constrained")
	template.PermittedDNSDomains = []string{"a.test"}
	constrained := testkit.Issue(t, template, nil)

	named := func(name string, issuer *pki.Identity, chain ...*pki.Identity) *tls.Config {
		return testkit.ServerTLS(issueLeaf(t, name, issuer, noSAN), chain...)
	}
	withOnly := func(addSAN func(*x509.Certificate)) *tls.Config {
		return testkit.ServerTLS(issueLeaf(t, "127.0.0.1", root, func(c *x509.Certificate) {
			noSAN(c)
			addSAN(c)
		}))
	}
	allowFor := func(name string) tlspolicy.Options {
		return tlspolicy.Options{AllowCommonName: true, ServerName: name}
	}
	allow := allowFor("")

	runServerTests(t, root, map[string]serverTest{
		"not allowed": {
			server: named("127.0.0.1", root),
			code:   problem.NoSAN,
			says:   "no subject alternative name (SAN)",
		},
		"allowed":         {server: named("127.0.0.1", root), options: allow},
		"not needed":      {server: serverOf(t, root), options: allow},
		"through a chain": {server: named("127.0.0.1", middle, middle), options: allow},
		"IPv6":            {server: named("::1", root), options: allowFor("::1")},
		"a wildcard":      {server: named(" *.a.test", root), options: allowFor("heat.a.test")},
		"other host":      {server: named("127.0.0.1", root), options: allowFor("a.test"), code: problem.WrongName},
		"other CA":        {server: named("127.0.0.1", nil), options: allow, code: problem.UnknownCA},
		"constrained CA": {
			server:  named("b.test", constrained),
			anchors: constrained.PEM(),
			options: allowFor("b.test"),
			code:    problem.HandshakeFailed,
			says:    "not permitted",
		},
		"beside a DNS name": {
			server:  withOnly(func(c *x509.Certificate) { c.DNSNames = []string{"a.test"} }),
			options: allow,
			code:    problem.WrongName,
		},
		"beside an address": {
			server:  withOnly(func(c *x509.Certificate) { c.IPAddresses = []net.IP{net.IPv6loopback} }),
			options: allow,
			code:    problem.WrongName,
		},
		"beside a URI": {
			server:  withOnly(func(c *x509.Certificate) { c.URIs = []*url.URL{{Scheme: "https", Host: "a.test"}} }),
			options: allow,
			code:    problem.WrongName,
		},
	})
}

func TestAProxyHasItsOwnNameAndGetsOnlyACertificateThatItMayAccept(t *testing.T) {
	ca := newCA(t, "Clients")
	guest := testkit.Issue(t, pki.Leaf("guest"), ca)
	opts := tlspolicy.Options{ServerName: "heat.test", CertFile: file(t, guest.PEM()+guest.KeyPEM())}
	policy := current(t, newStore(opts))

	describe := func(peer tlspolicy.Peer, listed ...*pki.Identity) string {
		request := &tls.CertificateRequestInfo{
			Version:          tls.VersionTLS13,
			SignatureSchemes: []tls.SignatureScheme{tls.ECDSAWithP256AndSHA256},
		}
		for _, issuer := range listed {
			request.AcceptableCAs = append(request.AcceptableCAs, issuer.Cert.RawSubject)
		}

		config := peer.Config()
		pair, err := config.GetClientCertificate(request)
		testkit.Check(t, err)
		return fmt.Sprintf("name %q, %d certificates", config.ServerName, len(pair.Certificate))
	}

	other := newCA(t, "Other")
	proxy := policy.Proxy("a.test")
	testkit.Equal(t, "server", describe(policy.Server("a.test"), other), `name "heat.test", 1 certificates`)
	testkit.Equal(t, "proxy that lists no CA", describe(proxy), `name "", 1 certificates`)
	testkit.Equal(t, "proxy that lists ours", describe(proxy, other, ca), `name "", 1 certificates`)
	testkit.Equal(t, "proxy that lists another", describe(proxy, other), `name "", 0 certificates`)

	without := current(t, newStore(tlspolicy.Options{})).Proxy("a.test")
	testkit.Equal(t, "with none to send", describe(without, ca), `name "", 0 certificates`)
}

func TestOtherHandshakeFailures(t *testing.T) {
	policy := current(t, newStore(tlspolicy.Options{}))
	alert := func(text string) error { return errors.New("remote error: tls: " + text) }

	tests := map[string]struct {
		err   error
		asked bool
		proxy bool
		code  problem.Code
		says  string
	}{
		"plain port":  {err: tls.RecordHeaderError{}, code: problem.PlainPort, says: "the endpoint's TLS port"},
		"plain proxy": {err: tls.RecordHeaderError{}, proxy: true, code: problem.PlainPort, says: "proxy variable"},
		"an alert":    {err: alert("handshake failure"), code: problem.HandshakeFailed, says: "[tls] server_name"},
		"an alert after asking": {
			err:   alert("handshake failure"),
			asked: true,
			code:  problem.ClientCertWanted,
			says:  "(handshake failure), and none is sent with this request",
		},
		"its own fault": {err: alert("internal error"), asked: true, code: problem.HandshakeFailed},
		"ours":          {err: errors.New("tls: odd"), asked: true, code: problem.HandshakeFailed, says: "tls: odd"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			peer := policy.Server("a.test")
			if test.proxy {
				peer = policy.Proxy("a.test")
			}
			testkit.Problem(t, peer.Explain(test.err, test.asked), test.code, test.says)
		})
	}

	for _, notTLS := range []error{io.EOF, problem.New(problem.ProxyRefused, "no")} {
		testkit.Check(t, policy.Server("a.test").Explain(notTLS, true))
	}
}
