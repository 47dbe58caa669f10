package cfninit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022)
	os.Exit(m.Run())
}

func TestConfigSets(t *testing.T) {
	const sets = `{"default": ["a"], "both": ["b", "a"], "one": "b", "empty": [], "loop": [{"ConfigSet": "loop"}],
		"nested": [{"ConfigSet": "both"}, "b", {"ConfigSet": "default"}], "lost": ["a", "z"], "odd": [{"Set": "a"}]}`
	const block = `{"a": {}, "b": {}, "config": {}, "configSets": ` + sets + `}`

	for _, test := range []struct{ block, sets, want string }{
		{block: `{"config": {}}`, want: "[config]"},
		{block: `{"config": {}, "configSets": {}}`, want: "[config]"},
		{block: block, want: "[a]"},
		{block: block, sets: "both, default", want: "[b a a]"},
		{block: block, sets: "nested", want: "[b a b a]"},
		{block: block, sets: "one", want: "[b]"},
		{block: block, sets: "empty", want: `[] the set "empty" is empty`},
		{block: block, sets: "loop", want: `[] the set "loop" includes itself`},
		{block: block, sets: "lost", want: `[] AWS::CloudFormation::Init has no config "z"`},
		{block: block, sets: "odd", want: `[] the set "odd" may list only`},
		{block: block, sets: "both,typo", want: `[] configSets has no set "typo"; choose with -c among ["default"`},
		{block: `{"configSets": {"x": ["a"]}}`, want: `[] configSets has no set "default"`},
		{block: `{"config": {}}`, sets: "x", want: "the template has no configSets"},
		{block: `{}`, want: "the metadata has no AWS::CloudFormation::Init block"},
		{block: `{"config": {"files": ["x"]}}`, want: `files in the config "config" must be a map, and it is a list`},
		{block: `{"config": {"commands": {"a": "ls"}}}`, want: `"a" in commands must be a map, and it is a string`},
	} {
		summary, err := newRig(t).runBlock(test.block, test.sets)

		testkit.Contains(t, fmt.Sprint(summary.Configs, " ", err), test.want)
	}
}

func TestSetsThatDoubleAreRefused(t *testing.T) {
	sets := `"s60": []`
	for i := range 60 {
		sets += fmt.Sprintf(`, "s%d": [{"ConfigSet": "s%[2]d"}, {"ConfigSet": "s%[2]d"}]`, i, i+1)
	}

	_, err := newRig(t).runBlock(`{"configSets": {`+sets+`}}`, "s0")

	testkit.Contains(t, fmt.Sprint(err), "more than the limit of 10000 names")
}

// whole has all seven sections, in the reverse of their order.
const whole = `{
	"services": {"systemd": {"web": {"enabled": "true", "ensureRunning": "true"}}},
	"commands": {"b": {"command": ["note", "b"], "test": "note test"}, "a": {"command": "note a; test -f @/out/f"}},
	"files": {"@/out/f": {"content": "text"}, "@/out/g": {"source": "https://files.test/g?sig=hush"}},
	"users": {"cfn-test-user": {"uid": 61234, "groups": ["one", "two"], "homeDir": "/srv/x"}},
	"groups": {"cfn-test-group": {"gid": "61235"}},
	"sources": {"@/out": "https://files.test/a.tar"},
	"packages": {"apt": {"web": []}},
	"servcies": {}}`

func rigForWhole(t *testing.T) *rig {
	r := newRig(t)
	for _, name := range []string{"note", "useradd", "groupadd", "apt-get", "dpkg-query"} {
		r.program(name, "")
	}
	r.program("systemctl", `test "$1" != is-active`)
	r.served["/a.tar"] = tarOf(t)
	r.served["/g"] = "g"

	return r
}

func TestTheOrderOfTheSections(t *testing.T) {
	r := rigForWhole(t)

	r.apply(whole)

	_, calls, _ := strings.Cut(changes(r.calls()), "install -- web\n")
	testkit.Equal(t, "calls", calls, lines(
		"groupadd --gid=61235 -- cfn-test-group",
		"useradd --shell=/sbin/nologin --uid=61234 --home-dir=/srv/x --groups=one,two -- cfn-test-user",
		"note a", "note test", "note b",
		"systemctl enable -- web.service", "systemctl is-active -- web.service", "systemctl start -- web.service"))
	testkit.Contains(t, r.log.String(), `servcies\" is not a section`)
	testkit.Lacks(t, r.log.String(), "hush")
}

func TestAUserJoinsTheGroupOfTheirName(t *testing.T) {
	r := rigForWhole(t)
	r.program("getent", `test "$1" = group && echo cfn-test-app:x:900:`)

	r.apply(`{"users": {"cfn-test-app": {}}}`)

	testkit.Contains(t, r.calls(), "useradd --shell=/sbin/nologin --gid=cfn-test-app -- cfn-test-app")
}

