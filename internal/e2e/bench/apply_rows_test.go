//go:build bench

package bench

import (
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const (
	collectOnce   = "os-collect-config collect --once"
	pythonRender  = "os-apply-config"
	pythonRefresh = "os-refresh-config"

	// setupScript is a short deployment that adds a line to out/ran.
	setupScript = "#!/bin/sh\nmkdir -p \"$HOME/out/app\"\necho \"$who\" >> \"$HOME/out/ran\"\necho configured\n"
	// ranEach checks that out/ran has a line for each unit of the size.
	ranEach = `test "$(wc -l <out/ran)" = "$n"` + "\n"
	// wroteEach checks that out has a file for each unit of the size.
	wroteEach = `test "$(grep -rl db.example out | wc -l)" = "$n"` + "\n"
	// signalledSuccess checks that a deployment's success has reached Heat.
	signalledSuccess = `grep -Eq '"deploy_status_code": ?0' signals` + "\n"
)

func applyRows() []row {
	return []row{
		{name: "`refresh`", usual: 10, units: "scripts", beside: pythonRefresh, prepare: refreshing("")},
		{
			name: "`refresh`, leaving daemons, by the clock", usual: 4, units: "scripts", beside: pythonRefresh,
			byClock: true, prepare: refreshing("sleep 3 &\n"),
		},
		{name: "`render`, new files", usual: 100, units: "templates", beside: pythonRender, prepare: renderNew},
		{name: "`render`, unchanged", usual: 100, units: "templates", beside: pythonRender, prepare: renderUnchanged},
		{name: "`render`, one long list", usual: 4000, units: "hosts", beside: pythonRender, prepare: renderList},
		{name: "`render --key`", usual: 200, units: "hosts", beside: pythonRender, prepare: renderKey},
		{name: "`deploy`", usual: 5, units: "scripts", beside: "`run_and_signal.py`", prepare: deployScripts},
		{
			name: "`deploy`, masking 1 MB of output for each 100 lines", usual: 100, units: "lines of secret",
			beside: "Floor: no secret", prepare: deployWithSecret,
		},
		{name: "`try`", usual: 10, units: "commands", beside: "Floor: `sh`", prepare: tryScript},
		{name: "`notify`", usual: 100, units: "lines", beside: "Floor: `curl`", prepare: notify},
		{name: "`signal`", usual: 10, units: "lines", beside: "Floor: `curl`", prepare: signalHandle},
	}
}

// refreshing returns a row's work of phase scripts that end with the line last.
func refreshing(last string) func(*scene, int) contest {
	return func(s *scene, n int) contest {
		s.writeEach(n, "phases/configure.d/~-step", "#!/bin/sh\necho step ~ | tee -a \"$HOME/out/ran\"\n"+last)

		return contest{
			before: collectOnce,
			ours:   "os-collect-config refresh --lockfile lock",
			theirs: "/usr/bin/os-refresh-config --lockfile lock",
			check:  ranEach,
		}
	}
}

// rendering returns a contest between the two programs, with flags, on the metadata of so many hosts.
func rendering(s *scene, hosts int, flags, check string) contest {
	s.Write("metadata.json", inventory(hosts))
	flags = " --metadata metadata.json " + flags

	return contest{ours: "os-collect-config render" + flags, theirs: "/usr/bin/os-apply-config" + flags, check: check}
}

const serviceTemplate = `[database]
connection = postgresql://app~@{{db.host}}:{{db.port}}/app
{{^debug}}
log_level = info
{{/debug}}
{{#hosts}}
server {{name}}:{{port}} weight {{weight}} mtu {{nic.mtu}}{{#enabled}} check{{/enabled}}
{{/hosts}}
`

func renderNew(s *scene, n int) contest {
	s.writeEach(n, "templates/etc/app/~.conf", serviceTemplate)

	return rendering(s, 3, "--output out", wroteEach)
}

func renderUnchanged(s *scene, n int) contest {
	c := renderNew(s, n)
	c.before = c.ours

	return c
}

func renderList(s *scene, n int) contest {
	s.writeEach(1, "templates/hosts", serviceTemplate)

	return rendering(s, n, "--output out", `test "$(grep -c '^server node.* check$' out/hosts)" = "$n"`)
}

func renderKey(s *scene, n int) contest {
	return rendering(s, n, "--key db.host --type netaddress", "grep -qx db.example stdout")
}

// listScripts has Heat list n script deployments.
func listScripts(s *scene, n int) {
	list := "[" + repeat(n, heatsim.Deployment(s.heat.URL, "step-~", setupScript), ",") + "]"
	s.heat.SetMetadata(`{"deployments": ` + list + `}`)
	s.Write("list.json", list)
}

func deployScripts(s *scene, n int) contest {
	listScripts(s, n)
	standIn := testkit.Repo(s.b, "testdata/lab/run_and_signal.py")

	// The stand-in gives a script only its inputs, so there HOME must be one.
	s.shell(`sed -i 's|"inputs": \[|&{"name": "HOME", "value": "'$HOME'"}, |g' list.json`)

	return contest{
		before: collectOnce,
		ours:   "os-collect-config deploy",
		theirs: "/usr/bin/python3 " + standIn + " list.json certs/ca.pem",
		check:  ranEach + `test "$(grep -c configured signals)" = "$n"`,
	}
}

// deployWithSecret has the same script print a log, with and without a secret among its inputs.
func deployWithSecret(s *scene, n int) contest {
	const logLine = "Setting up libexample~ (1.~-1) ... unpacked into /usr/lib/example/~, and triggers are processed\n"

	secret := repeat(n, "MIIEvQIBADANBgkqhkiG~w0BAQEFAASCBKcwggSjAgEAAoIBAQC~VJTUt9Us8cKj", `\n`)
	firstLine, _, _ := strings.Cut(secret, `\n`)
	s.Write("build.log", repeat(100*n, logLine, "")+firstLine+"\nthe end\n")

	plain := heatsim.Deployment(s.heat.URL, "build", "#!/bin/sh\ncat \"$HOME/build.log\"\n")
	input := `"options": {"secret_inputs": "key"}, "inputs": [{"name": "key", "value": "` + secret + `"}, `
	s.Write("plain.json", `{"deployments": [`+plain+`]}`)
	s.Write("secret.json", `{"deployments": [`+strings.Replace(plain, `"inputs": [`, input, 1)+`]}`)
	s.poll("heat_local", "")

	const signalledTheEnd = signalledSuccess + "grep -q 'the end' signals\n"

	return contest{
		ours:        "OS_CONFIG_FILES=secret.json os-collect-config deploy",
		theirs:      "OS_CONFIG_FILES=plain.json os-collect-config deploy",
		check:       signalledTheEnd + "! grep -q " + firstLine + " signals",
		checkTheirs: signalledTheEnd,
	}
}

func tryScript(s *scene, n int) contest {
	s.Write("script", steps(n, s.Dir))

	return contest{ours: "os-collect-config try script --input who=world", theirs: "sh script", check: ranEach}
}

// steps returns a script that starts n programs, each of which adds a line to out/ran.
func steps(n int, dir string) string {
	return "#!/bin/sh\n" + repeat(n, "/bin/echo step ~ >>"+dir+"/out/ran\n", "")
}

// posting returns the command line with which curl sends the file body.json to url.
func posting(url string) string {
	return "curl -fsS --cacert certs/ca.pem -H Content-Type:application/json --data-binary @body.json " + url
}

func notify(s *scene, n int) contest {
	deployment := heatsim.Deployment(s.heat.URL, "step", setupScript)
	s.heat.SetMetadata(`{"deployments": [` + deployment + `]}`)
	s.Write("step.json", deployment)
	s.Write("body.json", `{"deploy_status_code": 0, "deploy_stdout": "`+repeat(n, `step ~ is done\n`, "")+`"}`)

	return contest{
		before: collectOnce,
		ours:   "os-collect-config notify step.json <body.json",
		theirs: posting(s.heat.URL + heatsim.SignalPath + "step"),
		check:  `grep -q "step $n is done" signals`,
	}
}

func signalHandle(s *scene, n int) contest {
	data := repeat(n, "step ~ is done", "; ")
	url := s.heat.URL + heatsim.SignalPath + "handle"
	s.Write("body.json", `{"Status": "SUCCESS", "Data": "`+data+`"}`)

	return contest{
		ours:   "os-collect-config signal --id me --data '" + data + "' " + url,
		theirs: posting(url),
		check:  `grep -q "step $n is done" signals`,
	}
}
