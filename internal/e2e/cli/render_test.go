package cli

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// awkwardSecret has what Heat's passwords have, and each form of dollar that a config file gives a meaning.
const awkwardSecret = `#!@%^&*$$a\$b$path${debug}$word$`

// A fourWayCloud offers one server's metadata by every transport, behind a private CA.
type fourWayCloud struct {
	t      *testing.T
	ca     *pki.Identity
	cfn    *heatsim.Heat
	cloud  *testkit.Cloud
	object atomic.Pointer[string]
	// outage is how many more requests Swift answers before it goes down, plus one. With 0 it stays up.
	outage  atomic.Int32
	refused atomic.Int32
	// sections has each transport's settings, as Heat puts them in the metadata.
	sections map[string]map[string]string
}

func newFourWayCloud(t *testing.T) *fourWayCloud {
	c := &fourWayCloud{
		t:     t,
		ca:    testkit.Issue(t, pki.CA("Cloud CA"), nil),
		cfn:   &heatsim.Heat{SecretKey: awkwardSecret},
		cloud: testkit.NewCloud(t),
	}
	c.cloud.With(func(s *testkit.CloudState) { s.Password = awkwardSecret })

	serverTLS := testkit.ServerTLS(testkit.Issue(t, pki.Leaf("cloud"), c.ca))
	plainKeystone, err := url.Parse(c.cloud.URL)
	testkit.Check(t, err)
	keystone := testkit.Serve(t, httputil.NewSingleHostReverseProxy(plainKeystone), serverTLS)

	const query = "temp_url_sig=a%2B!@*$$b$debug&temp_url_expires=1"
	swift := func(w http.ResponseWriter, r *http.Request) {
		if c.outage.Load() == 1 {
			c.refused.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)

			return
		}
		if c.outage.Load() > 1 {
			c.outage.Add(-1)
		}

		if r.URL.RawQuery != query {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, *c.object.Load())
	}

	c.sections = map[string]map[string]string{
		"request": {"metadata_url": testkit.Serve(t, http.HandlerFunc(swift), serverTLS) + "/o?" + query},
		"cfn": {
			"metadata_url": testkit.Serve(t, c.cfn, serverTLS) + "/v1/", "stack_name": heatsim.Stack,
			"path": heatsim.Resource + ".Metadata", "access_key_id": heatsim.AccessKey,
			"secret_access_key": awkwardSecret,
		},
		"heat": {
			"auth_url": keystone, "user_id": "user", "password": awkwardSecret, "project_id": "project",
			"stack_id": "name/uuid", "resource_name": "server",
		},
		"zaqar": {
			"auth_url": keystone, "user_id": "user", "password": awkwardSecret, "project_id": "project",
			"queue_id": "q",
		},
	}

	return c
}

// metadata chooses one transport. The others have null values, as Heat leaves an old one.
func (c *fourWayCloud) metadata(transport, greeting string) string {
	settings := testkit.JSON(c.t, `{"collectors": ["ec2", "`+transport+`", "local"]}`)
	for _, name := range []string{"cfn", "heat", "request", "zaqar"} {
		section := jsondoc.NewObject()
		for key, value := range c.sections[name] {
			section = section.With(key, testkit.JSON(c.t, "null"))
			if name == transport {
				section = section.With(key, jsondoc.NewString(value))
			}
		}
		settings = settings.With(name, section)
	}

	return fmt.Sprintf(`{"greeting": %q, "os-collect-config": %s}`, greeting, settings.Compact())
}

func (c *fourWayCloud) publish(metadata string) {
	c.cfn.SetMetadata(metadata)
	c.object.Store(&metadata)
	c.cloud.With(func(s *testkit.CloudState) { s.Metadata = metadata })
	c.cloud.Post(c.t, metadata)
}

// newRenderingGuest returns a guest whose command rewrites its config from a template, as heat-agents' does.
func newRenderingGuest(t *testing.T, config string) *guest.Guest {
	g := guest.New(t, program(t), "[DEFAULT]\ncommand = os-refresh-config\n"+config)
	g.Write("os-collect-config.conf.d/quick.conf", guest.Quick)

	g.Write("bin/os-refresh-config", "#!/bin/sh\nexec os-apply-config --fallback-metadata -t templates -o .\n")
	g.Env = append(g.Env, "PATH="+g.Path("bin")+":"+os.Getenv("PATH"))

	g.Write("templates/greeting", "{{greeting}}")
	template := testkit.Read(t, testkit.Repo(t, "testdata/templates/etc/os-collect-config.conf"))
	g.Write("templates/etc/os-collect-config.conf", template)
	testkit.Check(t, os.Symlink(".", g.Path("etc")))

	return g
}

