package transport

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func file(t *testing.T, contents string) string {
	return testkit.Write(t, t.TempDir()+"/file", contents)
}

func newCA(t *testing.T) (*pki.Identity, tlspolicy.Options) {
	ca := testkit.Issue(t, pki.CA("Root"), nil)
	return ca, tlspolicy.Options{CAFile: file(t, ca.PEM())}
}

func serverOf(t *testing.T, ca *pki.Identity) *tls.Config {
	return testkit.ServerTLS(testkit.Issue(t, pki.Leaf("server"), ca))
}

func get(t *testing.T, trust tlspolicy.Options, server *tls.Config) error {
	_, err := newClient(t, trust).Get(t.Context(), testkit.Serve(t, testkit.Answer(200, "ok"), server))
	return err
}

func with(template *x509.Certificate, change func(*x509.Certificate)) *x509.Certificate {
	change(template)
	return template
}

func rsaKey(t *testing.T) *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testkit.Check(t, err)
	return key
}

// byOpenSSL issues what crypto/x509 refuses to.
func byOpenSSL(t *testing.T, issuer *pki.Identity, options ...string) *pki.Identity {
	id := testkit.Issue(t, pki.Leaf("placeholder"), nil)
	out := t.TempDir() + "/cert"
	args := []string{"req", "-x509", "-key", file(t, id.KeyPEM()), "-subj", "/CN=" + rand.Text(), "-addext", "subjectAltName=IP:127.0.0.1", "-out", out}
	if issuer != nil {
		args = append(args, "-CA", file(t, issuer.PEM()), "-CAkey", file(t, issuer.KeyPEM()))
	}
	testkit.Tool(t, "openssl", append(args, options...)...)
	certs, skipped := certfile.Parse([]byte(testkit.Read(t, out)))
	testkit.Check(t, errors.Join(skipped...))
	return &pki.Identity{Cert: certs[0], Key: id.Key}
}

func TestOldPKIs(t *testing.T) {
	root := testkit.Issue(t, pki.CA("Root"), nil)
	mid := testkit.Issue(t, pki.CA("Middle"), root)
	leaf := func(change func(*x509.Certificate)) *tls.Config {
		return testkit.ServerTLS(testkit.Issue(t, with(pki.Leaf("127.0.0.1"), change), root))
	}
	noSAN := func(c *x509.Certificate) { c.DNSNames, c.IPAddresses = nil, nil }
	self, sha1Root, negativeRoot := testkit.Issue(t, pki.Leaf("self"), nil), byOpenSSL(t, nil, "-sha1"), byOpenSSL(t, nil, "-set_serial", "-5")
	rsaLeaf, err := pki.Issue(pki.Leaf("rsa"), root, rsaKey(t))
	testkit.Check(t, err)
	rsaOnly, tls10 := testkit.ServerTLS(rsaLeaf), serverOf(t, root)
	rsaOnly.MaxVersion, rsaOnly.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_RSA_WITH_AES_128_GCM_SHA256}
	tls10.MinVersion, tls10.MaxVersion = tls.VersionTLS10, tls.VersionTLS10
	constrained := testkit.Issue(t, with(pki.CA("Constrained"), func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"a.test"} }), nil)

	for name, c := range map[string]struct {
		server  *tls.Config
		anchors string
		options tlspolicy.Options
		code    problem.Code
		says    string
	}{
		"self-signed leaf":           {server: testkit.ServerTLS(self), anchors: self.PEM()},
		"intermediate in the bundle": {server: serverOf(t, mid), anchors: mid.PEM()},
		"SHA-1 root":                 {server: serverOf(t, sha1Root), anchors: sha1Root.PEM()},
		"negative root serial":       {server: serverOf(t, negativeRoot), anchors: negativeRoot.PEM()},
		"negative leaf serial":       {server: testkit.ServerTLS(byOpenSSL(t, root, "-set_serial", "-7"))},
		"RSA key exchange":           {server: rsaOnly},
		"common name only":           {server: leaf(noSAN), code: problem.NoSAN, says: "no subject alternative name (SAN)"},
		"common name allowed":        {server: leaf(noSAN), options: tlspolicy.Options{AllowCommonName: true}},
		"common name, other host":    {server: leaf(noSAN), options: tlspolicy.Options{AllowCommonName: true, ServerName: "a.test"}, code: problem.WrongName},
		"common name, other CA": {
			server: testkit.ServerTLS(testkit.Issue(t, with(pki.Leaf("127.0.0.1"), noSAN), nil)), options: tlspolicy.Options{AllowCommonName: true}, code: problem.UnknownCA,
		},
		"common name, constrained CA": {
			server: testkit.ServerTLS(testkit.Issue(t, with(pki.Leaf("b.test"), noSAN), constrained)), anchors: constrained.PEM(),
			options: tlspolicy.Options{AllowCommonName: true, ServerName: "b.test"}, code: problem.HandshakeFailed, says: "not permitted",
		},
		"IP as a DNS name": {
			server: leaf(func(c *x509.Certificate) { c.DNSNames, c.IPAddresses = []string{"127.0.0.1"}, nil }), code: problem.WrongName, says: "as a DNS name",
		},
		"wrong name":            {server: leaf(func(c *x509.Certificate) { c.IPAddresses = nil }), code: problem.WrongName, says: `["localhost"]`},
		"server_name":           {server: leaf(func(c *x509.Certificate) { c.IPAddresses = nil }), options: tlspolicy.Options{ServerName: "localhost"}},
		"SHA-1 leaf":            {server: testkit.ServerTLS(byOpenSSL(t, root, "-sha1")), code: problem.WeakSignature, says: "SHA-1"},
		"TLS 1.0":               {server: tls10, code: problem.OldProtocol, says: "TLS 1.0"},
		"expired":               {server: leaf(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }), code: problem.Expired, says: "guest's clock"},
		"not yet valid":         {server: leaf(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Hour) }), code: problem.NotYetValid, says: "not yet valid"},
		"intermediate not sent": {server: serverOf(t, mid), code: problem.UnknownCA, says: `the issuer "CN=Middle" is missing`},
		"a namesake":            {server: serverOf(t, testkit.Issue(t, pki.CA("Root"), nil)), code: problem.UnknownCA, says: "another key"},
		"insecure":              {server: testkit.ServerTLS(self), options: tlspolicy.Options{InsecureBy: "[tls] insecure = true"}},
	} {
		t.Run(name, func(t *testing.T) {
			log, logged := testkit.Log()
			c.options.CAFile, c.options.Log = file(t, root.PEM()+c.anchors), log
			err := get(t, c.options, c.server)
			if c.code == "" {
				testkit.Check(t, err)
			} else if testkit.Problem(t, err, c.code, c.says, "127.0.0.1:"); c.code != problem.UnknownCA {
				testkit.Lacks(t, err.Error(), "unknown authority")
			}
			testkit.Equal(t, "warned", strings.Contains(logged.String(), "level=WARN"), c.options.AllowCommonName || c.options.InsecureBy != "")
		})
	}
	_, err = newClient(t, tlspolicy.Options{}).Get(t.Context(), "https"+testkit.Serve(t, http.NotFoundHandler(), nil)[4:])
	testkit.Problem(t, err, problem.PlainPort, "plain HTTP")
}

