package cli

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// sending returns metadata with a number, and settings that are those in boot with one text replaced.
func sending(n int, boot, old, wrong string) string {
	return strings.Replace(strings.Replace(boot, old, wrong, 1), "{", fmt.Sprintf(`{"n": "number %d", `, n), 1)
}

// booted returns a guest that knows of heat only from its user_data.
func booted(t *testing.T, heat *testkit.Heat, command string) (g *guest.Guest, boot string) {
	boot = heat.BootMetadata(heat.URL)
	g = guest.New(t, program(t), guest.Quick+"command = "+command+"\n")
	g.Boot(heat.CA.PEM(), boot)

	return g, boot
}

func TestWrongSettingsFromHeatCanBeCorrected(t *testing.T) {
	slips := map[string]func(heat *testkit.Heat) (old, wrong string){
		"address":    func(heat *testkit.Heat) (string, string) { return heat.URL, testkit.ClosedURL(t) },
		"secret":     func(*testkit.Heat) (string, string) { return "s3cr3t", "wrong" },
		"stack":      func(*testkit.Heat) (string, string) { return `"demo"`, `"another"` },
		"no key":     func(*testkit.Heat) (string, string) { return `"demo-access-key"`, `null` },
		"CA":         func(*testkit.Heat) (string, string) { return `"path"`, `"ca_certificate": "/no/such", "path"` },
		"collectors": func(*testkit.Heat) (string, string) { return `["cfn"]`, `["local"]` },
		"transport": func(*testkit.Heat) (string, string) {
			return `["cfn"]`, `["request"], "request": {"metadata_url": "` + testkit.ClosedURL(t) + `"}`
		},
	}

	for name, slip := range slips {
		t.Run(name, func(t *testing.T) {
			heat := testkit.NewHeat(t, "{}")
			g, boot := booted(t, heat, "true")
			old, wrong := slip(heat)

			heat.SetMetadata(sending(1, boot, old, wrong))
			testkit.Contains(t, g.Run(0, "collect", "--once", "--deadline=5").Stderr, "cfn keeps those that last did")

			heat.SetMetadata(sending(2, boot, old, wrong))
			agent := g.Start()
			g.AwaitFile("cache/cfn.json.last", "number 2")
			agent.Await("cfn keeps those that last did")
			testkit.Contains(t, g.Run(0, "status", "--wait").Stdout, "[settings.unproven]")
			testkit.Equal(t, "doctor", strings.Count(g.Run(0, "doctor").Stdout, "[settings.unproven]"), 1)

			heat.SetMetadata(sending(3, boot, old, old))
			g.AwaitFile("cache/cfn.json.last", "number 3")
			testkit.Lacks(t, g.Run(0, "status", "--wait").Stdout, "[settings.unproven]")
			testkit.Lacks(t, agent.Log(), testkit.Secret)
		})
	}
}

func TestNewSettingsAreTakenWhenTheyBeginToWork(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	g, _ := booted(t, heat, "true")

	var isUp atomic.Bool
	next := &heatsim.Heat{SecretKey: "a-rotated-secret"}
	nextURL := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isUp.Load() {
			next.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	}), nil)
	next.SetMetadata(sending(2, next.BootMetadata(nextURL), "", ""))
	heat.SetMetadata(next.BootMetadata(nextURL))
	g.Run(0, "collect", "--once")

	heat.Intercept(testkit.Answer(http.StatusForbidden, ""))
	g.Run(3, "collect", "--once")
	agent := g.Start()
	agent.Await("keeps those")

	isUp.Store(true)
	g.AwaitFile("cache/cfn.json.last", "number 2")
	agent.Stop(syscall.SIGTERM)

	heat.Intercept(func(http.ResponseWriter, *http.Request) { t.Error("the old endpoint is still asked") })
	g.Run(0, "collect", "--once")
}

// The command of most Python guests writes the settings in the metadata into the config file.
func TestAWrongAddressThatTheCommandRendersCanBeCorrected(t *testing.T) {
	const render = `sed -n 's/.*"metadata_url": "\(.*\)".*/[cfn]\nmetadata_url = \1/p' cache/cfn.json` +
		` > os-collect-config.conf.d/rendered.conf`

	heat := testkit.NewHeat(t, "{}")
	g, boot := booted(t, heat, render)
	wrong := testkit.ClosedURL(t)

	for n, url := range []string{heat.URL, wrong, wrong, heat.URL, heat.URL} {
		heat.SetMetadata(sending(n, boot, heat.URL, url))
		g.Run(0, "collect", "--once", "--deadline=5")

		testkit.Contains(t, g.Read("cache/cfn.json.last"), fmt.Sprint("number ", n))
		testkit.Contains(t, g.Read("os-collect-config.conf.d/rendered.conf"), url)
	}

	// An address that an operator writes there counts at once, right or wrong.
	g.Write("os-collect-config.conf.d/rendered.conf", "[cfn]\nmetadata_url = "+wrong+"/by-hand/v1/\n")
	testkit.Contains(t, g.Run(3, "collect", "--once", "--deadline=1").Stderr, "by-hand")
}

