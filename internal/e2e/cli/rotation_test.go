package cli

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// A rotatingCloud is a Heat and a published bundle, behind a certificate that can be changed.
type rotatingCloud struct {
	site
	leaf    atomic.Pointer[tls.Certificate]
	bundle  atomic.Pointer[http.HandlerFunc]
	fetches atomic.Int32
}

// newRotatingCloud returns a guest that was given only the first CA.
func newRotatingCloud(t *testing.T, first *pki.Identity) *rotatingCloud {
	c := &rotatingCloud{site: newSite(t)}
	c.certify(pki.Leaf("heat"), first)
	c.publish(first)

	serve := func(handler http.HandlerFunc) string {
		return testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Connection", "close")
			handler(w, r)
		}), &tls.Config{
			SessionTicketsDisabled: true,
			GetCertificate:         func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.leaf.Load(), nil },
		})
	}

	c.heat.URL = serve(c.heat.ServeHTTP)
	published := serve(func(w http.ResponseWriter, r *http.Request) {
		c.fetches.Add(1)
		(*c.bundle.Load())(w, r)
	})

	c.Configure(guest.Quick + "collectors = cfn\ncommand = " + justDeploy + "\n" + testkit.Section(c.heat.URL) +
		"[tls]\nca_refresh_url = " + published + "/ca.pem?sig=hidden\n")
	c.Write("certs/ca.pem", first.PEM())

	return c
}

func (c *rotatingCloud) certify(template *x509.Certificate, ca *pki.Identity) {
	c.leaf.Store(new(testkit.Issue(c.t, template, ca).TLS()))
}

func (c *rotatingCloud) publish(cas ...*pki.Identity) {
	var bundle string
	for _, ca := range cas {
		bundle += ca.PEM()
	}

	c.answerWith(testkit.Answer(http.StatusOK, bundle))
}

// answerWith changes what is published, and lets a day pass.
func (c *rotatingCloud) answerWith(handler http.HandlerFunc) {
	c.bundle.Store(&handler)
	_ = os.Remove(c.Path("cache/.state/ca-refresh.json"))
}

func (c *rotatingCloud) trusts(ca *pki.Identity) bool {
	return strings.Contains(c.Run(0, "trust", "list", "--tls-trust=dirs").Stdout, ca.Cert.Subject.String()+"\n")
}

func newCA(t *testing.T, name string) *pki.Identity { return testkit.Issue(t, pki.CA(name), nil) }

func TestTheCAIsRotatedTwiceUnderTheService(t *testing.T) {
	first, second, third := newCA(t, "first"), newCA(t, "second"), newCA(t, "third")
	c := newRotatingCloud(t, first)
	agent := c.Start("collect", c.withConsole())
	c.AwaitFile("cache/.state/ca-refresh.json", "next")

	old := first
	for _, next := range []*pki.Identity{second, third} {
		c.publish(old, next)
		c.AwaitFile("cache-trust/published/bundle.crt", next.PEM())
		c.AwaitFile("cache/.state/ca-refresh.json", "next")

		// A poll that is under way has loaded its CAs already.
		awaitPolls(t, c.heat, 1)
		c.certify(pki.Leaf("heat"), next)
		c.AwaitFile("console", `polls Heat; its CA "`+next.Cert.Subject.String()+`" expires on`)
		old = next
	}

	c.publish(third)
	testkit.Eventually(t, "the second CA to go", func() bool { return !c.trusts(second) })
	testkit.Equal(t, "the guest's own CA stays", c.trusts(first), true)

	c.list(c.config("a", "app", 1, `cat "$OS_CONFIG_CA_BUNDLE" >"$HOME/given"`))
	c.awaitHeard("app=0")
	testkit.Contains(t, c.Read("given"), third.PEM())
	testkit.Lacks(t, agent.Log(), "WARN", "ERROR", "hidden")
	testkit.Equal(t, "fetches", c.fetches.Load(), 4)
}

func TestABadBundleCutsNothingOff(t *testing.T) {
	first, second, evil := newCA(t, "first"), newCA(t, "second"), newCA(t, "evil")
	elsewhere := testkit.Serve(t, testkit.Answer(http.StatusOK, evil.PEM()),
		testkit.ServerTLS(testkit.Issue(t, pki.Leaf("elsewhere"), first)))

	for name, bad := range map[string]struct {
		answer http.HandlerFunc
		says   string
	}{
		"down":     {answer: testkit.Answer(http.StatusServiceUnavailable, evil.PEM()), says: "503"},
		"a page":   {answer: testkit.Answer(http.StatusOK, "<html>Log in</html>"), says: "is no bundle"},
		"empty":    {answer: testkit.Answer(http.StatusOK, ""), says: "is no bundle"},
		"cut off":  {answer: testkit.Answer(http.StatusOK, evil.PEM()+second.PEM()[:200]), says: "is no bundle"},
		"huge":     {answer: testkit.Answer(http.StatusOK, strings.Repeat(evil.PEM(), 4000)), says: "limit of 1 MiB"},
		"slow":     {answer: testkit.Hang, says: "cannot fetch"},
		"moved on": {answer: http.RedirectHandler(elsewhere, http.StatusFound).ServeHTTP, says: "another origin"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newRotatingCloud(t, first)
			c.publish(first, second)
			c.Run(0, "collect", "--once")
			c.certify(pki.Leaf("heat"), second)

			c.answerWith(bad.answer)
			r := c.Run(0, "collect", "--once", "--deadline=3")

			testkit.Contains(t, r.Stderr, "cfn: ok", "ca_refresh_url", bad.says, "the CAs stay as they are")
			testkit.Lacks(t, r.Stderr, "hidden")
			testkit.Equal(t, "the bad one is trusted", c.trusts(evil), false)
			testkit.Contains(t, c.Run(0, "doctor", "--deadline=3").Stdout, "[tls.ca-refresh-failed]")
		})
	}
}

