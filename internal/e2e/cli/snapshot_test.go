package cli

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

const otherInstance = "settings.other-instance"

// An original is a server that Heat made, and whose disk may boot as another.
type original struct {
	*guest.Guest
	t    *testing.T
	heat *testkit.Heat
	boot string
}

// newOriginal returns one that has run the deployment "first", and has not been able to send its result.
func newOriginal(t *testing.T) original {
	o := original{t: t, heat: testkit.NewHeat(t, "{}")}
	o.Guest, o.boot = booted(t, o.heat, "os-collect-config deploy")
	o.Write("cfn-init-data", o.boot)
	o.Write("certs/ca.pem", o.heat.CA.PEM())
	o.Write("instance-id", "i-original\n")

	o.list("first")
	refuseSignals(o.heat)
	o.Try("collect", "--once")
	o.heat.Intercept(nil)
	o.list("first", "next")

	return o
}

func (o original) list(names ...string) {
	var items []string
	for _, name := range names {
		items = append(items, heatsim.Deployment(o.heat.URL, name, "#!/bin/sh\necho "+name+" >> \"$HOME/ran\"\n"))
	}

	o.heat.SetMetadata(strings.Replace(o.boot, "[]", "["+strings.Join(items, ", ")+"]", 1))
}

func (o original) bootOutsideHeat() {
	o.Write("instance-id", "i-copy\n")
	o.Write("user-data", "#cloud-config\n")
}

// render does what os-apply-config does with the agent's own template.
func (o original) render() {
	o.Write("os-collect-config.conf.d/rendered.conf", "[DEFAULT]\ncollectors = cfn\n"+testkit.Section(o.heat.URL))
}

func (o original) checkNothingWasDone(polls int) {
	o.t.Helper()
	testkit.Equal(o.t, "runs", o.Read("ran"), "first\n")
	testkit.Equal(o.t, "signals", len(o.heat.Signals()), 0)
	testkit.Equal(o.t, "polls", o.heat.Polls(), polls)
}

func TestASnapshotDoesNothingForItsOriginal(t *testing.T) {
	copies := map[string]func(original){
		"as it is":        func(original) {},
		"with a rendered": original.render,
		"with only a rendered": func(o original) {
			o.render()
			testkit.Check(t, os.Remove(o.Path("cfn-init-data")))
		},
		"with a local copy": func(o original) { o.Write("local-data/boot", o.boot) },
	}

	for name, prepare := range copies {
		t.Run(name, func(t *testing.T) {
			o := newOriginal(t)
			polls := o.heat.Polls()
			prepare(o)
			o.bootOutsideHeat()

			testkit.Contains(t, o.Try("deploy").Stderr, "i-original", "i-copy")
			testkit.Contains(t, o.Try("refresh").Stderr, "i-original")
			testkit.Contains(t, o.Try("notify", "deployed/first.json").Stderr, "i-original")
			testkit.Contains(t, o.Try("status").Stdout, otherInstance)
			testkit.Contains(t, o.Try("doctor").Stdout, otherInstance)
			testkit.Contains(t, o.Run(3, "collect", "--once").Stderr, "i-original")
			testkit.Lacks(t, o.Try("collect", "--once", "--print").Stdout, `"heat_local"`, "first")

			// A boot on which the cloud does not answer changes nothing.
			o.Write("instance-id", "iid-datasource-none\n")
			o.Run(3, "collect", "--once", "--force")
			o.Try("deploy")

			o.checkNothingWasDone(polls)
		})
	}
}