func TestADryRunOnlyAsks(t *testing.T) {
	r := rigForWhole(t)
	var steps []string
	r.DryRun = func(step string) { steps = append(steps, strings.ReplaceAll(step, r.dir, "")) }

	r.apply(whole)

	testkit.Equal(t, "steps", lines(steps...), lines(
		`apply the config "config"`,
		"install with apt: web",
		`add the group "cfn-test-group"`,
		`add the user "cfn-test-user"`,
		`unpack https://files.test/a.tar in "/out"`,
		`write the file "/out/f"`,
		`download https://files.test/g?*** for the file "/out/g"`,
		`run the command "a"`,
		`run the command "b" if its test passes`,
		`enable the service "web"`,
		`start the service "web"`))
	testkit.Lacks(t, r.calls(), "apt-get", "add", "note", "enable", "start")
	_, err := os.Stat(r.path("out"))
	testkit.Equal(t, "nothing is written", os.IsNotExist(err), true)
}

func TestFailedStepsFailTheRunAtItsEnd(t *testing.T) {
	for section, want := range map[string]string{
		`"packages": {"apt": {"x": []}}`:                             "install x: apt-get failed with status 9: no",
		`"packages": {"apk": {"x": []}}`:                             `the packages under "apk" are skipped`,
		`"packages": {"apt": {"--purge": []}}`:                       `"--purge" is not a name`,
		`"packages": {"apt": {"sudo-": []}}`:                         "would ask apt to remove it",
		`"packages": {"rpm": {"x": "https://files.test/x.rpm"}}`:     "this machine has no rpm",
		`"sources": {"@/s": "https://down.test/a.tgz"}`:              "connection refused",
		`"sources": {"@/s": "https://files.test/a.rar"}`:             "does not end in .tar",
		`"groups": {"cfn-test-group": {}}`:                           "groupadd failed with status 9",
		`"groups": {"root": {"gid": 7}}`:                             "exists with the gid 0",
		`"groups": {"-r": {}}`:                                       "is not a name",
		`"users": {"cfn-test-user": {}}`:                             "useradd failed with status 9",
		`"users": {"root": {"uid": "7"}}`:                            "exists with the uid 0",
		`"users": {"-o": {}}`:                                        "is not a name",
		`"files": {"@/f": {"mode": "000644"}}`:                       "neither content nor source",
		`"files": {"@/f": {"source": "https://files.test/none"}}`:    "answered 404",
		`"files": {"@/f": {"content": "", "owner": "cfn-none"}}`:     `there is no user "cfn-none"`,
		`"commands": {"a": {"test": "true"}}`:                        "it has no `command`",
		`"commands": {"a": {"command": "true", "cwd": "@/none"}}`:    "for want of its cwd",
		`"services": {"systemd": {"x": {"enabled": true}}}`:          `cannot enable the service "x"`,
		`"services": {"systemd": {"--now": {"enabled": true}}}`:      "is not a name",
		`"services": {"sysvinit": {"a/../b": {"enabled": true}}}`:    "is a path",
		`"packages": {"zypper": {"x": []}}`:                          `"rpm" is not installed`,
		`"users": {"root": {"homeDir": "/x"}}`:                       `"usermod" is not installed`,
		`"files": {"@/f": {"source": "https://down.test/f"}}`:        "connection refused",
		`"files": {"@/f": {"content": null}}`:                        "neither content nor source",
		`"files": {"@/f": {"content": "x", "encoding": "gzip"}}`:     "must be plain or base64",
		`"files": {"@/f": {"content": "x", "context": "a=b"}}`:       "context must be a map",
		`"files": {"@/f": {"content": {"Fn::Sub": "x"}}}`:            "Heat has not evaluated",
		`"files": {"@/f": {"source": "file://x", "mode": "120644"}}`: "makes it a link",
		`"commands": {"a": {"command": "true", "env": ["A=b"]}}`:     "env must be a map",
		`"commands": {"a": {"command": "true", "test": {"a": 1}}}`:   "test must be text or a list",
		`"commands": {"a": {"command": ":", "ignoreErrors": 2}}`:     "must be true or false",
		`"services": {"systemd": {"x": {"ensureRunning": "ture"}}}`:  `must be true or false, and is "ture"`,
		`"services": {"systemd": {"x": "true"}}`:                     "it must be a map",
		`"services": {"systemd": {"cfn-hup": {"enabled": true}}}`:    "from cron or a timer",
		`"services": {"upstart": {"x": {}}}`:                         `under "upstart" are skipped`,
	} {
		r := newRig(t)
		for _, name := range []string{"useradd", "groupadd", "apt-get", "dpkg-query", "systemctl"} {
			r.program(name, "echo no >&2; exit 9")
		}

		testkit.Contains(t, r.failedSteps("{"+section+"}"), want)
		testkit.Contains(t, r.log.String(), "ERROR")

		r.Strict = true
		testkit.Contains(t, r.failure("{"+section+"}"), want)
	}
}