func TestDeployAsksHeatWithTheSettingsThatWork(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	g, boot := booted(t, heat, "os-collect-config deploy")
	listed := strings.Replace(boot, "[]", "["+heatsim.Deployment("HEAT", "one", "#!/bin/sh\n")+"]", 1)
	heat.SetMetadata(strings.Replace(sending(1, listed, heat.URL, testkit.ClosedURL(t)), "HEAT", heat.URL, 1))

	// A result that is late is sent only after a poll of deploy's own.
	refuseSignals(heat)
	g.Try("collect", "--once", "--deadline=5")
	heat.Intercept(nil)

	g.Run(0, "collect", "--once", "--deadline=5")
	testkit.Equal(t, "signals", len(heat.Signals()), 1)
}

// refuseSignals makes heat answer only polls.
func refuseSignals(heat *testkit.Heat) {
	heat.Intercept(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, heatsim.SignalPath) {
			w.WriteHeader(http.StatusForbidden)
		} else {
			heat.Heat.ServeHTTP(w, r)
		}
	})
}

func TestOnlyAnotherServerDiscardsRotatedCredentials(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	g, _ := booted(t, heat, "true")

	next := &heatsim.Heat{SecretKey: "a-rotated-secret"}
	nextURL := testkit.Serve(t, next, nil)
	next.SetMetadata("{}")
	heat.SetMetadata(next.BootMetadata(nextURL))
	g.Run(0, "collect", "--once")
	heat.Intercept(testkit.Answer(http.StatusForbidden, ""))

	for _, edit := range []string{
		"[cfn]\nstack_name = " + heatsim.Stack,
		"[cfn]\npath = server.Metadata\nmetadata_url = " + nextURL + "/v1/",
		"[cfn]\nmetadata_url = " + nextURL + "/another/way/v1/",
		"[DEFAULT]\ncollectors = local\ncollectors = heat_local\ncollectors = cfn",
		"",
	} {
		g.Write("os-collect-config.conf.d/edit.conf", edit+"\n")
		g.Run(0, "collect", "--once")
	}

	g.Write("local-data/pace", `{"os-collect-config": {"splay": 0}}`)
	g.Run(0, "collect", "--once")

	g.Write("os-collect-config.conf.d/edit.conf", "[cfn]\nstack_name = another\n")
	testkit.Lacks(t, g.Run(0, "config", "--show-secrets").Stdout, next.SecretKey)
}

func TestMetadataCannotFloodHeatOrStopTheAgent(t *testing.T) {
	heat := testkit.NewHeat(t, `{"os-collect-config": {"polling_interval": 0.001, "splay": 3e8}}`)
	g := guest.New(t, program(t), "[DEFAULT]\ncollectors = cfn\n"+testkit.Section(heat.URL))
	g.Write("certs/ca.pem", heat.CA.PEM())

	testkit.Contains(t, g.Run(0, "collect", "--once").Stderr, "is too short", "more than the limit")
	testkit.Contains(t, g.Run(0, "config").Stdout, "polling_interval = 1.0 ", "splay = 0.0 ")
}

// It would take a quarter of a minute to outlast the default timeout. One from the metadata grows too.
func TestASlowHeatIsHeard(t *testing.T) {
	for _, args := range [][]string{{"collect", "--once"}, {"collect"}} {
		heat := testkit.NewHeat(t, `{"heard": true}`)
		g, boot := booted(t, heat, "true")
		g.Boot(heat.CA.PEM(), strings.Replace(boot, `"path"`, `"timeout": 1, "path"`, 1))

		heat.Intercept(func(w http.ResponseWriter, r *http.Request) {
			if retry.Sleep(r.Context(), 1500*time.Millisecond) {
				heat.Heat.ServeHTTP(w, r)
			}
		})

		agent := g.Start(args...)
		g.AwaitFile("cache/cfn.json.last", "heard")
		agent.Stop(syscall.SIGTERM)
	}
}

func TestAGuestWhoseSettingsWorkedIsNotCutOff(t *testing.T) {
	faults := map[string]func(*guest.Guest, *testkit.Heat){
		"the boot metadata is emptied": func(g *guest.Guest, _ *testkit.Heat) { g.Write("cfn-init-data", "") },
		"it is zeros, and user_data is emptied": func(g *guest.Guest, _ *testkit.Heat) {
			g.Write("cfn-init-data", strings.Repeat("\x00", 512))
			g.Write("user-data", "")
			g.Write("instance-id", "")
		},
		"the live metadata loses its credentials": func(g *guest.Guest, heat *testkit.Heat) {
			heat.SetMetadata(`{"os-collect-config": {"cfn": {"access_key_id": null, "secret_access_key": null}}}`)
			g.Try("collect", "--once")
		},
		"the live metadata keeps only the template's settings": func(g *guest.Guest, heat *testkit.Heat) {
			heat.SetMetadata(`{"os-collect-config": {"polling_interval": 1}}`)
			g.Try("collect", "--once")
		},
	}

	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			heat := testkit.NewHeat(t, "{}")
			g, boot := booted(t, heat, "os-collect-config deploy")
			g.Write("cfn-init-data", boot)
			g.Write("certs/ca.pem", heat.CA.PEM())
			g.Write("instance-id", "i-1")
			heat.SetMetadata(boot)
			g.Run(0, "collect", "--once")

			fault(g, heat)
			heat.SetMetadata(`{"deployments": [` + heatsim.Deployment(heat.URL, "after", "#!/bin/sh\n") + `]}`)
			g.Start()

			testkit.Eventually(t, "the signal", func() bool { return len(heat.Signals()) == 1 })
		})
	}
}
