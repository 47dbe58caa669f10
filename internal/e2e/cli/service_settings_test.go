package cli

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func TestReload(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	g := guest.New(t, program(t), hourly+"collectors = local\ncommand = cp next os-collect-config.conf; false\n")
	good := hourly + "collectors = cfn\ncommand = " + guest.Count + "\n" + testkit.Section(heat.URL)
	g.Write("next", good)
	g.Write("local-data/boot", "{}")
	g.Write("certs/ca.pem", heat.CA.PEM())
	agent := g.Start()
	g.AwaitFile("runs", "cfn.json") // settings are reread after a command, even a failed one

	for says, bad := range map[string]string{
		"conf:2: expected": "[DEFAULT]\noops",
		"no command":       "[DEFAULT]\ncollectors = cfn\n",
	} {
		g.Configure(bad)
		agent.Signal(syscall.SIGHUP)
		agent.Await(says)
	}
	heat.SetMetadata(`{"n": 2}`)
	agent.Signal(syscall.SIGUSR1)
	g.AwaitFile("cache/cfn.json.last", "2")

	g.Configure(good)
	g.Write("os-collect-config.conf.d/move.conf", "[DEFAULT]\ncachedir = @/moved\n")
	agent.Signal(syscall.SIGHUP)
	g.AwaitFile("moved/cfn.json.last", "2")
	g.Run(0, "status", "--wait")
}

func TestRefusedSettingsDoNotComeBackWithTheMetadata(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	g := guest.Of(t, program(t), heat, guest.Count)
	agent := g.Start()
	g.Run(0, "status", "--wait")

	g.Configure(guest.Quick + "collectors = cfn\n" + testkit.Section(heat.URL))
	agent.Signal(syscall.SIGHUP)
	agent.Await("no command")

	heat.SetMetadata(`{"os-collect-config": {"splay": 0}}`)
	g.AwaitFile("cache/cfn.json", "splay")
	g.Run(0, "status", "--wait")
	testkit.Equal(t, "runs", g.Runs(), 2)
}

func TestSettingsFollowTheMetadata(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	var object atomic.Pointer[string]
	object.Store(new(`{"from": "swift"}`))
	serveObject := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, *object.Load()) }
	swift := testkit.Serve(t, http.HandlerFunc(serveObject), nil)

	g := guest.New(t, program(t), guest.Quick+"command = "+guest.Count+"\n")
	g.Boot(heat.CA.PEM(), heat.BootMetadata(heat.URL))
	testkit.Contains(t, g.Run(0, "collect", "--once", "--print").Stderr, "cfn: ok")
	testkit.Lacks(t, g.Run(0, "collect", "--once", "--print", "heat_local").Stderr, "cfn")
	named := g.Run(0, "collect", "--once", "--print", "heat_local", "cfn", "request")
	testkit.Contains(t, named.Stderr, "cfn: ok", "request: not configured")

	agent := g.Start()
	g.AwaitFile("cache/cfn.json.last", "{}")

	// New credentials, at an endpoint that takes only those.
	next := &heatsim.Heat{SecretKey: "a-rotated-secret"}
	nextURL := testkit.Serve(t, next, nil)
	next.SetMetadata(`{"from": "next"}`)
	heat.SetMetadata(next.BootMetadata(nextURL))
	g.AwaitFile("cache/cfn.json.last", "next")

	next.SetMetadata(`{"os-collect-config": {"collectors": ["request"], "cfn": {"metadata_url": null}, ` +
		`"request": {"metadata_url": "` + swift + `/?sig=x"}}}`)
	g.AwaitFile("cache/request.json.last", "swift")
	testkit.Lacks(t, g.Read("cache/os_config_files.json"), "cfn.json")

	agent.Stop(syscall.SIGKILL)
	object.Store(new(`{"from": "swift, later"}`))
	g.Run(0, "collect", "--once")
	testkit.Contains(t, g.Read("cache/request.json.last"), "later")

	// A snapshot, booted as a server whose Heat is down.
	g.Boot(heat.CA.PEM(), heat.BootMetadata(testkit.ClosedURL(t)))
	testkit.Lacks(t, g.Run(3, "collect", "--once", "--deadline=0.1").Stderr, "request:")
	testkit.Equal(t, "files", g.Read("cache/os_config_files.json"), `["`+g.Path("cache/heat_local.json")+`"]`)
}

func TestASnapshotInAStackOfTheSameNameReplaysNothing(t *testing.T) {
	heat := testkit.NewHeat(t, `{"first": true}`)
	g := guest.New(t, program(t), "[DEFAULT]\ncommand = true\ncollectors = heat_local, cfn\n")
	g.Boot(heat.CA.PEM(), heat.BootMetadata(heat.URL))
	g.Run(0, "collect", "--once")

	another := &heatsim.Heat{SecretKey: "another server's"}
	g.Boot(heat.CA.PEM(), another.BootMetadata(heat.URL))
	g.Run(3, "collect", "--once")
	testkit.Lacks(t, g.Read("cache/os_config_files.json"), "cfn.json")
}

func TestLocalDataCanNameTheSource(t *testing.T) {
	g := guest.New(t, program(t), "")
	g.Write("local-data/deployed-server.json", testkit.Case(t, "metadata/local-deployed-server.json"))
	shown := g.Run(0, "config").Stdout
	testkit.Contains(t, shown, `collectors = ["heat_local", "request", "local"]`,
		"metadata_url = https://objects.example.test/v1/AUTH_demo/box/obj?*** (metadata)")

	g.Write("cfn-init-data", testkit.Case(t, "metadata/boot-cfn.json"))
	testkit.Contains(t, g.Run(0, "config", "heat_local").Stdout, "stack_name = demo-web-abcdefgh1234")
}