func TestABundleFromAHostThatIsNotVerifiedIsNotTaken(t *testing.T) {
	first, evil := newCA(t, "first"), newCA(t, "evil")
	c := newRotatingCloud(t, first)

	otherName := pki.Leaf("other")
	otherName.IPAddresses = nil

	for says, leaf := range map[string]*pki.Identity{
		"unknown authority": testkit.Issue(t, pki.Leaf("pki"), evil),
		"127.0.0.1":         testkit.Issue(t, otherName, first),
	} {
		url := testkit.Serve(t, testkit.Answer(http.StatusOK, evil.PEM()), testkit.ServerTLS(leaf))
		r := c.Run(0, "collect", "--once", "--tls-ca-refresh-url", url)

		testkit.Contains(t, r.Stderr, "cannot fetch [tls] ca_refresh_url", says)
		testkit.Equal(t, "something is saved", c.Has("cache-trust/published/bundle.crt"), false)
	}
}

func TestOneShotRunsKeepTheCAInUseAndFetchOnlyWhenItIsDue(t *testing.T) {
	first, second, third := newCA(t, "first"), newCA(t, "second"), newCA(t, "third")
	c := newRotatingCloud(t, first)

	c.Run(0, "collect", "--once", "--print")
	testkit.Equal(t, "--print writes", c.Has("cache-trust"), false)

	c.publish(second)
	c.Run(0, "collect", "--once")
	c.certify(pki.Leaf("heat"), second)
	c.Run(0, "collect", "--once")
	testkit.Equal(t, "fetches", c.fetches.Load(), 1)

	// The operator takes the CA out too soon, and then someone empties the cache.
	c.publish(third)
	c.Run(0, "collect", "--once")
	testkit.Check(t, os.RemoveAll(c.Path("cache")))
	c.Run(0, "collect", "--once")

	c.certify(pki.Leaf("heat"), third)
	c.publish(third)
	c.Run(0, "collect", "--once")
	testkit.Equal(t, "the old CA is trusted", c.trusts(second), false)
}

func TestWhereThePublishedCAsAreIgnored(t *testing.T) {
	first := newCA(t, "first")
	c := newRotatingCloud(t, first)

	for _, flag := range []string{"--tls-insecure", "--tls-ca-file=" + c.Path("certs/ca.pem")} {
		testkit.Contains(t, c.Run(0, "collect", "--once", flag).Stderr, "ca_refresh_url is ignored, since")
	}
	testkit.Contains(t, c.Try("collect", "--once", "--tls-ca-refresh-url=http://127.0.0.1/").Stderr, "not an https://")

	offered := testkit.JSON(t, c.Run(0, "config", "--json", "--show-secrets").Stdout).Get("tls.ca_refresh_url", "value")
	c.Configure(guest.Quick + "collectors = cfn\n" + testkit.Section(c.heat.URL))
	c.heat.SetMetadata(`{"os-collect-config": {"tls": {"ca_refresh_url": ` + offered.Compact() + `}}}`)
	for range 2 {
		c.Run(0, "collect", "--once")
	}

	testkit.Contains(t, offered.Text(), "https://")
	testkit.Equal(t, "fetches", c.fetches.Load(), 0)
}

func TestWhatIsAboutToExpireIsNamedEverywhere(t *testing.T) {
	aging := func(template *x509.Certificate) *x509.Certificate {
		template.NotBefore = time.Now().AddDate(-1, 0, 0)
		template.NotAfter = time.Now().AddDate(0, 0, 20)

		return template
	}

	ca := testkit.Issue(t, aging(pki.CA("aging")), nil)
	c := newRotatingCloud(t, ca)
	c.certify(aging(pki.Leaf("heat")), ca)
	c.Start("collect", c.withConsole())

	c.AwaitFile("console", "Heat's CA is near its end [tls.ca-expiring]")
	c.AwaitFile("console", "Heat's certificate is near its end [tls.cert-expiring]")
	for _, args := range [][]string{{"doctor"}, {"status"}, {"status", "--check"}} {
		shown := c.Run(0, args...).Stdout
		testkit.Contains(t, shown, `[tls.ca-expiring] the CA "CN=aging" expires on`, "[tls.cert-expiring]")
	}

	c.certify(pki.Leaf("heat"), ca)
	c.AwaitFile("console", "Heat's certificate has been renewed")
	testkit.Lacks(t, c.Run(0, "status").Stdout, "tls.cert-expiring")
}