func TestARefusalPointsAtAWorkloadCA(t *testing.T) {
	ca, _ := newCA(t)
	places := userdata.Places{Files: []string{file(t, "#!/bin/sh\ncat >/opt/ca.pem <<E\n"+ca.PEM()+"E\n")}}
	testkit.Problem(t, get(t, tlspolicy.Options{Loaders: []string{"user_data"}, UserData: places}, serverOf(t, ca)),
		problem.UnknownCA, "would have verified it", "workload", "ca_certs", places.Files[0])
}

func TestSessionsAreResumedUntilTrustChanges(t *testing.T) {
	ca, trust := newCA(t)
	address := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		fmt.Fprint(w, r.TLS.DidResume)
	}), serverOf(t, ca))
	c := newClient(t, trust)
	for _, want := range []string{"false", "true", "true"} {
		body, err := c.Get(t.Context(), address)
		testkit.Check(t, err)
		testkit.Equal(t, "resumed", string(body), want)
	}
	testkit.Write(t, trust.CAFile, testkit.Case(t, "other.pem"))
	_, err := c.Get(t.Context(), address)
	testkit.Problem(t, err, problem.UnknownCA)
}

func TestClientCertificates(t *testing.T) {
	ca, _ := newCA(t)
	mid := testkit.Issue(t, pki.CA("Middle"), ca)
	issue := func(key crypto.Signer) *pki.Identity {
		id, err := pki.Issue(pki.Leaf("guest"), mid, key)
		testkit.Check(t, err)
		return id
	}
	block := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	key := rsaKey(t)
	ec, withRSA, stranger := issue(nil), issue(key), testkit.Issue(t, pki.Leaf("stranger"), nil)
	ecKey, _ := ec.Key.(*ecdsa.PrivateKey)
	sec1, err := x509.MarshalECPrivateKey(ecKey)
	testkit.Check(t, err)
	chain := ec.PEM() + mid.PEM()
	conventional, open := t.TempDir(), file(t, ec.KeyPEM())
	testkit.Write(t, conventional+"/client.crt", chain)
	testkit.Write(t, conventional+"/client.key", ec.KeyPEM())
	testkit.Check(t, os.Chmod(open, 0o644))
	inUserData := file(t, fmt.Sprintf("#cloud-config\nwrite_files:\n- {path: /nonexistent/client.crt, content: %q}\n- {path: /nonexistent/client.key, content: %q}", chain, ec.KeyPEM()))
	pair := func(cert, key string) tlspolicy.Options {
		return tlspolicy.Options{CertFile: file(t, cert), KeyFile: file(t, key)}
	}
	encrypt := func(options ...string) string {
		return testkit.Tool(t, "openssl", append([]string{"pkey", "-in", file(t, ec.KeyPEM()), "-aes128", "-passout", "pass:word"}, options...)...)
	}

	for name, c := range map[string]struct {
		options tlspolicy.Options
		code    problem.Code
		says    string
	}{
		"PKCS#8":             {options: pair(chain, ec.KeyPEM())},
		"PKCS#1":             {options: pair(withRSA.PEM()+mid.PEM(), block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key)))},
		"EC":                 {options: pair(chain, block("EC PARAMETERS", []byte{6, 0})+block("EC PRIVATE KEY", sec1))},
		"one file, shuffled": {options: tlspolicy.Options{CertFile: file(t, ec.KeyPEM()+mid.PEM()+ec.PEM())}},
		"conventional":       {options: tlspolicy.Options{ClientDir: conventional}},
		"in user_data":       {options: tlspolicy.Options{ClientDir: "/nonexistent", UserData: userdata.Places{Files: []string{inUserData}}}},
		"readable by others": {options: tlspolicy.Options{CertFile: file(t, chain), KeyFile: open}, says: "readable by others"},
		"none":               {tlspolicy.Options{ClientDir: "/nonexistent"}, problem.ClientCertWanted, "wants a client certificate"},
		"unknown to it":      {pair(stranger.PEM(), stranger.KeyPEM()), problem.ClientCertRefused, `"CN=stranger"`},
		"another key":        {pair(chain, stranger.KeyPEM()), problem.ClientCertUnusable, "does not match"},
		"encrypted":          {pair(chain, encrypt()), problem.ClientCertUnusable, "is encrypted"},
		"encrypted, old":     {pair(chain, encrypt("-traditional")), problem.ClientCertUnusable, "is encrypted"},
		"no key":             {tlspolicy.Options{CertFile: file(t, chain)}, problem.ClientCertUnusable, "no private key"},
		"missing":            {tlspolicy.Options{CertFile: "/nonexistent/c.pem"}, problem.ClientCertUnusable, "/nonexistent/c.pem"},
	} {
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			t.Run(name+" "+tls.VersionName(version), func(t *testing.T) {
				server := serverOf(t, ca)
				server.MaxVersion, server.ClientAuth, server.ClientCAs = version, tls.RequireAndVerifyClientCert, x509.NewCertPool()
				server.ClientCAs.AddCert(ca.Cert)
				log, logged := testkit.Log()
				c.options.CAFile, c.options.Log = file(t, ca.PEM()), log
				if err := get(t, c.options, server); c.code != "" {
					testkit.Problem(t, err, c.code, c.says)
				} else {
					testkit.Check(t, err)
					testkit.Contains(t, logged.String(), c.says)
				}
			})
		}
	}
}

