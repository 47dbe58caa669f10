package config

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// helperOf returns the Loader of a deploy that the agent handed handover, beside a broken config file.
func helperOf(t *testing.T, handover string) *Loader {
	loader := newLoader(t, inEtc("not even a config"), map[string]string{HandoverVariable: handover})
	loader.Helper = true

	return loader
}

func TestSecretsAreMaskedAndNotHandedOver(t *testing.T) {
	c, err := read(t, `
[heat]
password = hunter2
auth_url = https://h.test/$password
[DEFAULT]
command = x $heat.password $request.metadata_url
backup_cachedir = $command
config_drive = none
[request]
metadata_url = https://h.test/?sig=hunter2
[tls]
ca_dirs = /a$$b
ca_dirs = /c
`)
	testkit.Check(t, err)
	for _, s := range c.Settings() {
		testkit.Lacks(t, c.Shown(s, false).Compact(), "hunter2")
	}
	testkit.Equal(t, "URL", c.Shown(c.Setting("request.metadata_url"), false).Text(), "https://h.test/?***")
	testkit.Lacks(t, c.Handover(), "hunter2")

	child, err := load(helperOf(t, c.Handover()))
	testkit.Check(t, err)
	shows(t, child, `tls.ca_dirs=["/a$b", "/c"]`, "DEFAULT.config_drive=")
}

// An agent that was started before an upgrade hands this form to the new helpers.
func TestTheFormOfTheHandover(t *testing.T) {
	loader := newLoader(t, inEtc("[DEFAULT]\ncachedir = cache\ndebug = yes\nconfig_source = x\nsplay = 3"), nil)
	c, err := load(loader)
	testkit.Check(t, err)
	t.Chdir("/")

	testkit.Equal(t, "handover", c.Handover(), `{"DEFAULT.cachedir":["/cache"],"DEFAULT.debug":["true"]}`)
}

func TestOnlyAHelperTakesTheHandover(t *testing.T) {
	loader := helperOf(t, "{")
	_, err := load(loader)
	testkit.Problem(t, err, problem.SettingsInvalid, HandoverVariable, "unset it")

	loader.Helper = false
	_, err = load(loader)
	testkit.Problem(t, err, problem.SettingsInvalid, "conf:1")
}

func TestAHelperMindsOnlyTheSettingsThatItUses(t *testing.T) {
	loader := newLoader(t, inEtc("[DEFAULT]\nsplay = x\ndebug = x"), nil)
	loader.Helper = true

	_, err := load(loader)

	testkit.Problem(t, err, problem.SettingsInvalid, "debug")
	testkit.Lacks(t, err.Error(), "splay")
}
