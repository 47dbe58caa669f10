package tlspolicy_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A loadCounter stands for the system's bundle, and counts how often it is looked for.
type loadCounter struct {
	path  string
	count int
}

func (l *loadCounter) options() tlspolicy.Options {
	return tlspolicy.Options{Loaders: []string{"system"}, Getenv: l.getenv}
}

func (l *loadCounter) getenv(name string) string {
	if name != "SSL_CERT_FILE" {
		return ""
	}
	l.count++
	return l.path
}

// everywhere returns options with a CA for each loader, which is named after it.
func everywhere(t *testing.T, loaders ...string) tlspolicy.Options {
	return tlspolicy.Options{
		Loaders:  loaders,
		Getenv:   systemBundle(file(t, newCA(t, "system").PEM())),
		Dirs:     []string{filepath.Dir(file(t, newCA(t, "dirs").PEM()))},
		UserData: userDataOf(t, newCA(t, "user_data").PEM()),
	}
}

func TestOnlyTheChosenLoadersAreUsed(t *testing.T) {
	for _, chosen := range []string{"", "system", "dirs", "user_data", "system dirs user_data"} {
		opts := everywhere(t, strings.Fields(chosen)...)
		testkit.Equal(t, "trusted", trusted(t, newStore(opts)), "["+chosen+"]")
	}
}

func TestAConfiguredCAIsExclusiveAndFailsClosed(t *testing.T) {
	opts := everywhere(t, "system", "dirs", "user_data")
	opts.CAFile = file(t, newCA(t, "configured").PEM())
	opts.ExtraCAFiles = []string{"/nonexistent/ca.pem", file(t, newCA(t, "extra").PEM())}
	store := newStore(opts)

	testkit.Equal(t, "trusted", trusted(t, store), "[configured extra]")
	testkit.Problem(t, errors.Join(current(t, store).Warnings...), problem.CASkipped, "/nonexistent/ca.pem")

	testkit.Write(t, opts.CAFile, "")
	_, err := store.Current(t.Context())
	testkit.Problem(t, err, problem.CAUnreadable, "put the cloud's CA at "+opts.CAFile)
}

func TestWithoutVerificationNoCAIsNeeded(t *testing.T) {
	opts := tlspolicy.Options{InsecureBy: "a setting", CAFile: "/nonexistent/ca", CRLFile: "/nonexistent/crl"}
	policy := current(t, newStore(opts))
	testkit.Problem(t, errors.Join(policy.Warnings...), problem.Unverified, "a setting: servers are not verified")
}

// In virtual time the files are not fresh, so that they are read only when they change.
func TestAPolicyIsNewOnlyIfItDiffers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ca := newCA(t, "CA")
		guest := testkit.Issue(t, pki.Leaf("guest"), ca)
		renewed := testkit.Issue(t, pki.Leaf("guest"), ca)
		future := time.Now().Add(time.Hour)

		loads := &loadCounter{path: file(t, ca.PEM())}
		opts := loads.options()
		opts.Loaders = append(opts.Loaders, "user_data")
		opts.UserData = userDataOf(t, "#!/bin/sh\n")
		opts.ExtraCAFiles = []string{t.TempDir() + "/later.pem"}
		opts.CRLFile = file(t, testkit.CRL(t, ca, future))
		opts.CertFile = file(t, guest.PEM()+guest.KeyPEM())
		store := newStore(opts)

		last := current(t, store)
		testkit.Equal(t, "at rest", current(t, store), last)
		testkit.Equal(t, "loads at rest", loads.count, 1)

		testkit.Write(t, loads.path, "a comment\n"+ca.PEM())
		testkit.Equal(t, "after an edit that changes nothing", current(t, store), last)
		testkit.Equal(t, "loads after it", loads.count, 2)

		changes := []struct {
			what     string
			path     string
			contents string
		}{
			{what: "the CA", path: loads.path, contents: newCA(t, "CA").PEM()},
			{what: "a warning", path: opts.ExtraCAFiles[0], contents: "nonsense"},
			{what: "the list", path: opts.CRLFile, contents: testkit.CRL(t, ca, future, guest)},
			{what: "our certificate", path: opts.CertFile, contents: renewed.PEM() + renewed.KeyPEM()},
			{what: "a workload's CA", path: opts.UserData.Files[0], contents: writing("/opt/ca.pem", ca.PEM())},
		}
		for _, change := range changes {
			testkit.Write(t, change.path, change.contents)
			policy := current(t, store)
			testkit.Equal(t, "new after a change of "+change.what, policy != last, true)
			last = policy
		}
	})
}

