package tlspolicy_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func pemBlock(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// writing returns user_data that writes one file.
func writing(path, contents string) string {
	return fmt.Sprintf("#cloud-config\nwrite_files:\n- {path: %s, content: %q}\n", path, contents)
}

// A clientTest is a way to give a client certificate, and what comes of it at a server that requires one.
type clientTest struct {
	options tlspolicy.Options
	code    problem.Code
	// says is in the error or, if there is to be none, in the log.
	says string
}

func runClientTests(t *testing.T, ca *pki.Identity, tests map[string]clientTest) {
	for name, test := range tests {
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			t.Run(name+" "+tls.VersionName(version), func(t *testing.T) {
				server := serverOf(t, ca)
				server.MaxVersion = version
				server.ClientAuth = tls.RequireAndVerifyClientCert
				server.ClientCAs = x509.NewCertPool()
				server.ClientCAs.AddCert(ca.Cert)

				log, logged := testkit.Log()
				test.options.CAFile = file(t, ca.PEM())
				test.options.Log = log

				err := get(t, test.options, server)
				if test.code != "" {
					testkit.Problem(t, err, test.code, test.says)
					return
				}

				testkit.Check(t, err)
				testkit.Contains(t, logged.String(), test.says)
				testkit.Equal(t, "warned", strings.Contains(logged.String(), "level=WARN"), test.says != "")
			})
		}
	}
}

