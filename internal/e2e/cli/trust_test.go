package cli

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func TestACAThatArrivesLateOrGoesAway(t *testing.T) {
	flagFor := map[string]string{
		"late.pem":         "--cfn-ca_certificate=late.pem",
		"certs/new/ca.crt": "-d",
		"user-data":        "-d",
	}
	for file, flag := range flagFor {
		t.Run(file, func(t *testing.T) {
			heat := testkit.NewHeat(t, `{"n": 1}`)
			g := guest.New(t, program(t), guest.Quick+"command = true\n"+testkit.Section(heat.URL))
			agent := g.Start(flag, "cfn")
			agent.Await("ERROR cfn")
			testkit.Contains(t, agent.Log(), strings.Split(file, "/")[0])

			g.Write(file, heat.CA.PEM())
			g.AwaitFile("cache/cfn.json.last", "1")

			testkit.Check(t, os.Remove(g.Path(file))) // while the connection is kept open
			testkit.Eventually(t, "a refusal", func() bool { return strings.Count(agent.Log(), "ERROR cfn") == 2 })
		})
	}
}

// A rotatingHeat wants a client certificate, and can change its CAs between two polls.
type rotatingHeat struct {
	heatsim.Heat
	config atomic.Pointer[tls.Config]
}

// start serves h until the test ends, and returns its URL. Each request needs a handshake of its own.
func (h *rotatingHeat) start(t *testing.T) string {
	answerAndClose := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		h.ServeHTTP(w, r)
	}
	current := func(*tls.ClientHelloInfo) (*tls.Config, error) { return h.config.Load(), nil }

	return testkit.Serve(t, http.HandlerFunc(answerAndClose), &tls.Config{GetConfigForClient: current})
}

// rotate gives h a new certificate from serverCA, and makes it take only clients of clientCA.
func (h *rotatingHeat) rotate(t *testing.T, serverCA, clientCA *pki.Identity) {
	config := testkit.ServerTLS(testkit.Issue(t, pki.Leaf("heat"), serverCA))
	config.SessionTicketsDisabled = true
	config.ClientAuth = tls.RequireAndVerifyClientCert
	config.ClientCAs = x509.NewCertPool()
	config.ClientCAs.AddCert(clientCA.Cert)

	h.config.Store(config)
}

func TestRotationUnderARunningAgent(t *testing.T) {
	oldCA := testkit.Issue(t, pki.CA("Old"), nil)
	nextCA := testkit.Issue(t, pki.CA("Next"), nil)
	heat := &rotatingHeat{Heat: heatsim.Heat{SecretKey: testkit.Secret}}
	sections := testkit.Section(heat.start(t)) + "[tls]\ncert_file = client.pem\n"
	g := guest.New(t, program(t), guest.Quick+"command = "+guest.Count+"\n"+sections)
	giveClientCert := func(ca *pki.Identity) {
		client := testkit.Issue(t, pki.Leaf("guest"), ca)
		g.Write("client.pem", client.PEM()+client.KeyPEM())
	}

	heat.rotate(t, oldCA, oldCA)
	heat.SetMetadata(`{"n": "change 1"}`)
	giveClientCert(oldCA)
	g.Write("certs/ca.pem", oldCA.PEM())
	g.Start("cfn")
	g.AwaitFile("cache/cfn.json.last", "change 1")

	// A new certificate from the same CA.
	heat.rotate(t, oldCA, oldCA)
	heat.SetMetadata(`{"n": "change 2"}`)
	g.AwaitFile("cache/cfn.json.last", "change 2")

	// A new CA for the server.
	heat.rotate(t, nextCA, oldCA)
	heat.SetMetadata(`{"n": "change 3"}`)
	g.Write("certs/ca.pem", nextCA.PEM())
	g.AwaitFile("cache/cfn.json.last", "change 3")

	// A new CA for the clients.
	heat.rotate(t, nextCA, nextCA)
	heat.SetMetadata(`{"n": "change 4"}`)
	giveClientCert(nextCA)
	g.AwaitFile("cache/cfn.json.last", "change 4")

	testkit.Equal(t, "runs", g.Runs(), 4)
}

