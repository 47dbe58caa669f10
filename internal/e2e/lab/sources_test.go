//go:build lab

package lab

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func TestTrust(t *testing.T) {
	t.Parallel()

	s := harness.Create(t, harness.Server("cfn", "héllo"))
	section := s.Section("cfn")
	secret := s.BootMetadata().Get("os-collect-config", "cfn", "secret_access_key").Text()

	cases := map[string]struct {
		prepare func(*guest.Guest)
		flags   []string
		code    int
		says    []string
	}{
		"configured": {flags: []string{"--cfn-ca_certificate", harness.LabFile("ca.pem")}},
		"directory":  {prepare: func(g *guest.Guest) { g.Write("certs/cloud.crt", harness.LabCA(t)) }},
		"user_data":  {prepare: func(g *guest.Guest) { g.Boot(harness.LabCA(t), "{}") }},
		"no CA": {
			code: 3,
			says: []string{
				"127.0.0.1:28000", "CN=Lab Root CA", "unknown authority", "looked in system:", "user-data", "fix:",
			},
		},
		"wrong CA": {
			prepare: func(g *guest.Guest) {
				g.Write("wrong.pem", testkit.Issue(t, pki.CA("Another CA"), nil).PEM())
				g.Boot(harness.LabCA(t), "{}")
			},
			flags: []string{"--tls-ca-file=wrong.pem"},
			code:  3,
			says:  []string{"unknown authority", "wrong.pem", "exclusive"},
		},
		"wrong secret": {
			flags: []string{"--tls-ca-file", harness.LabFile("ca.pem"), "--cfn-secret-access-key=mistaken-key"},
			code:  3,
			says:  []string{"403 AccessDenied", "wrong secret"},
		},
		"signature version 2": {
			flags: []string{"--tls-ca-file", harness.LabFile("ca.pem"), "--cfn-signature-version=2"},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			g := guest.New(t, harness.Binary(t), section)
			if c.prepare != nil {
				c.prepare(g)
			}

			args := append([]string{"collect", "--once", "--print", "--debug", "cfn"}, c.flags...)
			r := g.Run(c.code, args...)

			testkit.Contains(t, r.Stderr, c.says...)
			testkit.Lacks(t, r.Stderr, secret, "mistaken-key", "Signature=")
			greeting := testkit.JSON(t, r.Stdout).Get("cfn", "greeting").Text()
			testkit.Equal(t, "has the metadata", greeting == "héllo", c.code == 0)
		})
	}
}

func TestFrontEndThatDropsAuthorization(t *testing.T) {
	t.Parallel()

	s := harness.Create(t, harness.Server("cfn", "hello"))
	rewrite := func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: "127.0.0.1:28501"})
		r.Out.Host = r.In.Host
		r.Out.Header.Del("Authorization")
	}
	front := testkit.Serve(t, &httputil.ReverseProxy{Transport: &http.Transport{}, Rewrite: rewrite}, nil)
	g := guest.New(t, harness.Binary(t), s.Section("cfn"))

	r := g.Run(0, "collect", "--once", "--print", "--cfn-metadata-url", front+"/v1/", "cfn")

	testkit.Contains(t, r.Stdout, `"greeting": "hello"`)
	testkit.Contains(t, r.Stderr, "signature version 2")
}

