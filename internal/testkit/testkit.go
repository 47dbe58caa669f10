// Package testkit holds the few helpers that tests in many packages need.
package testkit

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
)

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Write replaces the file at path in one step, making its folder, and returns path. Contents that
// start with "#!" are made executable.
func Write(t testing.TB, path, contents string) string {
	t.Helper()
	mode := os.FileMode(0o600)
	if strings.HasPrefix(contents, "#!") {
		mode = 0o700
	}

	next := filepath.Join(filepath.Dir(path), ".next-"+filepath.Base(path))
	Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Check(t, os.WriteFile(next, []byte(contents), mode))
	Check(t, os.Rename(next, path))

	return path
}

// Read returns the contents of the file at path.
func Read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	Check(t, err)

	return string(data)
}

// Repo returns the path of a file in the project.
func Repo(t testing.TB, path string) string {
	t.Helper()
	dir, err := os.Getwd()
	Check(t, err)

	for dir != "/" {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}

	return filepath.Join(dir, path)
}

// Case returns the contents of a file in testdata/cases.
func Case(t testing.TB, name string) string {
	t.Helper()
	return Read(t, Repo(t, "testdata/cases/"+name))
}

// JSON parses text.
func JSON(t testing.TB, text string) jsondoc.Value {
	t.Helper()
	v, err := jsondoc.Parse([]byte(text))
	Check(t, err)

	return v
}

// Contains fails the test for each of wants that text lacks.
func Contains(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("missing %q in:\n%s", want, text)
		}
	}
}

// Lacks fails the test for each of unwanted that text has.
func Lacks(t testing.TB, text string, unwanted ...string) {
	t.Helper()
	for _, word := range unwanted {
		if strings.Contains(text, word) {
			t.Errorf("found %q in:\n%s", word, text)
		}
	}
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// Problem checks that err has the code, and each of wants in its message or fix.
func Problem(t testing.TB, err error, code problem.Code, wants ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %s", code)
	}

	if got := problem.CodeOf(err); got != code {
		t.Errorf("code = %s, want %s: %v", got, code, err)
	}
	Contains(t, problem.Describe(err), wants...)
}

// Eventually waits for something that another process does. The limit only ends a failing test.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	limit := time.Now().Add(90 * time.Second)
	for !done() {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting for %s", what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// Tool runs a program that the project does not ship, and returns its output. Where it is not
// installed the test is skipped, except in CI.
func Tool(t testing.TB, name string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(name); err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is not installed", name)
	}

	out, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", name, strings.Join(args, " "), err, out)
	}

	return string(out)
}

// Issue signs template with a new key. A nil issuer means self-signed.
func Issue(t testing.TB, template *x509.Certificate, issuer *pki.Identity) *pki.Identity {
	t.Helper()
	id, err := pki.Issue(template, issuer, nil)
	Check(t, err)

	return id
}

// CRL returns issuer's revocation list, as PEM, good until next.
func CRL(t testing.TB, issuer *pki.Identity, next time.Time, revoked ...*pki.Identity) string {
	t.Helper()
	list := &x509.RevocationList{Number: big.NewInt(1), ThisUpdate: next.AddDate(0, -1, 0), NextUpdate: next}
	for _, id := range revoked {
		entry := x509.RevocationListEntry{SerialNumber: id.Cert.SerialNumber, RevocationTime: list.ThisUpdate}
		list.RevokedCertificateEntries = append(list.RevokedCertificateEntries, entry)
	}

	// OpenSSL makes CAs with no key usage, which allows every use; Go wants it spelled out.
	signer := *issuer.Cert
	signer.KeyUsage |= x509.KeyUsageCRLSign
	der, err := x509.CreateRevocationList(rand.Reader, list, &signer, issuer.Key)
	Check(t, err)

	return string(pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: der}))
}

// A Buffer collects output from several goroutines.
type Buffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()

	return b.buf.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()

	return b.buf.String()
}

// Log returns a logger of every level, and what it writes to.
func Log() (*slog.Logger, *Buffer) {
	out := &Buffer{}

	return slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: slog.LevelDebug})), out
}