func TestDoctorOnGeneratedServers(t *testing.T) {
	cases := map[string]struct {
		change func(*x509.Certificate)
		skew   time.Duration
		code   int
		says   []string
	}{
		"healthy": {
			says: []string{
				`verified by "CN=CA" from dirs: `,
				"credentials accepted",
				"is writable",
				"[service.stopped]",
				"0 errors, 1 warning",
			},
		},
		"expired": {
			change: func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) },
			code:   3,
			says:   []string{"[tls.expired]", "sha256 "},
		},
		"wrong name": {
			change: func(c *x509.Certificate) { c.IPAddresses = nil },
			code:   3,
			says:   []string{"[tls.wrong-name]", "server_name"},
		},
		"wrong clock": {
			skew: 3 * time.Hour,
			says: []string{"[clock.wrong]", "3h0m0s behind", "[service.stopped]", "0 errors, 2 warnings"},
		},
	}

	ca := testkit.Issue(t, pki.CA("CA"), nil)
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			leaf := pki.Leaf("heat")
			if c.change != nil {
				c.change(leaf)
			}

			heat := &heatsim.Heat{SecretKey: testkit.Secret, Skew: c.skew}
			heat.SetMetadata("{}")
			url := testkit.Serve(t, heat, testkit.ServerTLS(testkit.Issue(t, leaf, ca)))
			g := guest.New(t, program(t), testkit.Section(url))
			g.Write("certs/ca.pem", ca.PEM())

			r := g.Run(c.code, "doctor", "cfn")
			testkit.Contains(t, r.Stdout, c.says...)
			testkit.Lacks(t, r.Stdout+r.Stderr, testkit.Secret, "\x1b")

			report := testkit.JSON(t, g.Run(c.code, "doctor", "--json", "cfn").Stdout)
			testkit.Equal(t, "ok", report.Get("ok").Text(), fmt.Sprint(c.code == 0))
		})
	}
}

func TestCheckWarnsOfACANearItsEnd(t *testing.T) {
	template := pki.CA("Old")
	template.NotAfter = time.Now().AddDate(0, 0, 10)
	g := guest.New(t, program(t), "")
	g.Write("root/etc/os-collect-config.conf", "[DEFAULT]\ncommand = true\n")
	g.Write("root/bin/sh", "#!")
	g.Write("root/usr/local/share/ca-certificates/old.crt", testkit.Issue(t, template, nil).PEM())

	shown := g.Run(0, "check", "--root", "root").Stdout

	testkit.Contains(t, shown, `[tls.ca-expiring] "CN=Old" in /usr/local/share/ca-certificates/old.crt expires`)
}

func TestTheSystemsCAsAreReadOnlyWhenOursDoNotVerify(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	other := testkit.Issue(t, pki.CA("Other"), nil)
	const damaged = "-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n"

	g := guest.Of(t, program(t), heat, "true")
	g.Env = append(g.Env, "SSL_CERT_FILE="+g.Write("system.pem", damaged+heat.CA.PEM()))
	testkit.Lacks(t, g.Run(0, "collect", "--once").Stderr, "system.pem")

	// The warning shows that the file has been read.
	g.Write("certs/ca.pem", other.PEM())
	testkit.Contains(t, g.Run(0, "collect", "--once").Stderr, "system.pem: PEM block 1")
	testkit.Contains(t, g.Run(0, "doctor").Stdout, "from system: ")
	testkit.Contains(t, g.Run(0, "trust", "list").Stdout, "from system: ", "from dirs: ")

	g.Write("system.pem", "")
	testkit.Contains(t, g.Run(3, "collect", "--once").Stderr, "unknown authority", "looked in system: ")
}

func TestACAThatAScriptInstallsReachesItAndTheNext(t *testing.T) {
	const hasIt = `grep -qF "$(sed -n 3p $HOME/new.pem)" "$REQUESTS_CA_BUNDLE"`

	s := newSite(t)
	s.Env = append(s.Env, "SSL_CERT_FILE="+s.Write("system/all.pem", testkit.Issue(t, pki.CA("System"), nil).PEM()))
	s.Write("new.pem", testkit.Issue(t, pki.CA("New"), nil).PEM())
	s.list(
		s.config("a", "first", 1, `cat $HOME/new.pem >>$SSL_CERT_FILE; for _ in $(seq 1000); do `+
			hasIt+` && exit; sleep 0.01; done; false`),
		s.config("b", "next", 1, hasIt),
	)

	s.Run(0, "collect", "--once")

	testkit.Equal(t, "signals", s.heard(), "first=0 next=0")
	for name, want := range map[string]os.FileMode{"cache-trust": 0o755, "cache-trust/ca-bundle.pem": 0o644} {
		info, err := os.Stat(s.Path(name))
		testkit.Check(t, err)
		testkit.Equal(t, "mode of "+name, info.Mode().Perm(), want)
	}
}