func TestAServerThatIsTheSameIsNotTakenForASnapshot(t *testing.T) {
	changes := map[string]func(original){
		"a new id with the same user_data": func(o original) { o.Write("instance-id", "i-copy") },
		"rebuilt with other user_data":     func(o original) { o.Write("user-data", "#cloud-config\n") },
		"a fallback id": func(o original) {
			o.bootOutsideHeat()
			o.Write("instance-id", "iid-datasource-none")
		},
		"no id": func(o original) {
			o.bootOutsideHeat()
			testkit.Check(t, os.Remove(o.Path("instance-id")))
		},
		"nothing is remembered, as after an upgrade": func(o original) {
			o.bootOutsideHeat()
			testkit.Check(t, os.RemoveAll(o.Path("cache/.state/instance.json")))
		},
	}

	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			o := newOriginal(t)
			change(o)

			o.Run(0, "collect", "--once")
			testkit.Equal(t, "signals", len(o.heat.Signals()), 2)
		})
	}
}

func TestAGuestThatWasSetUpByHandMayChangeItsID(t *testing.T) {
	g := guest.Of(t, program(t), testkit.NewHeat(t, "{}"), "true")

	for _, id := range []string{"i-original", "i-copy"} {
		g.Write("instance-id", id)
		g.Run(0, "collect", "--once")
	}
}

// cloud-init writes the id, then user_data, and then the boot metadata, and the service may see each step.
func TestASnapshotThatHeatBootsFindsItsOwnStack(t *testing.T) {
	o := newOriginal(t)
	o.list()
	o.render()
	agent := o.Start()
	o.Run(0, "status", "--wait")

	o.Write("instance-id", "i-copy")
	o.Write("user-data", "")
	agent.Await("i-original")
	testkit.Contains(t, o.Run(0, "status").Stdout, otherInstance)
	o.list("next")

	own := &heatsim.Heat{SecretKey: "the copy's own secret"}
	ownURL := testkit.Serve(t, own, nil)
	own.SetMetadata(`{"deployments": [` + heatsim.Deployment(ownURL, "own", "#!/bin/sh\n") + `]}`)
	o.Boot(o.heat.CA.PEM(), own.BootMetadata(ownURL))
	o.Write("cfn-init-data", own.BootMetadata(ownURL))

	testkit.Eventually(t, "its own signal", func() bool { return len(own.Signals()) == 1 })
	o.Run(0, "status", "--wait")
	o.Run(0, "deploy")
	testkit.Contains(t, agent.Log(), "the credentials in the config file were given to instance i-original")
	testkit.Equal(t, "runs", o.Read("ran"), "first\n")
	testkit.Equal(t, "the original's signals", len(o.heat.Signals()), 0)
}

func TestABootWithoutTheCloudDoesNotMakeASnapshotOfAServerWithANewID(t *testing.T) {
	o := newOriginal(t)
	o.Write("instance-id", "i-renamed")
	o.Run(0, "collect", "--once")

	o.Write("instance-id", "iid-datasource-none")
	o.Write("user-data", "")
	o.Run(0, "collect", "--once")
}

func TestASnapshotIsToldWhereverUserDataIs(t *testing.T) {
	places := map[string]func(*guest.Guest, string){
		"compressed": func(g *guest.Guest, data string) {
			g.Write("user-data", testkit.Tool(t, "sh", "-c", `gzip < "$0"`, g.Write("plain", data)))
		},
		"on a config drive": func(g *guest.Guest, data string) { g.Write("drive/openstack/latest/user_data", data) },
		"at a URL": func(g *guest.Guest, data string) {
			g.Write("os-collect-config.conf.d/url.conf", serveMetadata(t, map[string]string{"user_data": data}).setting)
		},
		"at a URL, beside a configured CA": func(g *guest.Guest, data string) {
			service := serveMetadata(t, map[string]string{"user_data": data})
			g.Write("os-collect-config.conf.d/url.conf", service.setting+"ca_file = @/certs/ca.pem\n")
		},
	}

	for name, give := range places {
		t.Run(name, func(t *testing.T) {
			heat := testkit.NewHeat(t, "{}")
			g := guest.New(t, program(t), "[DEFAULT]\ncommand = true\n")
			g.Write("certs/ca.pem", heat.CA.PEM())
			g.Write("os-collect-config.conf.d/rendered.conf", testkit.Section(heat.URL))

			// Beside a configured CA, a key such as this is left out of what is fetched.
			boot := strings.Replace(heat.BootMetadata(heat.URL), `"path"`, `"unknown": 1, "path"`, 1)
			give(g, heatsim.UserData("#!/bin/sh", boot))

			for _, id := range []string{"i-original", "i-renamed"} {
				g.Write("instance-id", id)
				g.Run(0, "collect", "--once")
			}

			polls := heat.Polls()
			g.Write("instance-id", "i-copy")
			give(g, "#cloud-config\n")
			testkit.Contains(t, g.Run(3, "collect", "--once").Stderr, "i-original")

			own := &heatsim.Heat{SecretKey: "the copy's own secret"}
			own.SetMetadata(`{"n": "its own"}`)
			server := testkit.NewHeat(t, "{}")
			server.Intercept(own.ServeHTTP)
			g.Write("certs/ca.pem", server.CA.PEM())
			g.Write("instance-id", "i-made-by-heat")
			give(g, heatsim.UserData("#!/bin/sh", own.BootMetadata(server.URL)))
			g.Run(0, "collect", "--once")

			testkit.Contains(t, g.Read("cache/cfn.json.last"), "its own")
			testkit.Equal(t, "the original's polls", heat.Polls(), polls)
		})
	}
}