func TestNewsIsLoggedOnce(t *testing.T) {
	log, logged := testkit.Log()
	extra := t.TempDir() + "/extra.pem"
	opts := everywhere(t, "system", "dirs")
	opts.ExtraCAFiles = []string{extra}
	opts.Log = log
	store := newStore(opts)
	count := func(text string) int { return strings.Count(logged.String(), text) }

	current(t, store)
	testkit.Write(t, opts.Dirs[0]+"/second.pem", newCA(t, "second").PEM())
	current(t, store)
	testkit.Equal(t, "warnings", count("level=WARN"), 1)
	testkit.Equal(t, "the first CA", count("CN=dirs"), 1)
	testkit.Equal(t, "the second CA", count("CN=second"), 1)
	testkit.Equal(t, "the system's CA", count("CN=system"), 0)

	// A fault that comes back is news again.
	for _, contents := range []string{"", newCA(t, "extra").PEM(), ""} {
		testkit.Write(t, extra, contents)
		current(t, store)
	}
	testkit.Equal(t, "warnings of an empty file", count("holds no certificate"), 2)
}

func TestUserDataIsFetchedUntilItComes(t *testing.T) {
	ca := newCA(t, "Root")
	fetches := 0
	client := newClient(t, newStore(tlspolicy.Options{
		Loaders:     []string{"user_data"},
		UserDataURL: "http://metadata.test/user-data",
		FetchUserData: func(context.Context, string) ([]byte, error) {
			fetches++
			if fetches == 1 {
				return nil, errors.New("not up yet")
			}
			return []byte(ca.PEM()), nil
		},
	}))
	address := testkit.Serve(t, testkit.Answer(200, ""), serverOf(t, ca))

	_, err := client.Get(t.Context(), address)
	testkit.Problem(t, err, problem.UnknownCA, "http://metadata.test/user-data", "not up yet")

	for range 2 {
		_, err = client.Get(t.Context(), address)
		testkit.Check(t, err)
	}
	testkit.Equal(t, "fetches", fetches, 2)
}

func TestFetchedUserDataIsKeptAndMayHoldTheClientCertificate(t *testing.T) {
	guest := testkit.Issue(t, pki.Leaf("guest"), nil)
	extra := file(t, "")
	fetches := 0
	store := newStore(tlspolicy.Options{
		Loaders:      []string{"user_data"},
		ExtraCAFiles: []string{extra},
		ClientDir:    "/nonexistent",
		UserDataURL:  "http://metadata.test/user-data",
		FetchUserData: func(context.Context, string) ([]byte, error) {
			fetches++
			return []byte(writing("/nonexistent/client.crt", guest.PEM()+guest.KeyPEM())), nil
		},
	})

	current(t, store)
	testkit.Write(t, extra, newCA(t, "extra").PEM())
	refused := current(t, store).ClientRefused("no")
	testkit.Problem(t, refused, problem.ClientCertRefused, "in the user_data of [tls] user_data_url")
	testkit.Equal(t, "fetches", fetches, 1)
}

func TestACallerCanGiveUpWaitingForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore(tlspolicy.Options{
			Loaders:     []string{"user_data"},
			UserDataURL: "http://metadata.test/user_data",
			FetchUserData: func(ctx context.Context, _ string) ([]byte, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			},
		})
		go func() { _, _ = store.Current(t.Context()) }()
		synctest.Wait()

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := store.Current(ctx)
		testkit.Equal(t, "timed out", errors.Is(err, context.DeadlineExceeded), true)
	})
}
