package main

import (
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func modeOf(t *testing.T, path string) fs.FileMode {
	t.Helper()
	info, err := os.Stat(path)
	testkit.Check(t, err)

	return info.Mode()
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

func TestTheAgentClosesTheFilesThatHoldItsKey(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	g := guest.Of(t, program(t), heat, "true")
	g.Write("os-collect-config.conf.d/cloud.conf", "[DEFAULT]\ninstance_id_file = @/cloud/instance-id\n")
	g.Write("cloud/cfn-init-data", heat.BootMetadata(heat.URL))
	g.Write("cloud/cfn-userdata", "cfn-init --secret-key s")
	g.Write("templates"+g.Write("os-collect-config.conf.d/to-be-rendered.conf", ""), "")

	want := map[string]fs.FileMode{
		"os-collect-config.conf":                       0o600,
		"os-collect-config.conf.d/to-be-rendered.conf": 0o600,
		"os-collect-config.conf.d/cloud.conf":          0o644,
		"cloud/cfn-init-data":                          0o600,
		"cloud/cfn-userdata":                           0o600,
	}
	for name := range want {
		testkit.Check(t, os.Chmod(g.Path(name), 0o644))
	}

	g.Run(0, "collect", "--dry-run")
	testkit.Equal(t, "the mode after a dry run", modeOf(t, g.Path("os-collect-config.conf")), 0o644)

	g.Run(0, "collect", "--once")
	for name, mode := range want {
		testkit.Equal(t, name, modeOf(t, g.Path(name)), mode)
	}
}

func TestRenderKeepsTheAgentsConfigPrivate(t *testing.T) {
	g := guest.New(t, program(t), "")
	g.Write("data.json", `{"key": "secret"}`)
	g.Write("templates/etc/os-collect-config.conf", "# {{key}}")
	g.Write("templates/etc/os-collect-config.conf.d/new.conf", "# {{key}}")
	g.Write("templates/var/run/heat-config/heat-config", "{{key}}")
	testkit.Check(t, os.Chmod(g.Write("out/etc/os-collect-config.conf", ""), 0o644))

	g.Run(0, "render", "--output=out", "--fallback-metadata", "--metadata", "data.json")

	testkit.Equal(t, "an old file", modeOf(t, g.Path("out/etc/os-collect-config.conf")), 0o600)
	testkit.Equal(t, "a new file", modeOf(t, g.Path("out/etc/os-collect-config.conf.d/new.conf")), 0o600)
	testkit.Equal(t, "the deployments", modeOf(t, g.Path("out/var/run/heat-config/heat-config")), 0o600)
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