func TestFormsOfAClientCertificate(t *testing.T) {
	ca := newCA(t, "Root")
	middle := testkit.Issue(t, pki.CA("Middle"), ca)
	guest := testkit.Issue(t, pki.Leaf("guest"), middle)
	chain := guest.PEM() + middle.PEM()
	stranger := testkit.Issue(t, pki.Leaf("stranger"), nil)

	key := rsaKey(t)
	withRSA, err := pki.Issue(pki.Leaf("guest"), middle, key)
	testkit.Check(t, err)
	pkcs1 := pemBlock("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))

	ecKey, _ := guest.Key.(*ecdsa.PrivateKey)
	der, err := x509.MarshalECPrivateKey(ecKey)
	testkit.Check(t, err)
	sec1 := pemBlock("EC PARAMETERS", []byte{6, 0}) + pemBlock("EC PRIVATE KEY", der)

	encrypt := []string{"pkey", "-in", file(t, guest.KeyPEM()), "-aes128", "-passout", "pass:word"}
	encrypted := testkit.Tool(t, "openssl", encrypt...)
	traditional := testkit.Tool(t, "openssl", append(encrypt, "-traditional")...)

	pair := func(cert, key string) tlspolicy.Options {
		return tlspolicy.Options{CertFile: file(t, cert), KeyFile: file(t, key)}
	}
	single := func(contents string) tlspolicy.Options { return tlspolicy.Options{CertFile: file(t, contents)} }
	const unusable = problem.ClientCertUnusable

	runClientTests(t, ca, map[string]clientTest{
		"PKCS#8":             {options: pair(chain, guest.KeyPEM())},
		"PKCS#1":             {options: pair(withRSA.PEM()+middle.PEM(), pkcs1)},
		"EC":                 {options: pair(chain, sec1)},
		"one file, shuffled": {options: single(guest.KeyPEM() + middle.PEM() + guest.PEM())},
		"two keys":           {options: pair(chain, stranger.KeyPEM()+guest.KeyPEM())},
		"unknown to it": {
			options: pair(stranger.PEM(), stranger.KeyPEM()),
			code:    problem.ClientCertRefused,
			says:    `"CN=stranger"`,
		},
		"another key":    {options: pair(chain, stranger.KeyPEM()), code: unusable, says: "does not match"},
		"encrypted":      {options: pair(chain, encrypted), code: unusable, says: "is encrypted. Fix: nobody can type"},
		"encrypted, old": {options: pair(chain, traditional), code: unusable, says: "is encrypted"},
		"no key":         {options: single(chain), code: unusable, says: "no private key"},
		"no certificate": {options: single(guest.KeyPEM()), code: unusable, says: "holds no certificate"},
	})
}

func TestPlacesOfAClientCertificate(t *testing.T) {
	ca := newCA(t, "Root")
	guest := testkit.Issue(t, pki.Leaf("guest"), ca)
	cert := guest.PEM()
	key := guest.KeyPEM()

	// conventional puts these on disk unless they are empty.
	conventional := func(cert, key string) tlspolicy.Options {
		dir := t.TempDir()
		for name, contents := range map[string]string{"/client.crt": cert, "/client.key": key} {
			if contents != "" {
				testkit.Write(t, dir+name, contents)
			}
		}
		return tlspolicy.Options{ClientDir: dir}
	}
	// plus adds copies of user_data that each write the named file. The first must win.
	plus := func(opts tlspolicy.Options, name string, copies ...string) tlspolicy.Options {
		for _, contents := range copies {
			opts.UserData.Files = append(opts.UserData.Files, file(t, writing(opts.ClientDir+name, contents)))
		}
		return opts
	}
	nowhere := tlspolicy.Options{ClientDir: "/nonexistent"}
	certInUserData := plus(nowhere, "/client.crt", cert, "late")
	certOnDisk := plus(conventional(cert, ""), "/client.crt", "late")

	open := file(t, key)
	testkit.Check(t, os.Chmod(open, 0o644))

	runClientTests(t, ca, map[string]clientTest{
		"conventional":          {options: conventional(cert, key)},
		"conventional, in one":  {options: conventional(cert+key, "")},
		"in user_data":          {options: plus(certInUserData, "/client.key", key, "late")},
		"in user_data, in one":  {options: plus(nowhere, "/client.crt", cert+key)},
		"only the key on disk":  {options: plus(conventional("", key), "/client.crt", cert)},
		"only the cert on disk": {options: plus(certOnDisk, "/client.key", key)},
		"readable by others": {
			options: tlspolicy.Options{CertFile: file(t, cert), KeyFile: open},
			says:    "readable by others (mode 0644)",
		},
		"none": {
			options: nowhere,
			code:    problem.ClientCertWanted,
			says:    "there is none at /nonexistent/client.crt",
		},
		"conventional, broken": {
			options: plus(nowhere, "/client.crt", cert),
			code:    problem.ClientCertWanted,
			says:    "/nonexistent/client.crt in the user_data of",
		},
		"missing": {
			options: tlspolicy.Options{CertFile: "/nonexistent/c.pem"},
			code:    problem.ClientCertUnusable,
			says:    "/nonexistent/c.pem",
		},
		"a folder for a key": {
			options: tlspolicy.Options{CertFile: file(t, cert+key), KeyFile: t.TempDir()},
			code:    problem.ClientCertUnusable,
			says:    "not a regular file",
		},
	})
}

func TestWarningsAboutAClientCertificate(t *testing.T) {
	expired := issueLeaf(t, "guest", nil, func(c *x509.Certificate) {
		c.NotBefore = time.Date(2019, 1, 1, 0, 0, 0, 0, time.UTC)
		c.NotAfter = time.Date(2020, 2, 3, 0, 0, 0, 0, time.UTC)
	})
	policy := current(t, newStore(tlspolicy.Options{CertFile: file(t, expired.PEM()+expired.KeyPEM())}))
	testkit.Problem(t, errors.Join(policy.Warnings...), problem.ClientCertUnusable, "expired on 2020-02-03")

	dir := t.TempDir()
	store := newStore(tlspolicy.Options{ClientDir: dir})
	testkit.Check(t, errors.Join(current(t, store).Warnings...))

	testkit.Write(t, dir+"/client.crt", "nonsense")
	testkit.Problem(t, errors.Join(current(t, store).Warnings...), problem.ClientCertUnusable, "holds no certificate")
}

func TestAPairStartsWithItsLeafAndHasEachLinkOnce(t *testing.T) {
	root := newCA(t, "Root")
	middle := testkit.Issue(t, pki.CA("Middle"), root)
	guest := testkit.Issue(t, pki.Leaf("guest"), middle)

	pair, err := tlspolicy.ParsePair([]byte(middle.PEM()+guest.PEM()+root.PEM()), []byte(guest.KeyPEM()))
	testkit.Check(t, err)

	want := bytes.Join(guest.TLS(middle, root).Certificate, nil)
	testkit.Equal(t, "chain is in order", bytes.Equal(bytes.Join(pair.Certificate, nil), want), true)
	testkit.Equal(t, "leaf", pair.Leaf.Subject.CommonName, "guest")
}