func TestRevocation(t *testing.T) {
	root, trust := newCA(t)
	mid := testkit.Issue(t, pki.CA("Middle"), root)
	leaf := testkit.Issue(t, pki.Leaf("server"), mid)
	future, past := time.Now().Add(time.Hour), time.Now().Add(-time.Hour)
	asDER := func(list string) string { return string(certfile.Blocks([]byte(list))[0].Bytes) }
	dir := t.TempDir()
	version1 := dir + "/v1.crl"
	testkit.Tool(t, "openssl", "ca", "-gencrl", "-crldays", "1", "-md", "sha256", "-cert", file(t, mid.PEM()), "-keyfile", file(t, mid.KeyPEM()), "-out", version1,
		"-config", file(t, "[ca]\ndefault_ca=a\n[a]\ndatabase="+file(t, fmt.Sprintf("R\t400101000000Z\t200101000000Z\t%X\tunknown\t/CN=server\n", leaf.Cert.SerialNumber.Bytes()))))
	testkit.Write(t, dir+"/README", "lists")

	for name, c := range map[string]struct {
		path        string
		code        problem.Code
		says, warns string
	}{
		"nothing revoked":      {path: file(t, testkit.CRL(t, root, future)+testkit.CRL(t, mid, future))},
		"another issuer's":     {path: file(t, testkit.CRL(t, root, future, leaf))},
		"the leaf":             {file(t, testkit.CRL(t, mid, future, leaf)), problem.Revoked, `"CN=server"`, ""},
		"the intermediate":     {file(t, asDER(testkit.CRL(t, root, future, mid))), problem.Revoked, `"CN=Middle" (serial`, ""},
		"version 1, in a dir":  {dir, problem.Revoked, "v1.crl", ""},
		"outdated":             {file(t, testkit.CRL(t, mid, past, leaf)), problem.Revoked, "was revoked", "outdated"},
		"outdated, and silent": {path: file(t, testkit.CRL(t, mid, past)), warns: "outdated"},
		"forged":               {file(t, testkit.CRL(t, testkit.Issue(t, pki.CA("Middle"), nil), future)), problem.CRLUnusable, "forged", ""},
		"cut":                  {file(t, testkit.CRL(t, root, future)+testkit.CRL(t, mid, future)[:99]), problem.CRLUnusable, "damaged", ""},
		"empty":                {file(t, ""), problem.CRLUnusable, "no revocation list", ""},
		"missing":              {"/nonexistent/crl", problem.CRLUnusable, "/nonexistent/crl", ""},
	} {
		t.Run(name, func(t *testing.T) {
			log, logged := testkit.Log()
			err := get(t, tlspolicy.Options{CAFile: trust.CAFile, CRLFile: c.path, Log: log}, testkit.ServerTLS(leaf, mid))
			if testkit.Contains(t, logged.String(), c.warns); c.code == "" {
				testkit.Check(t, err)
			} else {
				testkit.Problem(t, err, c.code, c.says)
			}
		})
	}

	for _, connection := range []string{"keep-alive", "close"} { // kept, and resumed
		trust.CRLFile = file(t, testkit.CRL(t, mid, future))
		c := newClient(t, trust)
		req := Request{URL: testkit.Serve(t, testkit.Answer(200, ""), testkit.ServerTLS(leaf, mid)), Header: http.Header{"Connection": {connection}}}
		_, err := c.Do(t.Context(), req)
		testkit.Check(t, err)
		testkit.Write(t, trust.CRLFile, testkit.CRL(t, mid, future, leaf))
		_, err = c.Do(t.Context(), req)
		testkit.Problem(t, err, problem.Revoked)
	}
}

