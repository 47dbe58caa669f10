package tlspolicy_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func asDER(pem string) string { return string(certfile.Blocks([]byte(pem))[0].Bytes) }

// version1Folder returns a folder with a README and a list that OpenSSL wrote, which revokes leaf.
func version1Folder(t *testing.T, issuer, leaf *pki.Identity) string {
	entry := fmt.Sprintf("R\t400101000000Z\t200101000000Z\t%X\tunknown\t/CN=server\n", leaf.Cert.SerialNumber.Bytes())
	config := file(t, "[ca]\ndefault_ca=a\n[a]\ndatabase="+file(t, entry))

	dir := t.TempDir()
	testkit.Tool(t, "openssl", "ca", "-gencrl", "-crldays", "1", "-md", "sha256", "-config", config,
		"-cert", file(t, issuer.PEM()), "-keyfile", file(t, issuer.KeyPEM()), "-out", dir+"/v1.crl")
	testkit.Write(t, dir+"/README", "lists")
	return dir
}

func TestRevocation(t *testing.T) {
	root := newCA(t, "Root")
	middle := testkit.Issue(t, pki.CA("Middle"), root)
	leaf := testkit.Issue(t, pki.Leaf("server"), middle)
	sibling := testkit.Issue(t, pki.Leaf("sibling"), middle)
	namesake := newCA(t, "Middle")

	list := func(issuer *pki.Identity, revoked ...*pki.Identity) string {
		return testkit.CRL(t, issuer, time.Now().Add(time.Hour), revoked...)
	}
	outdated := func(revoked ...*pki.Identity) string {
		return file(t, testkit.CRL(t, middle, time.Now().Add(-time.Hour), revoked...))
	}
	const unusable = problem.CRLUnusable

	tests := map[string]struct {
		path string
		// anchors is the root if it is empty.
		anchors string
		code    problem.Code
		says    string
		warns   bool
	}{
		"nothing revoked":  {path: file(t, list(root)+list(middle))},
		"another leaf":     {path: file(t, list(middle, sibling))},
		"another issuer's": {path: file(t, list(root, leaf))},
		"the leaf": {
			path: file(t, list(root)+list(middle, sibling, leaf)),
			code: problem.Revoked,
			says: `"CN=server"`,
		},
		"the intermediate": {
			path: file(t, asDER(list(root, middle))),
			code: problem.Revoked,
			says: `"CN=Middle" (serial`,
		},
		"from above our anchor": {path: file(t, list(root, middle)), anchors: middle.PEM(), code: problem.Revoked},
		"of a trusted namesake": {path: file(t, list(namesake, leaf)), anchors: root.PEM() + namesake.PEM()},
		"version 1, in a dir":   {path: version1Folder(t, middle, leaf), code: problem.Revoked, says: "v1.crl"},
		"outdated":              {path: outdated(leaf), code: problem.Revoked, says: "was revoked", warns: true},
		"outdated, and silent":  {path: outdated(), warns: true},
		"forged":                {path: file(t, list(namesake)), code: unusable, says: "forged"},
		"cut":                   {path: file(t, list(root)+list(middle)[:99]), code: unusable, says: "damaged"},
		"empty":                 {path: file(t, ""), code: unusable, says: "no revocation list"},
		"missing":               {path: "/nonexistent/crl", code: unusable, says: "/nonexistent/crl"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			if test.anchors == "" {
				test.anchors = root.PEM()
			}
			log, logged := testkit.Log()
			opts := tlspolicy.Options{CAFile: file(t, test.anchors), CRLFile: test.path, Log: log}

			err := get(t, opts, testkit.ServerTLS(leaf, middle))
			testkit.Equal(t, "warned", strings.Contains(logged.String(), "is outdated since"), test.warns)
			if test.code == "" {
				testkit.Check(t, err)
			} else {
				testkit.Problem(t, err, test.code, test.says)
			}
		})
	}
}

func TestACommonNameDoesNotEscapeRevocation(t *testing.T) {
	root := newCA(t, "Root")
	leaf := issueLeaf(t, "127.0.0.1", root, noSAN)
	opts := tlspolicy.Options{
		CAFile:          file(t, root.PEM()),
		CRLFile:         file(t, testkit.CRL(t, root, time.Now().Add(time.Hour), leaf)),
		AllowCommonName: true,
	}
	testkit.Problem(t, get(t, opts, testkit.ServerTLS(leaf)), problem.Revoked)
}

// A list that was passed over like a README would revoke nothing.
func TestWhatMayLieBesideAList(t *testing.T) {
	ca := newCA(t, "CA")
	list := testkit.CRL(t, ca, time.Now().Add(time.Hour))

	tests := []struct {
		name     string
		contents string
		says     string
	}{
		{name: "ca.der", contents: asDER(ca.PEM())},
		{name: "ca.crl", contents: ca.PEM()},
		{name: "crlnumber", contents: "01\n"},
		{name: "zero", contents: "0"},
		{name: "picture", contents: "\x89\x90"},
		{name: "bad.crl", contents: "nonsense", says: "damaged"},
		{name: "bad.der", contents: "\x30\x80", says: "damaged"},
		{
			name:     "wide.pem",
			contents: strings.Join(strings.Split(list, ""), "\x00") + "\x00",
			says:     "save the file as UTF-8",
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			dir := t.TempDir()
			testkit.Write(t, dir+"/good.pem", list)
			testkit.Write(t, dir+"/"+test.name, test.contents)

			err := tlspolicy.CheckCRLs("", dir)
			if test.says == "" {
				testkit.Check(t, err)
			} else {
				testkit.Problem(t, err, problem.CRLUnusable, test.name, test.says)
			}
		})
	}
}

func TestAListIsReportedWhenItBecomesOutdated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := newCA(t, "CA")
		loads := &loadCounter{path: file(t, ca.PEM())}
		opts := loads.options()
		opts.CRLFile = file(t, testkit.CRL(t, ca, time.Now().Add(time.Hour)))
		store := newStore(opts)

		time.Sleep(time.Hour)
		testkit.Check(t, errors.Join(current(t, store).Warnings...))
		current(t, store)
		testkit.Equal(t, "loads", loads.count, 1)

		time.Sleep(time.Second)
		testkit.Problem(t, errors.Join(current(t, store).Warnings...), problem.CRLUnusable, "since 2000-01-01")
		current(t, store)
		testkit.Equal(t, "loads", loads.count, 2)
	})
}
