//go:build compat

package compat

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// serveArchives serves one tree in each format, as the usual tools pack it.
func serveArchives(t *testing.T) string {
	dir := t.TempDir()
	testkit.Tool(t, "sh", "-ec", `cd "$0"; umask 022; mkdir -p app/private
		echo run > app/run; echo key > app/private/key
		chmod 4755 app/run; chmod 750 app/private; chmod 600 app/private/key; chown daemon:adm app/private/key
		ln -s run app/link; ln app/run app/same; tar -cf a.tar app; tar -czf a.tgz app; tar -cjf a.tar.bz2 app
		cp a.tgz a.tar.gz; echo plain > plain; gzip -k plain; bzip2 -k plain
		rm app/link; /usr/bin/python3 -m zipfile -c a.zip app`, dir)

	return testkit.Serve(t, http.FileServer(http.Dir(dir)), nil)
}

// whatChanged lists all that the cases touch: names, kinds, modes, owners, links and contents.
const whatChanged = `cd /srv; find . -mindepth 1 -printf '%p %y %m %u:%g %n %l\n' | sort
	find . -type f | sort | xargs -r -d '\n' tail -v -n 99; grep -h cfn /etc/passwd /etc/group || true
	cd /var/cache/heat-cfntools; stat -c '%n %a' . last_*; cat last_*`

// notingSystemctl notes what it is asked to change. For it, the services called "up..." are running.
const notingSystemctl = `#!/bin/sh
verb=$1; shift; [ "$1" != -- ] || shift
case $verb-$1 in status-up*|is-active-up*) ;; status-*|is-*) exit 3;;
*) echo $verb $1 >> /srv/order; [ $1 != broken.service ];; esac
`

type initCase struct {
	before string
	flags  string
	block  string
	code   int
	// failsAStep says that we exit 1, where the Python program exits 0 after the same steps.
	failsAStep bool
}

func note(word string) string { return `{"command": "echo ` + word + ` >> /srv/order"}` }

func initCases() map[string]initCase {
	config := func(sections string) string { return `{"config": {` + sections + `}}` }
	last := `"commands": {"z": ` + note("went on") + `}`
	sets := `{"configSets": {"default": ["b"], "both": ["b", "a"], "none": []},
		"a": {"commands": {"x": ` + note("a") + `}}, "b": {"commands": {"x": ` + note("b") + `}}}`

	return map[string]initCase{
		"files": {
			failsAStep: true,
			before:     `cd /srv; echo old | tee kept real moded; chmod 640 kept; chown daemon kept; ln -s real link`,
			block: config(`"files": {
				"/srv/a/b/plain": {"content": "héllo\n"}, "/srv/empty": {"content": "", "mode": "00400"},
				"/srv/owned": {"content": "x", "mode": "100640", "owner": "daemon", "group": "adm"},
				"/srv/setuid": {"content": "x", "mode": "004750", "owner": "daemon"},
				"/srv/unknown": {"content": "x", "owner": "cfn-none", "group": "adm"},
				"/srv/far": {"source": "@/plain", "mode": "000600"}, "/srv/both": {"source": "@/plain", "content": "x"},
				"/srv/kept": {"content": "new"}, "/srv/link": {"content": "new"}, "/srv/neither": {"mode": "000644"},
				"/srv/moded": {"content": "old\n", "mode": "755"}, "/dev/null": {"content": "x"}}`),
		},
		"sources": {failsAStep: true, block: config(`"sources": {
			"/srv/1": "@/a.tar", "/srv/2/x": "@/a.tgz", "/srv/3": "@/a.tar.gz",
			"/srv/4": "@/a.tar.bz2", "/srv/5": "@/a.zip", "/srv/6": "@/plain.gz", "/srv/7": "@/plain.bz2",
			"/srv/8": "@/none.tgz", "/srv/9": "@/plain"}`)},
		"accounts": {failsAStep: true, block: config(`
			"files": {"/srv/f": {"content": "", "owner": "cfn-a", "group": "cfn-h"}},
			"users": {"cfn-a": {"uid": "6001", "groups": ["cfn-g", "cfn-h"], "homeDir": "/srv/a"}, "cfn-b": {},
				"daemon": {}, "cfn-c": {"groups": ["cfn-none"]}},
			"groups": {"cfn-g": {"gid": 6100}, "cfn-h": {}, "adm": {}, "cfn-i": {"gid": "0"}}`)},
		"commands": {failsAStep: true, block: config(`"commands": {"b": ` + note("b") + `, "B": ` + note("B") +
			`, "10": ` + note("10") + `, "9": ` + note("9") + `,
			"list": {"command": ["touch", "/srv/a b;$HOME"]},
			"env": {"command": "echo $A-$HOME-$PWD >> /srv/order", "env": {"A": "a"}, "cwd": "/srv", "test": "[ $A ]"},
			"home": {"command": "echo $HOME-$PWD >> /srv/order", "cwd": "~"},
			"skip": {"command": "touch /srv/skipped", "test": "false"}, "none": {},
			"lost": {"command": "touch /srv/lost", "cwd": "/none"},
			"ignored": {"command": "exit 3", "ignoreErrors": "true"}}`)},
		"services": {failsAStep: true, block: config(last + `, "services": {
			"sysvinit": {"broken": {"enabled": "true", "ensureRunning": "true"}, "down": {"ensureRunning": true}},
			"systemd": {"up1": {"ensureRunning": "true"}, "up2": {"enabled": "false", "ensureRunning": "false"}},
			"upstart": {"x": {"enabled": "true"}}}`)},

		"the default set":   {block: sets},
		"two sets":          {block: sets, flags: "--conf 'both, default' -r R -s S --reg nova"},
		"an unknown set":    {block: sets, flags: "-c other", code: 1},
		"an empty set":      {block: sets, flags: "-c none", code: 1},
		"no sets":           {block: config(last), flags: "-c default", code: 1},
		"no block":          {block: `{}`, code: 1},
		"half of the keys":  {block: config(last), flags: "--access-key a"},
		"a missing manager": {block: config(`"packages": {"zypper": {"cfn-none": []}}`), code: 1},
		"a failed package": {
			block:      config(`"packages": {"apt": {"cfn-none": []}, "apk": {}}, ` + last),
			failsAStep: true,
		},
		"a failed command": {
			block: config(`"commands": {"a": {"command": "exit 3"}, "b": ` + note("b") + `}`),
			code:  1,
		},
		"a missing program": {block: config(`"commands": {"a": {"command": ["cfn-none"]}}`), code: 1},
		"a bad path":        {block: config(`"files": {"/etc/passwd/f": {"content": "x"}}, ` + last), code: 1},
		"a dead source":     {block: config(`"files": {"/srv/f": {"source": "@closed/f"}}`), code: 1},
	}
}

