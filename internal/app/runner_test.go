package app

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestTheRunnersSettings(t *testing.T) {
	g := newGuest(t)
	runner := g.applier().runner(t.Context(), results.List{})

	testkit.Equal(t, "script folder", runner.ScriptDir, g.dir+"/heat-config-script")
	testkit.Equal(t, "hook folders", fmt.Sprint(runner.HookDirs), "["+g.dir+"/hooks]")
	testkit.Equal(t, "shortest pause", runner.MinPause, time.Second)

	t.Chdir(g.dir)
	g.settings = "command = os-collect-config deploy\npolling_interval = 0.5\n[deploy]\nscript_dir = scripts"
	g.env = process.Env{"HEAT_CONFIG_HOOKS=/first"}
	runner = g.applier().runner(t.Context(), results.List{})

	testkit.Equal(t, "script folder", runner.ScriptDir, g.dir+"/scripts")
	testkit.Equal(t, "hook folders", fmt.Sprint(runner.HookDirs), "[/first "+g.dir+"/hooks]")
	testkit.Equal(t, "shortest pause", runner.MinPause, 500*time.Millisecond)
}

func TestHooksGetWhatSystemdLeavesOut(t *testing.T) {
	env := newGuest(t).applier().hookEnvironment(t.Context())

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
	kept := process.Env{"PATH=/mine", "HOME=/home", "USER=me", "LOGNAME=me", "HEAT_CONFIG_NOTIFY=/notify", "OTHER=x",
		"OS_CONFIG_CA_BUNDLE=/ca"}
	g.env = kept.With("OS_CONFIG_FILES", "cache/cfn.json:/ec2.json")

	env := g.applier().hookEnvironment(t.Context())

	want := kept.With("OS_CONFIG_FILES", g.dir+"/cache/cfn.json:/ec2.json")
	want = want.With("PATH", "/mine:"+g.applier().cfg.Deploy.Dir+"/.state/bin")
	testkit.Equal(t, "environment", fmt.Sprint(slices.Sorted(slices.Values(env))),
		fmt.Sprint(slices.Sorted(slices.Values(want))))
}
