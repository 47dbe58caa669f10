package transport

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// forwardProxy tunnels a CONNECT, and answers any other request itself with "ok".
func forwardProxy(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		fmt.Fprint(w, "ok")
		return
	}

	server, err := net.Dial("tcp", r.Host)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()

	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	splice(client, server)
}

// splice copies both ways until one side closes, and then closes the other.
func splice(client, server net.Conn) {
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
	client.Close()
}

func useProxy(client *Client, proxy string) {
	client.opts.Getenv = environment("all_proxy=" + proxy)
}

func TestAnHTTPSProxyIsCheckedWithTheAgentsTrust(t *testing.T) {
	ca, _ := newCA(t)
	stranger := testkit.Issue(t, pki.CA("Stranger"), nil)
	revoked := testkit.Issue(t, pki.Leaf("revoked"), ca)
	guest := testkit.Issue(t, pki.Leaf("guest"), ca)
	withGuest := tlspolicy.Options{CertFile: file(t, guest.PEM()+guest.KeyPEM())}

	named := func(commonName string, dnsNames ...string) *tls.Config {
		template := pki.Leaf(commonName)
		template.DNSNames = dnsNames
		template.IPAddresses = nil
		return testkit.ServerTLS(testkit.Issue(t, template, ca))
	}
	asking := func(auth tls.ClientAuthType, version uint16, clientCAs ...*pki.Identity) *tls.Config {
		config := serverOf(t, ca)
		config.ClientAuth = auth
		config.ClientCAs = x509.NewCertPool()
		for _, clientCA := range clientCAs {
			config.ClientCAs.AddCert(clientCA.Cert)
		}
		config.MaxVersion = version
		return config
	}

	template := pki.Leaf("heat")
	template.DNSNames = []string{"heat.test"}
	endpoints := map[string]string{
		"http":  "http://heat.test",
		"https": testkit.Serve(t, testkit.Answer(200, "ok"), testkit.ServerTLS(testkit.Issue(t, template, ca))),
	}

	tests := map[string]struct {
		proxy *tls.Config
		trust tlspolicy.Options
		code  problem.Code
		says  string
	}{
		"trusted":    {proxy: serverOf(t, ca)},
		"unknown CA": {proxy: serverOf(t, stranger), code: problem.UnknownCA, says: "add the proxy's CA"},
		"insecure":   {proxy: serverOf(t, stranger), trust: tlspolicy.Options{InsecureBy: "[tls] insecure = true"}},
		"revoked": {
			proxy: testkit.ServerTLS(revoked),
			trust: tlspolicy.Options{CRLFile: file(t, testkit.CRL(t, ca, time.Now().Add(time.Hour), revoked))},
			code:  problem.Revoked,
		},
		"server_name is not asked of it": {proxy: serverOf(t, ca), trust: tlspolicy.Options{ServerName: "heat.test"}},
		"server_name does not vouch for it": {
			proxy: named("proxy", "heat.test"),
			trust: tlspolicy.Options{ServerName: "heat.test"},
			code:  problem.WrongName,
			says:  "use one of its names in the proxy variable",
		},
		"common name only": {proxy: named("127.0.0.1"), code: problem.NoSAN},
		"common name allowed": {
			proxy: named("127.0.0.1"),
			trust: tlspolicy.Options{AllowCommonName: true, ServerName: "heat.test"},
		},
		"the endpoint's common name": {
			proxy: named("heat.test"),
			trust: tlspolicy.Options{AllowCommonName: true, ServerName: "heat.test"},
			code:  problem.WrongName,
		},
		"asks for a certificate of another CA": {
			proxy: asking(tls.VerifyClientCertIfGiven, 0, stranger),
			trust: withGuest,
		},
		"requires ours": {proxy: asking(tls.RequireAndVerifyClientCert, 0, ca), trust: withGuest},
		"requires ours, TLS 1.2": {
			proxy: asking(tls.RequireAndVerifyClientCert, tls.VersionTLS12, ca),
			trust: withGuest,
		},
		"requires one and lists no CA": {proxy: asking(tls.RequireAnyClientCert, 0), trust: withGuest},
		"requires one of another CA, TLS 1.2": {
			proxy: asking(tls.RequireAndVerifyClientCert, tls.VersionTLS12, stranger),
			trust: withGuest,
			code:  problem.HandshakeFailed,
			says:  "is sent if the proxy lists its issuer",
		},
		"requires one that we lack, TLS 1.2": {
			proxy: asking(tls.RequireAnyClientCert, tls.VersionTLS12),
			code:  problem.HandshakeFailed,
			says:  "[tls] cert_file",
		},
		"speaks plain HTTP": {code: problem.PlainPort, says: "http:// in the proxy variable"},
	}
	for name, test := range tests {
		for scheme, endpoint := range endpoints {
			t.Run(name+", "+scheme, func(t *testing.T) {
				_, proxy, _ := strings.Cut(testkit.Serve(t, http.HandlerFunc(forwardProxy), test.proxy), "://")
				test.trust.CAFile = file(t, ca.PEM())
				client := newClient(t, test.trust)
				useProxy(client, "https://user:hunter2@"+proxy)

				var seen Exchange
				body, err := client.Get(WithObserver(t.Context(), func(e Exchange) { seen = e }), endpoint)
				if test.code != "" {
					testkit.Problem(t, err, test.code, endpoint+": the proxy "+proxy+": ", test.says)
					testkit.Lacks(t, problem.Describe(err), "hunter2", "server_name", "proxyconnect")
					return
				}

				testkit.Check(t, err)
				testkit.Equal(t, "body", string(body), "ok")
				testkit.Equal(t, "proxy", seen.Proxy, proxy)
				testkit.Equal(t, "has the endpoint's TLS state", seen.TLS != nil, scheme == "https")
				testkit.Equal(t, "has a policy", seen.Policy != nil, true)
			})
		}
	}
}

func TestBehindAnHTTPSProxyTheEndpointIsStillJudgedAsItself(t *testing.T) {
	ca, trust := newCA(t)
	proxy := testkit.Serve(t, http.HandlerFunc(forwardProxy), serverOf(t, ca))
	guest := testkit.Issue(t, pki.Leaf("guest"), ca)
	trust.CertFile = file(t, guest.PEM()+guest.KeyPEM())
	client := newClient(t, trust)
	useProxy(client, proxy)

	demanding := serverOf(t, ca)
	demanding.ClientAuth = tls.RequireAnyClientCert
	_, err := client.Get(t.Context(), testkit.Serve(t, testkit.Answer(200, ""), demanding))
	testkit.Check(t, err)

	stranger := testkit.Issue(t, pki.CA("Stranger"), nil)
	_, err = client.Get(t.Context(), testkit.Serve(t, testkit.Answer(200, ""), serverOf(t, stranger)))
	testkit.Problem(t, err, problem.UnknownCA, "the cloud's CA")
	testkit.Lacks(t, problem.Describe(err), "proxy")
}

func TestAnHTTPSProxyIsCheckedAgainWhenTrustChanges(t *testing.T) {
	ca, trust := newCA(t)
	client := newClient(t, trust)
	useProxy(client, testkit.Serve(t, http.HandlerFunc(forwardProxy), serverOf(t, ca)))
	_, err := client.Get(t.Context(), "http://heat.test")
	testkit.Check(t, err)

	testkit.Write(t, trust.CAFile, testkit.Case(t, "other.pem"))
	_, err = client.Get(t.Context(), "http://heat.test")
	testkit.Problem(t, err, problem.UnknownCA, "the proxy")
}
