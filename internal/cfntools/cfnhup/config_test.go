package cfnhup

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const (
	mainSection = "[main]\nstack=arn:openstack:heat::1:stacks/s/2\ncredential-file=/keys\nregion=nova\ninterval=1\n"
	hookStart   = "[h]\ntriggers=post.update\npath=Resources.R.Metadata\n"
)

func readFiles(t *testing.T, files map[string]string) (Config, error) {
	dir := t.TempDir()
	for name, text := range files {
		testkit.Write(t, dir+"/"+name, text)
	}

	return ReadConfig(dir, dir+"/hooks.d")
}

func TestActionsAreReadAsPythonReadsThem(t *testing.T) {
	for written, want := range map[string]string{
		"action=`which a` b # c ; d":           "`which a` b # c ; d",
		`action = "a" "b"`:                     `"a" "b"`,
		`action: """a\`:                        `"""a\`,
		"ACTION=a\n  b\n\n  # note\n    c\n\n": "a\nb\n\nc",
		"action=\n  a=b\n  [ -e c ]":           "\na=b\n[ -e c ]",
		"action=date +%%s %(path)s +%d %(no)s": "date +%s Resources.R.Metadata +%d %(no)s",
		"action=%(a)s\n[DEFAULT]\na=inherited": "inherited",
		"action=first\naction=last":            "last",
		"action=%(action)s":                    "%(action)s",
	} {
		cfg, err := readFiles(t, map[string]string{"cfn-hup.conf": mainSection, "hooks.conf": hookStart + written})

		testkit.Check(t, err)
		testkit.Equal(t, written, cfg.Hooks[0].Action, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = mainSection + hookStart + "action=go\n"

	for _, text := range []string{
		clean,
		"\ufeff" + strings.ReplaceAll(clean, "\n", " \r\n"),
		"    " + strings.ReplaceAll(clean, "\n", "\n    "),
		strings.NewReplacer("=/keys", ` = "/keys"  # note`, "[main]", "; note\n[ Main ] # note").Replace(clean),
	} {
		cfg, err := readFiles(t, map[string]string{"cfn-hup.conf": text})

		testkit.Check(t, err)
		testkit.Equal(t, "main", cfg.Stack+" "+cfg.CredentialFile, "arn:openstack:heat::1:stacks/s/2 /keys")
		testkit.Equal(t, "hook", cfg.Hooks[0],
			Hook{Name: "h", Triggers: "post.update", Path: "Resources.R.Metadata", RunAs: "root", Action: "go"})
	}
}

func TestLaterFilesAdd(t *testing.T) {
	cfg, err := readFiles(t, map[string]string{
		"cfn-hup.conf":    mainSection,
		"hooks.conf":      hookStart + "action=early\n",
		"hooks.d/a":       strings.Replace(hookStart, "[h]", "[h.2]", 1) + "action=other\n",
		"hooks.d/b.conf":  "[h]\naction=late\n",
		"hooks.d/b.conf~": "[h]\naction=backup\n",
		"hooks.d/.b.swp":  "\x00",
		"hooks.d/old/c":   "junk",
	})

	testkit.Check(t, err)
	testkit.Equal(t, "hooks", len(cfg.Hooks), 2)
	testkit.Equal(t, "actions", cfg.Hooks[0].Action+" "+cfg.Hooks[1].Action, "late other")
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		mainSection:               "there is no hook in",
		hookStart + "action=hush": "needs a section [main] with stack and credential-file",
		mainSection + hookStart:   `the hook "h" needs triggers, path and action`,
		mainSection + hookStart + "action=hush\npath=R":    `the path of the hook "h" names no resource`,
		mainSection + hookStart + "action=a\nmysql -phush": "cfn-hup.conf:10: expected `key=value`",
		"action=hush": "cfn-hup.conf:1: a key comes before any [section]",
	} {
		_, err := readFiles(t, map[string]string{"cfn-hup.conf": text})

		testkit.Contains(t, fmt.Sprint(err), want)
		testkit.Lacks(t, fmt.Sprint(err), "hush")
	}
}

func TestTheValueAtAPath(t *testing.T) {
	const whole = `{"a":{"/etc/my.cnf":{"b":1},"/etc/my":2}}`

	for path, want := range map[string]string{
		"Resources.R":                          whole,
		"Resources.R.Metadata":                 whole,
		"Resources.R.PhysicalResourceId":       whole,
		"Resources.R.Metadata.a./etc/my.cnf.b": "1",
		"Resources.R.Metadata.a./etc/my":       "2",
		"Resources.R.Metadata.a.none":          "null",
	} {
		testkit.Equal(t, path, Hook{Path: path}.valueIn(testkit.JSON(t, whole)).Compact(), want)
	}
}
