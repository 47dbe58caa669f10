package cfninit

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAFailureOverWorkThatWasDoneFailsNothing(t *testing.T) {
	const grumble = `: > "$HOME/all"; echo grumble; exit 106`
	onceDone := func(line string) string { return `test -e "$HOME/all" && echo ` + line }
	service := func(spec string) string { return `"services": {"systemd": {"x": ` + spec + `}}` }
	systemctl := func(before, after int) map[string]string {
		return map[string]string{"systemctl": fmt.Sprintf(
			`case $1 in is-*) test -e "$HOME/all" && exit %d; exit %d;; esac; %s`, after, before, grumble)}
	}

	for section, programs := range map[string]map[string]string{
		`"packages": {"apt": ["x"]}`:          {"apt-get": grumble, "dpkg-query": onceDone("installed x all 1")},
		`"packages": {"apt": ["awk"]}`:        {"apt-get": grumble, "dpkg-query": "echo installed mawk all 1 x, awk"},
		`"packages": {"zypper": ["x", "y"]}`:  {"zypper": grumble, "rpm": rpmWith("none")},
		`"packages": {"rubygems": ["x"]}`:     {"gem": `[ $1 = list ] || { ` + grumble + `; }; ` + onceDone("'x (1)'")},
		`"groups": {"cfn-x": {}}`:             {"groupadd": grumble, "getent": onceDone("cfn-x:x:9:")},
		`"users": {"cfn-x": {}}`:              {"useradd": grumble, "getent": onceDone("cfn-x:x:9:9::/:")},
		service(`{"ensureRunning": "true"}`):  systemctl(3, 0),
		service(`{"ensureRunning": "false"}`): systemctl(0, 3),
		service(`{"enabled": "true"}`):        systemctl(1, 0),
		service(`{"enabled": "false"}`):       systemctl(1, 1),
	} {
		r := newRig(t)
		r.Strict = true
		for name, script := range programs {
			r.program(name, script)
		}

		r.apply("{" + section + "}")

		testkit.Contains(t, r.log.String(), "the result is as asked, although", "grumble")
	}
}

func TestAVirtualPackageAndAOneShotUnitFailNothing(t *testing.T) {
	r := newRig(t)
	r.program("apt-get", "")
	r.program("dpkg-query", "echo installed mawk all 1 awk")
	r.program("systemctl", onlyUpRuns)

	r.apply(`{"packages": {"apt": ["awk"]}, "services": {"systemd": {
		"once": {"ensureRunning": true}, "up": {"packages": {"apt": ["awk"]}}}}}`)

	testkit.Lacks(t, r.calls(), "restart")
}

func TestAPackageThatAnotherRemovesHasFailed(t *testing.T) {
	r := newRig(t)
	r.program("apt-get", `case "$*" in *"exim postfix") exit 100;; *install*) for name; do :; done
		echo installed $name all 1 > "$HOME/installed";; esac`)
	r.program("dpkg-query", `/bin/cat "$HOME/installed"`)

	testkit.Contains(t, r.failedSteps(`{"packages": {"apt": ["exim", "postfix"]}}`), "apt has removed exim")
}

func TestAnRPMThatCannotBeHadKeepsOutNoOther(t *testing.T) {
	r := newRig(t)
	r.served["/good.rpm"] = "good-1"
	r.program("rpm", `test $1 != -q`)

	failures := r.failedSteps(`{"packages": {"rpm":
		{"a": [], "b": "https://files.test/none.rpm", "c": "https://files.test/good.rpm"}}}`)

	testkit.Contains(t, failures, `"a": under rpm, it needs a URL`, "answered 404")
	testkit.Contains(t, r.log.String(), "install with rpm: c")
}

func TestInstalledPackagesTakeOneQuery(t *testing.T) {
	r := newRig(t)
	r.program("dpkg-query", "echo installed a amd64 1; echo installed b all 2")
	r.program("rpm", rpmWith("*"))
	r.program("gem", "echo 'a (1)'; echo 'b (3, 2 x86_64-linux)'")
	r.program("pip", "echo A==1; echo b==2")

	r.apply(`{"packages": {"apt": {"a:amd64": [], "b": "2"}, "dnf": {"a": [], "b": "2"},
		"rubygems": {"a": [], "b": "2"}, "python": {"a": [], "b": "2"}}}`)

	calls := r.calls()
	testkit.Equal(t, "changes", changes(calls), "")
	testkit.Equal(t, "queries", len(strings.Split(calls, "\n")), 4)
}

func TestEveryManagersLockIsWaitedFor(t *testing.T) {
	for _, test := range []struct{ kind, program, says string }{
		{kind: "apt", program: "apt-get", says: "E: Could not get lock /var/cache/apt/archives/lock."},
		{kind: "apt", program: "apt-get", says: "debconf: config.dat is locked by another process"},
		{kind: "yum", program: "yum", says: "Another app is currently holding the yum lock; exiting"},
		{kind: "dnf", program: "dnf", says: "metadata already locked by 7"},
		{kind: "dnf", program: "dnf", says: "Failed to obtain rpm transaction lock."},
		{kind: "zypper", program: "zypper", says: "System management is locked by the application with pid 7"},
	} {
		t.Run(test.says, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.LockTimeout = time.Minute
			r.program("dpkg-query", "")
			r.program("rpm", rpmWith("none"))
			r.program(test.program, `cd; [ -e asked -a $LANGUAGE = C ] && : > all && exit
				: > asked; echo "`+test.says+`"; exit 7`)

			r.apply(`{"packages": {"` + test.kind + `": ["x"]}}`)

			testkit.Contains(t, r.log.String(), "wait up to 1m0s for a lock")
		})
	}
}

func TestTheWaitForLocksIsBounded(t *testing.T) {
	r := newRig(t)
	r.LockTimeout = time.Nanosecond
	r.program("dpkg-query", "")
	r.program("apt-get", "echo E: Could not get lock; exit 100")

	failures := r.failedSteps(`{"packages": {"apt": ["a", "b"]}}`)

	testkit.Contains(t, failures, "cannot install a, b: another program holds", "lock_timeout")
	testkit.Equal(t, "tries", strings.Count(r.calls(), "apt-get"), 2)
	testkit.Equal(t, "a lock that is refused is waited for",
		reportsLock("error: can't create transaction lock on /x (Permission denied)"), false)
}