func TestEachTransportGetsAnUpdate(t *testing.T) {
	t.Parallel()

	for _, name := range []string{"cfn", "heat", "request", "zaqar", "zaqar pushed"} {
		t.Run(name, func(t *testing.T) {
			transport, pushed := strings.CutSuffix(name, " pushed")
			s := harness.Create(t, harness.Server(transport, "one"))
			s.Await("CREATE_COMPLETE")

			config := harness.LabPace
			if pushed { // so that only a push can bring the update
				config = "[zaqar]\nuse_websockets = true\n" +
					"[DEFAULT]\npolling_interval = 3600\nmin_polling_interval = 3600\n"
			}
			g := guest.New(t, harness.Binary(t), config+"command = "+guest.Count+"\n"+s.Section(transport))
			g.Boot(harness.LabCA(t), "{}")

			if transport == "zaqar" { // Heat posts only when the metadata changes
				first := harness.Deployment{Name: "a", Group: "os-apply-config", Signal: "zaqar"}
				s.Update(harness.Server(transport, "first"), first.NoSignal())
				s.Await("UPDATE_COMPLETE")
			}

			for range 2 { // --print consumes nothing
				testkit.Contains(t, g.Run(0, "collect", "--once", "--print", transport).Stdout, `"greeting"`)
			}

			agent := g.Start("collect", "--debug", transport)
			g.AwaitFile("cache/"+transport+".json.last", "greeting")
			testkit.Equal(t, "runs at first", g.Runs(), 1)

			s.Update(
				harness.Server(transport, "one"),
				harness.Deployment{Name: "b", Group: "os-apply-config"}.NoSignal(),
			)
			s.Await("UPDATE_COMPLETE")
			g.AwaitFile("cache/b.json.last", "heat_outputs_path")
			if pushed {
				testkit.Lacks(t, agent.Log(), "no websocket")
				return
			}

			polls := strings.Count(agent.Log(), "polled")
			testkit.Eventually(t, "more polls", func() bool { return strings.Count(agent.Log(), "polled") >= polls+3 })
			if transport != "zaqar" { // there the update also removed a deployment, in a message of its own
				testkit.Equal(t, "runs after the update", g.Runs(), 2)
			}
			testkit.Lacks(t, agent.Log(), "ERROR", "temp_url_sig")
		})
	}
}

// The agent starts with only a command, as in existing images, and that command writes its config.
func TestBootWithOSRefreshConfig(t *testing.T) {
	t.Parallel()

	s := harness.Create(t, harness.Server("cfn", "one"))
	s.Await("CREATE_COMPLETE")

	g := guest.New(t, harness.Binary(t), "[DEFAULT]\ncommand = os-refresh-config\n")
	g.Write("cfn-init-data", s.BootMetadata().Compact())
	g.Write("certs/ca.pem", harness.LabCA(t))
	g.Write("templates/os-collect-config.conf", `[DEFAULT]
command = os-refresh-config
polling_interval = 1
{{#os-collect-config}}
{{#collectors}}
collectors = {{.}}
{{/collectors}}
{{#cfn}}
[cfn]
metadata_url = {{metadata_url}}
stack_name = {{stack_name}}
secret_access_key = {{secret_access_key}}
access_key_id = {{access_key_id}}
path = {{path}}
{{/cfn}}
{{/os-collect-config}}
`)
	g.Write("templates/greeting", "{{greeting}}\n")
	withRefreshConfig(t, g, "#!/bin/sh\nexec os-apply-config --templates @/templates --output @/.\n")

	agent := g.Start()
	g.AwaitFile("os-collect-config.conf", "secret_access_key = ")
	agent.Await("now polling cfn, local")
	testkit.Contains(t, g.Run(0, "config").Stdout, "os-collect-config.conf:")

	s.Update(harness.Server("cfn", "two"))
	g.AwaitFile("greeting", "two")
	testkit.Lacks(t, g.Read("cache/os_config_files.json"), "heat_local")
	testkit.Equal(t, "starts", strings.Count(agent.Log(), "INFO polling"), 1)
}

// withRefreshConfig gives Debian's os-refresh-config one script, and keeps its lock in the guest.
func withRefreshConfig(t *testing.T, g *guest.Guest, script string) {
	g.Write("refresh/configure.d/50-test", script)
	g.Write("bin/os-refresh-config", "#!/bin/sh\nexec /usr/bin/os-refresh-config --lockfile @/refresh.lock\n")

	testkit.Check(t, os.Symlink(g.Binary, g.Path("bin/heat-config-notify")))
	g.Env = append(g.Env, "OS_REFRESH_CONFIG_BASE_DIR="+g.Path("refresh"), "PATH="+g.Path("bin")+":/usr/bin:/bin")
}
