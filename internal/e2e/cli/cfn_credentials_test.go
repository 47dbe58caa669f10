package cli

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// expiredURL returns a handle's that heat refuses unless it is signed afresh.
func expiredURL(heat *testkit.Heat) string {
	heat.CheckSignals.Store(true)

	return heat.URL + "/v1/signal/handle?Signature=old&Timestamp=2020-01-01T00:00:00Z"
}

// pageBlock returns metadata that writes text to the file "page", and sets cfn-hup up as templates do.
func pageBlock(text string) string {
	return fmt.Sprintf(`{"AWS::CloudFormation::Init": {"config": {"files": {
		"page": {"content": %q},
		"cfn/cfn-credentials": {"content": "AWSAccessKeyId=demo-access-key\nAWSSecretKey=%s\n"},
		"cfn/cfn-hup.conf": {"content": "[main]\nstack=demo\ncredential-file=cfn/cfn-credentials\n"},
		"cfn/hooks.conf": {"content": "[h]\ntriggers=service.restarted\npath=Resources.server\naction=true"}}}}}`,
		text, testkit.Secret)
}

// templateServer returns a guest that Heat has booted for a CloudFormation template.
func templateServer(t *testing.T) (*guest.Guest, *testkit.Heat) {
	heat := testkit.NewHeat(t, pageBlock("original"))
	g := guest.New(t, program(t), "[DEFAULT]\ncollectors = heat_local\n")
	g.Write("certs/ca.pem", heat.CA.PEM())
	g.Write("hint", heat.URL)
	g.Write("instance-id", "i-original\n")

	earlier := time.Now().Add(-time.Hour)
	testkit.Check(t, os.Chtimes(g.Write("heat-cfntools/cfn-init-data", pageBlock("original")), earlier, earlier))

	return g, heat
}

func initWithKeys(more ...string) []string {
	return append([]string{
		"cfn", "init", "-s", "demo", "-r", "server", "--access-key", "demo-access-key", "--secret-key", testkit.Secret,
	}, more...)
}

func TestCFNSignalRenewsAnExpiredURL(t *testing.T) {
	sources := map[string]func(*guest.Guest){
		"the keys of a cfn-init that failed": func(g *guest.Guest) { g.Run(1, initWithKeys("-c", "unknown")...) },
		"the credential file":                func(g *guest.Guest) { g.Run(0, "cfn", "init") },
	}

	for name, giveKeys := range sources {
		t.Run(name, func(t *testing.T) {
			g, heat := templateServer(t)
			url := expiredURL(heat)
			testkit.Contains(t, g.Run(3, "cfn", "signal", url).Stderr, "has expired", "give cfn-init the keys")

			giveKeys(g)
			testkit.Contains(t, g.Run(0, "cfn", "signal", "--debug", url).Stderr, "signed afresh")
			testkit.Equal(t, "signals", len(heat.Signals()), 1)
			testkit.Lacks(t, g.Read("cfn-signal.log"), testkit.Secret)

			g.Write("hint", testkit.ClosedURL(t))
			testkit.Contains(t, g.Run(3, "cfn", "signal", url).Stderr, "key for that host")
		})
	}
}

func TestTheCFNToolsOnASnapshot(t *testing.T) {
	g, heat := templateServer(t)
	url := expiredURL(heat)
	g.Run(0, initWithKeys()...)
	g.Run(0, "cfn", "hup")
	polls := heat.Polls()

	// A boot on which the cloud does not answer changes nothing.
	for _, id := range []string{"i-copy", "iid-datasource-none"} {
		g.Write("instance-id", id)

		testkit.Contains(t, g.Run(1, "cfn", "hup").Stderr, "i-original", "i-copy")
		testkit.Contains(t, g.Run(1, "cfn", "init").Stderr, "i-original")
		testkit.Equal(t, "metadata", g.Run(1, "cfn", "get-metadata", "-s", "demo", "-r", "server").Stdout, "")
		g.Run(3, "cfn", "signal", url)
	}
	testkit.Equal(t, "polls", heat.Polls(), polls)

	// Once Heat boots it, the new boot metadata comes before the original's cache.
	g.Write("instance-id", "i-copy")
	g.Write("heat-cfntools/cfn-init-data", pageBlock("copy"))
	g.Run(1, "cfn", "hup")
	g.Run(0, "cfn", "init")
	g.Run(0, "cfn", "init", "-r", "server")
	testkit.Equal(t, "the page", g.Read("page"), "copy")
	g.Run(0, "cfn", "hup")
}

func TestASnapshotNeitherShowsNorSignsWithTheAgentsKey(t *testing.T) {
	for name, prepare := range map[string]func(original){"as it is": func(original) {}, "rendered": original.render} {
		t.Run(name, func(t *testing.T) {
			o := newOriginal(t)
			prepare(o)
			o.Write("heat-cfntools/cfn-init-data", o.boot)
			url := expiredURL(o.heat)
			o.Run(0, "signal", url)

			o.bootOutsideHeat()
			o.Run(3, "signal", url)
			o.Run(3, "cfn", "signal", url)
			testkit.Contains(t, o.Run(1, "cfn", "get-metadata", "-s", "demo", "-r", "server").Stderr, "i-original")
			testkit.Equal(t, "signals", len(o.heat.Signals()), 1)
		})
	}
}

func TestASnapshotSignalsWithItsOwnID(t *testing.T) {
	const id = "0b5f4c1e-7d2a-4c3b-9e8f-1a2b3c4d5e6f"
	g, heat := templateServer(t)
	g.Write("heat-cfntools/nova_meta.json", `{"uuid": "the original's"}`)
	g.Write("instance-id", id)

	g.Run(0, "cfn", "signal", heat.URL+"/v1/signal/handle?Signature=x")

	testkit.Contains(t, heat.Signals()[0].Body, id)
}

func TestAMistypedCommandLineShowsNoSecret(t *testing.T) {
	const secret = "0123456789abcdef"
	g, _ := templateServer(t)

	for _, words := range [][]string{
		{"--secret-key" + secret},
		{"--secret-key " + secret},
		{"--access-key", "--secret-key", secret},
		{"-r", "--secret-key=" + secret},
		{"--credential-file", "--secret-key=" + secret},
	} {
		for _, command := range []string{"init", "get-metadata"} {
			testkit.Lacks(t, g.Run(2, append([]string{"cfn", command, "--debug"}, words...)...).Stderr, secret)
		}
	}
}

func TestCFNInitKeepsToTheUmask(t *testing.T) {
	for umask, want := range map[string]os.FileMode{"0": 0o644, "077": 0o600} {
		g, _ := templateServer(t)
		g.Prefix = []string{"/bin/sh", "-c", "umask " + umask + `; exec "$@"`, "sh"}

		g.Run(0, initWithKeys("-v")...)

		modes := map[string]os.FileMode{"page": want, "cfn-cache": 0o700, "cfn-cache/keys.json": 0o600}
		for name, mode := range modes {
			info, err := os.Stat(g.Path(name))
			testkit.Check(t, err)
			testkit.Equal(t, name+" under umask "+umask, info.Mode().Perm(), mode)
		}
	}
}