func TestPinnedCA(t *testing.T) {
	ca, _ := newCA(t)
	other := testkit.Issue(t, pki.CA("Other"), nil)
	host, stop, err := heatsim.Serve(testkit.Answer(200, other.PEM()+ca.PEM()), nil)
	testkit.Check(t, err)
	defer stop()
	fetcher := newClient(t, tlspolicy.Options{})
	fetcher.opts.MaxBody = 1 << 20
	pin := tlspolicy.Pin{URL: host, SHA256: certfile.Fingerprint(ca.Cert), Fetch: fetcher.Get, Dir: t.TempDir()}
	wrong := pin
	wrong.SHA256 = strings.Repeat("0", 64)
	testkit.Problem(t, get(t, tlspolicy.Options{Pin: wrong}, serverOf(t, ca)), problem.PinFailed, "matches [tls] ca_fingerprint", pin.SHA256)
	testkit.Problem(t, get(t, tlspolicy.Options{Pin: pin}, serverOf(t, other)), problem.UnknownCA, "pinned: "+host)
	stop()
	testkit.Check(t, get(t, tlspolicy.Options{Pin: pin}, serverOf(t, ca)))
	testkit.Write(t, pin.Dir+"/pinned-"+pin.SHA256+".pem", other.PEM())
	testkit.Problem(t, get(t, tlspolicy.Options{Pin: pin}, serverOf(t, other)), problem.PinFailed, "cannot fetch")
}

func TestUserDataURL(t *testing.T) {
	ca, _ := newCA(t)
	fetches := 0
	c := newClient(t, tlspolicy.Options{Loaders: []string{"user_data"}, UserDataURL: "http://metadata.test/user_data", FetchUserData: func(context.Context, string) ([]byte, error) {
		if fetches++; fetches == 1 {
			return nil, errors.New("not up yet")
		}
		return []byte(ca.PEM()), nil
	}})
	address := testkit.Serve(t, testkit.Answer(200, ""), serverOf(t, ca))
	_, err := c.Get(t.Context(), address)
	testkit.Problem(t, err, problem.UnknownCA, "http://metadata.test/user_data")
	for range 2 {
		_, err = c.Get(t.Context(), address)
		testkit.Check(t, err)
	}
	testkit.Equal(t, "fetches", fetches, 2)
}