func TestASnapshotRendersNothingOfItsOriginals(t *testing.T) {
	o := newOriginal(t)
	o.Write("templates/key", "{{os-collect-config.cfn.secret_access_key}}{{own}}")
	o.Write("own.json", `{"own": "its own"}`)
	render := func(code int, flags string) guest.Result {
		return o.Run(code, strings.Fields("render --output=out --fallback-metadata cfn-init-data "+flags)...)
	}

	render(0, "--os-config-files cache/os_config_files.json")
	testkit.Equal(t, "the original's file", o.Read("out/key"), testkit.Secret)

	o.bootOutsideHeat()
	o.Write("none.json", "[]")
	for _, flags := range []string{
		"--os-config-files cache/os_config_files.json",
		"--os-config-files none.json",
		"--metadata cache/cfn.json --key os-collect-config --type raw",
	} {
		testkit.Contains(t, render(1, flags).Stderr, "i-original", "i-copy")
	}

	render(0, "--metadata own.json")
	testkit.Equal(t, "the copy's file", o.Read("out/key"), "its own")
}

// Such a server's boot metadata has no settings, so only the cfn tools record whose it is.
func TestASnapshotOfACloudFormationServerIsToldByAll(t *testing.T) {
	g := guest.New(t, program(t), "[DEFAULT]\ncommand = true\ncollectors = heat_local\n")
	g.Write("os-collect-config.conf.d/boot.conf", "[heat_local]\npath = @/heat-cfntools/cfn-init-data\n")
	boot := g.Write("heat-cfntools/cfn-init-data", `{"password": "first", "AWS::CloudFormation::Init": {"config": {}}}`)
	g.Write("none.json", "[]")
	g.Write("instance-id", "i-original")
	g.Run(0, "cfn", "init")
	query := []string{
		"render", "--key=password", "--os-config-files=none.json",
		"--fallback-metadata", "cfn-cache/last_metadata", boot,
	}
	testkit.Equal(t, "the original's", g.Run(0, query...).Stdout, "first\n")

	g.Write("instance-id", "i-copy")
	testkit.Contains(t, g.Run(1, query...).Stderr, "i-original")
	testkit.Contains(t, g.Run(1, "cfn", "init").Stderr, "i-original")
	testkit.Contains(t, g.Run(3, "collect", "--once").Stderr, "i-original")

	g.Write("heat-cfntools/cfn-init-data", `{"password": "second"}`)
	testkit.Check(t, os.Chtimes(boot, time.Time{}, time.Now().Add(time.Minute)))
	testkit.Equal(t, "once Heat has booted it", g.Run(0, query...).Stdout, "second\n")
	g.Run(0, "collect", "--once")
}
