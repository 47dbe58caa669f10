package apply

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestIsJustDeploy(t *testing.T) {
	for command, want := range map[string]bool{
		"os-collect-config deploy":                     true,
		" /usr/bin/os-collect-config deploy --debug\n": true,
		`exec env A=1 "/opt/os-collect-config" deploy`: true,
		"os-collect-config --debug deploy >>log 2>&1":  true,
		self(t) + " deploy":                            true,

		"":                                  false,
		"exec":                              false,
		"os-collect-config":                 false,
		"os-collect-config status":          false,
		"other deploy":                      false,
		"os-refresh-config":                 false,
		"os-collect-config deploy ; other":  false,
		"os-collect-config deploy && other": false,
		"os-collect-config deploy | other":  false,
		"os-collect-config deploy\nother":   false,
		"os-collect-config deploy $(other)": false,
		"os-collect-config deploy `other`":  false,
	} {
		testkit.Equal(t, fmt.Sprintf("IsJustDeploy(%q)", command), IsJustDeploy(command), want)
	}
}

func TestRunsRefresh(t *testing.T) {
	theirs := filepath.Dir(testkit.Write(t, t.TempDir()+"/os-refresh-config", "#!/bin/sh\n"))

	for _, c := range []struct {
		command, path string
		want          bool
	}{
		{command: "os-collect-config refresh", want: true},
		{command: "before && exec /usr/bin/os-collect-config refresh --timeout 9 2>&1; after", want: true},
		{command: "os-refresh-config --timeout 14400", want: true},
		{command: "os-refresh-config", path: theirs},
		{command: "/absent/os-refresh-config"},
		{command: "os-collect-config deploy"},
		{command: "other refresh"},
		{command: ""},
	} {
		env := process.Env{"PATH=/absent:" + c.path}
		testkit.Equal(t, fmt.Sprintf("RunsRefresh(%q)", c.command), RunsRefresh(c.command, "", env), c.want)
	}
}

func TestTheRunnersSettings(t *testing.T) {
	g := newGuest(t)
	runner := NewRunner(g.program(), g.applier().Config())

	testkit.Equal(t, "script folder", runner.ScriptDir, g.dir+"/heat-config-script")
	testkit.Equal(t, "hook folders", fmt.Sprint(runner.HookDirs), "["+g.dir+"/hooks]")
	testkit.Equal(t, "shortest pause", runner.MinPause, time.Second)
	testkit.Equal(t, "alone", runner.Alone, false)

	t.Chdir(g.dir)
	g.settings = "command = os-collect-config deploy\npolling_interval = 0.5\n[deploy]\nscript_dir = scripts"
	g.env = process.Env{"HEAT_CONFIG_HOOKS=/first"}
	runner = NewRunner(g.program(), g.applier().Config())

	testkit.Equal(t, "script folder", runner.ScriptDir, g.dir+"/scripts")
	testkit.Equal(t, "hook folders", fmt.Sprint(runner.HookDirs), "[/first "+g.dir+"/hooks]")
	testkit.Equal(t, "shortest pause", runner.MinPause, 500*time.Millisecond)
	testkit.Equal(t, "alone", runner.Alone, true)
}

func TestHooksGetWhatSystemdLeavesOut(t *testing.T) {
	env := newGuest(t).applier().hookEnvironment()

	account, err := user.LookupId(strconv.Itoa(os.Geteuid()))
	testkit.Check(t, err)
	testkit.Equal(t, "HOME", env.Get("HOME"), account.HomeDir)
	testkit.Equal(t, "USER", env.Get("USER"), account.Username)
	testkit.Equal(t, "LOGNAME", env.Get("LOGNAME"), account.Username)
	testkit.Contains(t, env.Get("PATH"), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")

	notifier, err := os.Readlink(env.Get("HEAT_CONFIG_NOTIFY"))
	testkit.Check(t, err)
	testkit.Equal(t, "the notifier", notifier, self(t))

	_, hasFiles := env.Lookup("OS_CONFIG_FILES")
	testkit.Equal(t, "OS_CONFIG_FILES is set", hasFiles, false)
}

func TestHooksKeepWhatIsSetWithPathsInFull(t *testing.T) {
	g := newGuest(t)
	t.Chdir(g.dir)
	kept := process.Env{"PATH=/mine", "HOME=/home", "USER=me", "LOGNAME=me", "HEAT_CONFIG_NOTIFY=/notify", "OTHER=x"}
	g.env = kept.With("OS_CONFIG_FILES", "cache/cfn.json:/ec2.json")

	env := g.applier().hookEnvironment()

	want := kept.With("OS_CONFIG_FILES", g.dir+"/cache/cfn.json:/ec2.json")
	want = want.With("PATH", "/mine:"+g.applier().cfg.Deploy.Dir+"/.state/bin")
	testkit.Equal(t, "environment", fmt.Sprint(slices.Sorted(slices.Values(env))),
		fmt.Sprint(slices.Sorted(slices.Values(want))))
}
