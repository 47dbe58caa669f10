package tlspolicy_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func newStore(opts tlspolicy.Options) *tlspolicy.Store {
	if opts.Log == nil {
		opts.Log = slog.New(slog.DiscardHandler)
	}
	return tlspolicy.New(opts)
}

func current(t *testing.T, store *tlspolicy.Store) *tlspolicy.Policy {
	t.Helper()
	policy, err := store.Current(t.Context())
	testkit.Check(t, err)
	return policy
}

// trusted lists the common names of the CAs that store trusts now.
func trusted(t *testing.T, store *tlspolicy.Store) string {
	t.Helper()
	var names []string
	for _, anchor := range current(t, store).Trust.Anchors {
		names = append(names, anchor.Certificate.Subject.CommonName)
	}
	return fmt.Sprint(names)
}

func newClient(t *testing.T, store *tlspolicy.Store) *transport.Client {
	quiet := slog.New(slog.DiscardHandler)
	client := transport.New(transport.Options{Trust: store, Timeout: time.Minute, MaxBody: 1 << 20, Log: quiet})
	t.Cleanup(client.Close)
	return client
}

// get makes a request of a new server on loopback, as the agent would.
func get(t *testing.T, opts tlspolicy.Options, server *tls.Config) error {
	address := testkit.Serve(t, testkit.Answer(200, "ok"), server)
	_, err := newClient(t, newStore(opts)).Get(t.Context(), address)
	return err
}

func file(t *testing.T, contents string) string {
	return testkit.Write(t, t.TempDir()+"/file", contents)
}

func userDataOf(t *testing.T, contents ...string) userdata.Places {
	var places userdata.Places
	for _, text := range contents {
		places.Files = append(places.Files, file(t, text))
	}
	return places
}

// systemBundle returns a Getenv that puts the file at path in the place of this machine's CAs.
func systemBundle(path string) func(string) string {
	variables := map[string]string{"SSL_CERT_FILE": path}
	return func(name string) string { return variables[name] }
}

func newCA(t *testing.T, name string) *pki.Identity {
	return testkit.Issue(t, pki.CA(name), nil)
}

func serverOf(t *testing.T, ca *pki.Identity) *tls.Config {
	return testkit.ServerTLS(testkit.Issue(t, pki.Leaf("server"), ca))
}

// issueLeaf issues a leaf whose template has been changed.
func issueLeaf(t *testing.T, name string, issuer *pki.Identity, change func(*x509.Certificate)) *pki.Identity {
	template := pki.Leaf(name)
	change(template)
	return testkit.Issue(t, template, issuer)
}

func rsaKey(t *testing.T) *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testkit.Check(t, err)
	return key
}

// byOpenSSL issues what crypto/x509 refuses to.
func byOpenSSL(t *testing.T, issuer *pki.Identity, options ...string) *pki.Identity {
	holder := testkit.Issue(t, pki.Leaf("placeholder"), nil)
	out := t.TempDir() + "/cert"

	args := []string{
		"req", "-x509", "-key", file(t, holder.KeyPEM()), "-out", out,
		"-subj", "/CN=" + rand.Text(), "-addext", "subjectAltName=IP:127.0.0.1",
	}
	if issuer != nil {
		args = append(args, "-CA", file(t, issuer.PEM()), "-CAkey", file(t, issuer.KeyPEM()))
	}
	testkit.Tool(t, "openssl", append(args, options...)...)

	certs, skipped := certfile.Parse([]byte(testkit.Read(t, out)))
	testkit.Check(t, errors.Join(skipped...))
	return &pki.Identity{Cert: certs[0], Key: holder.Key}
}
