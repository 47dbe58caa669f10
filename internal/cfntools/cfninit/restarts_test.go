package cfninit

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// site is a service that lists one of each kind of item.
const site = `"services": {"systemd": {"site":
	{"files": ["@/conf"], "sources": ["@/out/"], "packages": {"apt": ["web"]}, "commands": ["once"]}}}`

const (
	writeConf   = `"files": {"@/conf": {"content": "x"}}`
	failingLast = `"commands": {"z": {"command": "exit 1"}}`
)

// newSiteRig returns a rig whose services run unless the file "down" exists.
func newSiteRig(t *testing.T) *rig {
	r := newRig(t)
	r.Systemd = true
	r.program("systemctl", `cd; case $1 in is-active) test ! -e down;; *start) test ! -e broken || { : > down; exit 1; }
		/bin/rm -f down;; esac`)
	r.program("apt-get", `test ! -e "$HOME/broken" && : > "$HOME/installed"`)
	r.program("dpkg-query", `test -e "$HOME/installed" && echo installed web all 1`)
	r.served["/a.tar"] = tarOf(t, plain("f", ""))

	return r
}

// serviceChanges returns the verbs with which systemctl has been asked to change something.
func (r *rig) serviceChanges() string {
	var verbs []string
	for _, match := range regexp.MustCompile(`(?m)^systemctl (\S+)`).FindAllStringSubmatch(r.calls(), -1) {
		if !strings.HasPrefix(match[1], "is-") {
			verbs = append(verbs, match[1])
		}
	}

	return strings.Join(verbs, " ")
}

func TestARestartStaysOwedAfterAFailedCommand(t *testing.T) {
	for _, sections := range []string{
		writeConf + "," + failingLast,
		`"sources": {"@/out": "https://files.test/a.tar"},` + failingLast,
		`"packages": {"apt": ["web"]},` + failingLast,
		`"commands": {"once": {"command": "exit 1"}}`,
	} {
		r := newSiteRig(t)

		r.failure("{" + sections + "," + site + "}")
		testkit.Equal(t, "at first", r.serviceChanges(), "")

		r.apply("{" + site + "}")
		r.apply("{" + site + "}")
		testkit.Equal(t, "after "+sections, r.serviceChanges(), "restart")
	}
}

func TestAFailedRestartIsMadeGood(t *testing.T) {
	const config = "{" + writeConf + "," + site + "}"
	r := newSiteRig(t)
	testkit.Write(t, r.path("broken"), "")

	testkit.Contains(t, r.failedSteps(config), `cannot restart the service "site"`)
	testkit.Equal(t, "at first", r.serviceChanges(), "restart")

	testkit.Tool(t, "rm", r.path("broken"))
	r.apply(config)
	r.apply(config)
	testkit.Equal(t, "once it is mended", r.serviceChanges(), "start")
}

func TestAPackageThatFailsRestartsNothing(t *testing.T) {
	r := newSiteRig(t)
	testkit.Write(t, r.path("broken"), "")

	r.failedSteps(`{"packages": {"apt": ["web"]},` + site + "}")

	testkit.Equal(t, "changes", r.serviceChanges(), "")
}

func TestARestartCrossesConfigsAndSets(t *testing.T) {
	const block = `{"configSets": {"file": ["file"], "site": ["site"]},
		"file": {` + writeConf + `}, "site": {` + site + `}}`

	for _, runs := range [][]string{{"file,site"}, {"site,file"}, {"file", "site"}} {
		r := newSiteRig(t)
		for _, sets := range append(runs, "file,site") {
			_, err := r.runBlock(block, sets)
			testkit.Check(t, err)
		}

		testkit.Equal(t, fmt.Sprint(runs), r.serviceChanges(), "restart")
	}
}

func TestAnotherConfigsCommandOfTheSameNameRestartsNothing(t *testing.T) {
	r := newSiteRig(t)

	_, err := r.runBlock(`{"configSets": {"default": ["a", "b"]}, "a": {"commands": {"once": {"command": ":"}}},
		"b": {"commands": {"once": {"command": ":", "test": "exit 1"}}, `+site+`}}`, "")

	testkit.Check(t, err)
	testkit.Equal(t, "changes", r.serviceChanges(), "")
}

func TestSystemdReadsAChangedUnitFirst(t *testing.T) {
	const config = `{"files": {"@/systemd/system/site.service": {"content": "x"}},
		"services": {"systemd": {"site": {"files": ["@/systemd/system/site.service"]}}}}`
	r := newSiteRig(t)

	r.apply(config)
	r.apply(config)

	testkit.Equal(t, "changes", r.serviceChanges(), "daemon-reload restart")
}

func TestAServiceThatKeepsCrashingIsStopped(t *testing.T) {
	r := newRig(t)
	r.program("systemctl", `[ $1 != is-active ] || { echo activating; exit 3; }`)

	r.apply(`{"services": {"systemd": {"site": {"ensureRunning": false}}}}`)

	testkit.Equal(t, "changes", r.serviceChanges(), "stop")
}

func TestARestartThatCannotBeRecordedIsStillMade(t *testing.T) {
	r := newSiteRig(t)
	r.RestartsDir = testkit.Write(t, r.path("plain"), "") + "/restarts"

	r.apply("{" + writeConf + "," + site + "}")

	testkit.Equal(t, "changes", r.serviceChanges(), "restart")
}

func TestADryRunLeavesARestartOwed(t *testing.T) {
	r := newSiteRig(t)
	r.failure("{" + writeConf + "," + failingLast + "," + site + "}")
	var steps []string

	r.DryRun = func(step string) { steps = append(steps, step) }
	r.apply("{" + site + "}")
	r.DryRun = nil
	r.apply("{" + site + "}")

	testkit.Contains(t, lines(steps...), `restart the service "site"`)
	testkit.Equal(t, "changes", r.serviceChanges(), "restart")
}

func TestARestartStaysOwedWhileSystemdCannotBeAsked(t *testing.T) {
	const config = "{" + writeConf + "," + site + "}"
	r := newSiteRig(t)
	r.program("systemctl", "echo Failed to connect to bus >&2; exit 1")
	testkit.Contains(t, r.failedSteps(config), "Failed to connect to bus")

	r.program("systemctl", "")
	r.apply(config)

	testkit.Equal(t, "changes", r.serviceChanges(), "restart")
}