func TestTheAgentWorksOnAfterRenderingItsOwnConfig(t *testing.T) {
	cases := []struct{ transport, next, caSetting string }{
		{transport: "cfn", next: "heat"},
		{transport: "cfn", next: "cfn", caSetting: "[cfn]\nca_certificate = @/ca.pem\n"},
		{transport: "heat", next: "request", caSetting: "[tls]\nca_file = @/ca.pem\n"},
		{transport: "request", next: "zaqar"},
		{transport: "zaqar", next: "cfn", caSetting: "[tls]\nca_file = @/ca.pem\n"},
	}

	for _, c := range cases {
		t.Run(c.transport+" then "+c.next, func(t *testing.T) {
			cloud := newFourWayCloud(t)
			g := newRenderingGuest(t, c.caSetting)
			g.Write("cfn-init-data", cloud.metadata(c.transport, "boot"))
			if c.caSetting == "" {
				g.Boot(cloud.ca.PEM(), cloud.metadata(c.transport, "boot"))
			} else {
				g.Write("ca.pem", cloud.ca.PEM())
			}

			// Each change after the first is fetched with the rendered config.
			follow := func(transport, greeting string) {
				cloud.publish(cloud.metadata(transport, greeting))
				g.AwaitFile("greeting", greeting)
				g.Run(0, "status", "--wait", "--timeout=90")
				testkit.Contains(t, g.Read("os-collect-config.conf"), "collectors = "+transport)
			}

			cloud.publish(cloud.metadata(c.transport, "start"))
			agent := g.Start()
			follow(c.transport, "first")
			follow(c.transport, "second")
			follow(c.next, "moved")
			follow(c.next, "after the move")

			log := agent.Stop(syscall.SIGTERM).Stderr
			cloud.publish(cloud.metadata(c.next, "after a restart"))
			log += g.Run(0, "collect", "--once").Stderr
			testkit.Equal(t, "greeting", g.Read("greeting"), "after a restart")

			testkit.Lacks(t, log, awkwardSecret, "ERROR")
			testkit.Equal(t, "warnings", strings.Count(log, "WARNING"), min(len(c.caSetting), 1))
		})
	}
}

// The template sees the boot metadata too, and that names the first transport.
func TestARenderedConfigDoesNotGoBackWhileANewTransportIsDown(t *testing.T) {
	const command = `#!/bin/sh
os-apply-config --fallback-metadata cfn-init-data -t templates -o .
grep collectors os-collect-config.conf >> rendered
`
	for answers := range int32(3) {
		t.Run(fmt.Sprint("after ", answers, " answers"), func(t *testing.T) {
			cloud := newFourWayCloud(t)
			g := newRenderingGuest(t, "")
			g.Write("bin/os-refresh-config", command)
			g.Write("cfn-init-data", cloud.metadata("cfn", "boot"))
			g.Boot(cloud.ca.PEM(), cloud.metadata("cfn", "boot"))

			agent := g.Start()
			for _, greeting := range []string{"moved", "settled"} {
				cloud.publish(cloud.metadata("heat", greeting))
				g.AwaitFile("greeting", greeting)
				g.Run(0, "status", "--wait", "--timeout=90")
			}
			g.Write("rendered", "")

			awaitRefusals := func() {
				cloud.refused.Store(0)
				testkit.Eventually(t, "polls of Swift", func() bool { return cloud.refused.Load() >= 3 })
			}
			cloud.outage.Store(answers + 1)
			cloud.publish(cloud.metadata("request", "down"))
			awaitRefusals()

			agent.Stop(syscall.SIGTERM)
			g.Start()
			g.Write("local-data/more", `{"more": 1}`)
			awaitRefusals()

			cloud.outage.Store(0)
			cloud.publish(cloud.metadata("request", "up again"))
			g.AwaitFile("greeting", "up again")
			testkit.Lacks(t, g.Read("rendered"), "collectors = cfn")
		})
	}
}

func TestRenderBlanksNoFileForWantOfMetadata(t *testing.T) {
	g := guest.New(t, program(t), "")
	g.Write("data.json", `{"key": "new"}`)
	g.Write("list.json", `["new"]`)
	g.Write("emptied", "")
	g.Write("templates/app.conf", "{{key}}")
	g.Write("out/app.conf", "old")
	g.Env = append(g.Env, "OS_CONFIG_FILES_PATH="+g.Write("files.json", "[]"))

	for flags, want := range map[string]string{
		"--metadata typo.json":                         "typo.json does not exist",
		"--metadata data.json typo.json":               "typo.json does not exist",
		"--metadata typo.json --key a --key-default b": "typo.json does not exist",
		"--os-config-files typo.json":                  "typo.json",
		"--os-config-files list.json":                  "new does not exist",
		"--metadata list.json":                         "there is no metadata",
		"--metadata emptied":                           "it is empty",
		"--os-config-files files.json":                 "there is no metadata",
		"--metadata data.json --templates typo":        "no folder of templates at typo",
	} {
		result := g.Run(1, strings.Fields("render --output=out --fallback-metadata missing "+flags)...)
		testkit.Contains(t, result.Stderr, want)
		testkit.Equal(t, "the file after "+flags, g.Read("out/app.conf"), "old")
	}

	g.Run(0, "render", "--output=out", "--fallback-metadata", "missing", "emptied", "--metadata", "data.json")
	testkit.Equal(t, "the file", g.Read("out/app.conf"), "new")
}
