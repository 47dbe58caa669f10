package main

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
	for file, flag := range map[string]string{"late.pem": "--cfn-ca_certificate=late.pem", "certs/new/ca.crt": "-d", "user-data": "-d"} {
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

func TestRotationUnderARunningAgent(t *testing.T) {
	heat := &heatsim.Heat{SecretKey: testkit.Secret}
	var current atomic.Pointer[tls.Config]
	var generation atomic.Int32
	serve := func(serverCA, clientCA *pki.Identity) {
		config := testkit.ServerTLS(testkit.Issue(t, pki.Leaf("heat"), serverCA))
		config.ClientAuth, config.ClientCAs, config.SessionTicketsDisabled = tls.RequireAndVerifyClientCert, x509.NewCertPool(), true
		config.ClientCAs.AddCert(clientCA.Cert)
		current.Store(config)
	}
	url := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		heat.ServeHTTP(w, r)
	}), &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current.Load(), nil }})
	g := guest.New(t, program(t), guest.Quick+"command = "+guest.Count+"\n"+testkit.Section(url)+"[tls]\ncert_file = client.pem\n")
	giveClient := func(ca *pki.Identity) {
		client := testkit.Issue(t, pki.Leaf("guest"), ca)
		g.Write("client.pem", client.PEM()+client.KeyPEM())
	}
	change := func(then func()) {
		t.Helper()
		text := fmt.Sprint("change ", generation.Add(1))
		heat.SetMetadata(`{"n": "` + text + `"}`)
		then()
		g.AwaitFile("cache/cfn.json.last", text)
	}
	old, next := testkit.Issue(t, pki.CA("Old"), nil), testkit.Issue(t, pki.CA("Next"), nil)
	serve(old, old)
	giveClient(old)
	g.Write("certs/ca.pem", old.PEM())
	change(func() { g.Start("cfn") })
	serve(old, old)
	change(func() {})
	serve(next, old)
	change(func() { g.Write("certs/ca.pem", next.PEM()) })
	serve(next, next)
	change(func() { giveClient(next) })
	testkit.Equal(t, "runs", g.Runs(), 4)
}

func TestDoctorOnGeneratedServers(t *testing.T) {
	ca := testkit.Issue(t, pki.CA("CA"), nil)
	for name, c := range map[string]struct {
		change func(*x509.Certificate)
		skew   time.Duration
		code   int
		says   []string
	}{
		"healthy":     {says: []string{`verified by "CN=CA" from dirs: `, "credentials accepted", "is writable", "[service.stopped]", "0 errors, 1 warning"}},
		"expired":     {change: func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }, code: 3, says: []string{"[tls.expired]", "sha256 "}},
		"wrong name":  {change: func(c *x509.Certificate) { c.IPAddresses = nil }, code: 3, says: []string{"[tls.wrong-name]", "server_name"}},
		"wrong clock": {skew: 3 * time.Hour, says: []string{"[clock.wrong]", "3h0m0s behind", "[service.stopped]", "0 errors, 2 warnings"}},
	} {
		t.Run(name, func(t *testing.T) {
			leaf, heat := pki.Leaf("heat"), &heatsim.Heat{SecretKey: testkit.Secret, Skew: c.skew}
			if heat.SetMetadata("{}"); c.change != nil {
				c.change(leaf)
			}
			g := guest.New(t, program(t), testkit.Section(testkit.Serve(t, heat, testkit.ServerTLS(testkit.Issue(t, leaf, ca)))))
			g.Write("certs/ca.pem", ca.PEM())
			r := g.Run(c.code, "doctor", "cfn")
			testkit.Contains(t, r.Stdout, c.says...)
			testkit.Lacks(t, r.Stdout+r.Stderr, testkit.Secret, "\x1b")
			testkit.Equal(t, "ok", testkit.JSON(t, g.Run(c.code, "doctor", "--json", "cfn").Stdout).Get("ok").Text(), fmt.Sprint(c.code == 0))
		})
	}
}

func TestCheckWarnsOfACANearItsEnd(t *testing.T) {
	g, template := guest.New(t, program(t), ""), pki.CA("Old")
	template.NotAfter = time.Now().AddDate(0, 0, 10)
	g.Write("root/etc/os-collect-config.conf", "[DEFAULT]\ncommand = true\n")
	g.Write("root/usr/local/share/ca-certificates/old.crt", testkit.Issue(t, template, nil).PEM())
	testkit.Contains(t, g.Run(0, "check", "--root", "root").Stdout, `[tls.ca-expiring] "CN=Old" in /usr/local/share/ca-certificates/old.crt expires`)
}