func TestFailuresThatEndTheRun(t *testing.T) {
	for section, want := range map[string]string{
		`"files": {"@/f": {"content": "{{#a}}", "context": {}}}`:         "its template: line 1",
		`"files": {"@/plain/f": {"content": "x"}}`:                       "not a directory",
		`"files": {"@/bin/": {"content": "x"}}`:                          "its name ends in a slash",
		`"files": {"@/f": {"content": "x", "mode": 420}}`:                "octal digits in quotes",
		`"files": {"@/f": {"content": "x", "mode": "rw"}}`:               "octal digits in quotes",
		`"files": {"@/f": {"content": "x?", "encoding": "base64"}}`:      "is not base64",
		`"commands": {"a": {"command": "echo 1; echo 2 >&2; exit 4"}}`:   `"a" failed with status 4: 1 | 2`,
		`"commands": {"a": {"command": "kill -9 $$"}}`:                   "failed with status 137",
		`"commands": {"a": {"command": ["none"]}}`:                       `"none" is not installed`,
		`"commands": {"a": {"command": "exit 1", "ignoreErrors": "no"}}`: "failed with status 1",
	} {
		r := newRig(t)
		testkit.Write(t, r.path("plain"), "")
		r.program("systemctl", "")

		testkit.Contains(t, r.failure(`{"services": {"systemd": {"x": {"enabled": true}}}, `+section+"}"), want)
		testkit.Equal(t, "calls after it", r.calls(), "")
	}
}

func TestCommands(t *testing.T) {
	r := newRig(t)
	r.program("note", "")
	r.Env = r.Env.With("OURS", "ours")

	r.apply(`{"commands": {
		"9":  {"command": ["note", "$OURS; *", 7]},
		"10": {"command": "note $OURS"},
		"B":  {"command": "@/bin/note [$OURS] $OWN $PWD", "env": {"OWN": 5}, "cwd": "~/bin", "test": "test $OWN = 5"},
		"a":  {"command": "note skipped", "test": "exit 1"},
		"b":  {"command": "note fails; exit 3", "ignoreErrors": "True"},
		"c":  {"command": "read line || note no input"}}}`)

	testkit.Equal(t, "calls", r.calls(),
		lines("note ours", "note $OURS; * 7", "note [] 5 "+r.path("bin"), "note fails", "note no input"))
}

func TestNoSecretIsRepeated(t *testing.T) {
	r := newRig(t)
	r.Secrets = []string{"the-secret-key"}

	failure := r.failure(`{
		"files": {"@/conf": {"content": "user = app\n  password = in-a-file\n"}},
		"commands": {"a": {"env": {"PASSWORD": "in-a-variable"}, "command": ": in-the-text; /bin/cat @/conf; ` +
		`echo $PASSWORD the-secret-key https://me:in-a-url@h.test/x?sig=in-a-query; echo the cause; exit 1"}}}`)

	testkit.Contains(t, failure, "the cause", "h.test/x")
	testkit.Lacks(t, failure+r.log.String(),
		"in-a-file", "in-a-variable", "in-the-text", "the-secret-key", "in-a-url", "in-a-query")
}

func TestOnlyTheEndOfTheOutputIsKept(t *testing.T) {
	failure := newRig(t).failure(`{"commands": {"a": {"command":
		"/usr/bin/yes noise | /usr/bin/head -c 3000000; echo the cause; exit 1"}}}`)

	testkit.Equal(t, "it ends with the cause", strings.HasSuffix(failure, "noise | the cause"), true)
	testkit.Equal(t, "it is short", len(failure) < 2*maxExcerpt, true)
}

func TestADaemonIsNeitherAwaitedNorKilled(t *testing.T) {
	r := newRig(t)

	r.apply(`{"commands": {"a": {"cwd": "@/", "command":
		"(until [ -e go ] || [ ! -e $PWD ]; do /bin/sleep 0.05; done; echo late; echo alive > done) &"}}}`)

	testkit.Write(t, r.path("go"), "")
	testkit.Eventually(t, "the daemon to go on", func() bool { return r.read("done") == "alive\n" })
}

func TestBeingStoppedIsNeverIgnored(t *testing.T) {
	r := newRig(t)
	stopped := errors.New("stopped")
	ctx, stop := context.WithCancelCause(t.Context())
	block := testkit.JSON(t, fmt.Sprintf(`{"config": {"commands": {"a":
		{"command": "echo > %s; exec /bin/sleep 600", "ignoreErrors": true}}}}`, r.path("began")))

	ended := make(chan error)
	go func() {
		_, err := r.Run(ctx, block, "")
		ended <- err
	}()
	testkit.Eventually(t, "the command", func() bool { return r.read("began") != "" })
	stop(stopped)

	testkit.Equal(t, "the cause", errors.Is(<-ended, stopped), true)
}

func TestAccountsFromADirectoryAreKnown(t *testing.T) {
	r := newRig(t)
	r.program("getent",
		`case $1 in passwd) echo "cfn-far:x:7001:7002::/home/far:/bin/sh";; *) echo cfn-far:x:7002:;; esac`)

	r.apply(`{"groups": {"cfn-far": {"gid": 7002}}, "users": {"cfn-far": {"uid": 7001}}}`)

	_, found := r.findUser(t.Context(), "7001")
	testkit.Equal(t, "a number names a user", found, false)
}