func TestCFNInitAgreesWithPython(t *testing.T) {
	t.Parallel()

	urls := strings.NewReplacer("@closed", testkit.ClosedURL(t), "@", serveArchives(t))

	for name, test := range initCases() {
		t.Run(name, func(t *testing.T) {
			var seen []string
			roots := []harness.Overlay{harness.NewOverlay(t).WithPythonTools(), harness.NewOverlay(t).WithOurTools()}
			for i, root := range roots {
				root.Give(urls.Replace(test.block))
				testkit.Write(t, root.Changes+"/usr/bin/systemctl", notingSystemctl)
				testkit.Write(t, root.Changes+"/usr/bin/apt-get", "#!/bin/sh\nexit 100\n")
				testkit.Write(t, root.Changes+"/etc/os-collect-config.conf", "[DEFAULT]\ndeadline = 0.2\n")
				root.Run("umask 022; rm -rf /srv; mkdir /srv /run/systemd; " + test.before)

				out, code := root.Try("umask 022; mkdir -p /run/systemd/system; cfn-init " + test.flags)

				want := test.code
				if isOurs := i == 1; isOurs && test.failsAStep {
					want = 1
				}
				testkit.Equal(t, "exit code after\n"+out, code, want)
				seen = append(seen, root.Run(whatChanged))
			}

			testkit.Equal(t, "our result, beside Python's", "\n"+seen[1], "\n"+seen[0])
		})
	}
}

// Python's cfn-signal always gets --id here, since it would otherwise ask the metadata service.
func TestTheOtherToolsAgreeWithPython(t *testing.T) {
	t.Parallel()

	bodies := make(chan string, 1)
	handle := testkit.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		data, _ := io.ReadAll(r.Body)
		body, _ := jsondoc.Parse(data)
		bodies <- fmt.Sprintln(r.Method, r.URL, body.Get("Status"), body.Get("UniqueId"), body.Get("Data"))
	}), nil) + "/v1/waitcondition/a%3Ab?Signature=x%2B"

	python := harness.NewOverlay(t).WithPythonTools()
	ours := harness.NewOverlay(t).WithOurTools()

	for _, flags := range []string{
		"", "-e 0 -s false", "-e 00", "--exit 0 -s my-stack", "--exit 0 --exit-c=1", "-e '' -sTrue",
		"--s false --rea why --d ''", "-k -d 'é \"x\"'",
	} {
		line := fmt.Sprintf("cfn-signal --id me '%s' %s", handle, flags)
		python.Run(line)
		want := <-bodies
		ours.Run(line)
		testkit.Equal(t, line, <-bodies, want)
	}

	const block = `{"a": {"b.c": [1, "é", {"d": null}], "e": null}}`
	python.Give(block)
	ours.Give(block)
	for _, flags := range []string{
		"", "-k AWS::CloudFormation::Init.a", `--k "AWS::CloudFormation::Init.a.'b.c'"`,
		"-k AWS::CloudFormation::Init.a.e", "-k none", "-r '' >/dev/null", "--s x",
	} {
		line := "cfn-get-metadata -s S -r R 2>/dev/null " + flags
		testkit.Equal(t, line, fmt.Sprint(ours.Try(line)), fmt.Sprint(python.Try(line)))
	}
}
