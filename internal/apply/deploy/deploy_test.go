package deploy

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/apply/notify"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

type rig struct {
	*Runner
	t       *testing.T
	dir     string
	logged  *testkit.Buffer
	sendErr error
	sent    []jsondoc.Value
}

func newRig(t *testing.T) *rig {
	log, logged := testkit.Log()
	r := &rig{t: t, dir: t.TempDir(), logged: logged}
	r.Runner = &Runner{
		Dir: r.dir + "/deployed", HookDirs: []string{r.dir + "/hooks"}, IgnoreGroups: []string{"theirs"}, CloudInitDir: r.dir + "/cloud-init",
		Env: []string{"PATH=/usr/bin:/bin", "DIR=" + r.dir}, Log: log,
		Send: func(_ context.Context, _ notify.Target, result jsondoc.Value) error {
			r.sent = append(r.sent, result)
			return r.sendErr
		},
	}
	return r
}

const counted = "#!/bin/sh\necho ran >> $DIR/ran\n"

// item returns a script deployment that wants a signal. Its members may be overridden by more.
func item(id, script string, more ...string) string {
	return `{"id": "` + id + `", "name": "n-` + id + `", "group": "script", "config": ` + jsondoc.NewString(script).Compact() +
		`, "outputs": [{"name": "out"}], ` + strings.Join(append([]string{inputs()}, more...), ", ") + "}"
}

func inputs(more ...string) string {
	return `"inputs": [` + strings.Join(append(more, `{"name": "deploy_action", "value": "UPDATE"}, {"name": "deploy_signal_id", "value": "https://heat.test/"}`), ",") + "]"
}

// run runs the deployments, and wants so many to be pending and so many signals in all.
func (r *rig) run(pending, signals int, items ...string) {
	r.t.Helper()
	deployments, err := Load([]string{
		testkit.Write(r.t, r.dir+"/boot.json", `{"deployments": [`+item("stale", "exit 1")+`]}`), r.dir + "/absent.json",
		testkit.Write(r.t, r.dir+"/cfn.json", `{"deployments": [`+strings.Join(items, ",")+`]}`), testkit.Write(r.t, r.dir+"/text.json", `"x"`),
		testkit.Write(r.t, r.dir+"/local-copy.json", `{"deployments": []}`),
	})
	testkit.Check(r.t, err)
	got, err := r.Run(r.t.Context(), deployments)
	testkit.Check(r.t, err)
	if got != pending || len(r.sent) != signals {
		r.t.Fatalf("%d pending and %d signals, want %d and %d\n%s", got, len(r.sent), pending, signals, r.logged)
	}
}

func (r *rig) ran() int {
	data, _ := os.ReadFile(r.dir + "/ran")
	return strings.Count(string(data), "ran")
}

func TestResults(t *testing.T) {
	component := `"group": "component", "config": {"configs": [{"actions": ["CREATE"], "tool": "script", "config": "echo no"}, {"actions": [%q], "tool": "script", "config": "echo yes"}]}`
	for name, c := range map[string]struct {
		item, hook string
		code       int
		has        string
	}{
		"an output":        {item: item("a", "#!/bin/sh\nprintf é > $heat_outputs_path.out"), has: `"out":"\u00e9"`},
		"no #! line":       {item: item("a", "echo plain"), has: `"deploy_stdout":"plain\n"`},
		"/dev/stderr":      {item: item("a", "#!/bin/sh\necho 1 >&2; echo 2 > /dev/stderr; exit 3"), code: 3, has: `"deploy_stderr":"1\n2\n"`},
		"a crash":          {item: item("a", "#!/bin/sh\nkill -SEGV $$"), code: 139, has: "SIGSEGV"},
		"no interpreter":   {item: item("a", "#!/bin/nonesuch -e\n"), code: 127, has: `/bin/nonesuch\" is not installed`},
		"CRLF":             {item: item("a", "#!/bin/sh\r\ntrue\r\n"), code: 127, has: "CRLF"},
		"a pipe as output": {item: item("a", "#!/bin/sh\nmkfifo $heat_outputs_path.out"), has: `{"deploy_stdout"`},
		"inputs are data": {item: item("a", "#!/bin/sh\necho \"$s|$l|$b|$n\"", inputs(
			`{"name": "s", "value": "$(touch x); hunter2"}, {"name": "l", "value": [1, {"a": null}]}, {"name": "b", "value": true}, {"name": "n", "value": null}`)),
			has: `$(touch x); hunter2|[1, {\"a\": null}]|True|\n`},
		"a NUL in an input":  {item: item("a", counted, inputs(`{"name": "s", "value": "hunter2\u0000"}`)), code: 1, has: "NUL"},
		"a huge input":       {item: item("a", counted, inputs(`{"name": "s", "value": "`+strings.Repeat("x", 128<<10)+`"}`)), code: 1, has: "128 KiB"},
		"an escaping id":     {item: item("../../a", counted), code: 1, has: "its id"},
		"no id":              {item: item("", counted), code: 1, has: "its id"},
		"an escaping output": {item: item("a", counted, `"outputs": [{"name": "/../../x"}]`), code: 1, has: "file name"},
		"no config":          {item: item("a", "", `"config": null`), code: 1, has: "must be a string"},
		"a component":        {item: item("a", "", fmt.Sprintf(component, "UPDATE")), has: "yes"},
		"another action":     {item: item("a", "", fmt.Sprintf(component, "DELETE")), has: "no config for the action UPDATE"},
		"a bad component":    {item: item("a", "", `"group": "component"`), code: 1, has: "no list of configs"},
		"a missing hook":     {item: item("a", "", `"group": "../../../bin/true"`), code: 127, has: "no hook for the group"},
		"a hook wins":        {item: item("a", counted, inputs(`{"name": "n", "type": "String", "value": 5}`)), hook: "cat", has: `"type":"String","value":"5"`},
		"a silent hook":      {item: item("a", counted), hook: "true", has: `"deploy_status_code":0`},
		"a babbling hook":    {item: item("a", counted), hook: "echo hello", code: 1, has: "unreadable"},
		"a hook's list":      {item: item("a", counted), hook: "echo []", code: 1, has: "not a JSON object"},
		"a failing hook":     {item: item("a", counted), hook: "echo {}; echo why >&2; exit 4", code: 4, has: `why\n`},
		"a hook's failure":   {item: item("a", counted), hook: `echo '{"deploy_status_code": 6, "x": 1}'; exit 1`, code: 6, has: `"x":1`},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			if c.hook != "" {
				testkit.Write(t, r.dir+"/hooks/script", "#!/bin/sh\n"+c.hook)
			}
			testkit.Write(t, r.dir+"/hooks/next", "#!/bin/sh\n")
			for range 2 {
				r.run(0, 2, `7`, c.item, item("next", "", `"group": "next"`))
			}
			testkit.Equal(t, "status", statusCode(r.sent[0]), strconv.Itoa(c.code))
			testkit.Contains(t, r.sent[0].Compact(), c.has)
			testkit.Equal(t, "runs of a script that should not run", r.ran(), 0)
			testkit.Lacks(t, r.logged.String(), "hunter2")
			files, _ := filepath.Glob(r.Dir + "/[^.]*")
			for _, file := range files {
				info, err := os.Stat(file)
				testkit.Check(t, err)
				testkit.Equal(t, "mode of "+file, info.Mode(), 0o600)
			}
		})
	}
}

func TestWhatIsLeftToOthers(t *testing.T) {
	r := newRig(t)
	testkit.Write(t, r.Dir+"/taken.json", "") // heat-agents' marker may be empty
	r.run(0, 0, item("taken", counted), item("a", "", `"group": "os-apply-config"`), item("b", "", `"group": "Heat::Ungrouped"`),
		item("c", "", `"group": null`), item("d", "", `"group": "theirs"`))
	markers, _ := filepath.Glob(r.Dir + "/*.json")
	testkit.Equal(t, "markers and runs", fmt.Sprint(len(markers), r.ran()), "1 0")
	testkit.Check(t, os.Remove(r.Dir+"/taken.json"))
	r.run(0, 1, item("taken", counted), item("quiet", counted, `"inputs": []`))
	testkit.Equal(t, "runs", r.ran(), 2)
}

func TestAMissingHookIsAwaitedWhileCloudInitRuns(t *testing.T) {
	r := newRig(t)
	late, never := item("a", "", `"group": "late"`), item("b", "", `"group": "never"`)
	testkit.Write(t, r.CloudInitDir+"/status.json", "{}")
	r.run(2, 0, late, never)
	testkit.Write(t, r.dir+"/hooks/late", "#!/bin/sh\n")
	r.run(1, 1, late, never)
	testkit.Write(t, r.CloudInitDir+"/result.json", "{}")
	r.run(0, 2, late, never)
	testkit.Equal(t, "statuses", statusCode(r.sent[0])+" "+statusCode(r.sent[1]), "0 127")
}

func TestAResultIsSentAgainWithoutRunningAgain(t *testing.T) {
	r := newRig(t)
	a, b := item("a", counted+"echo once"), item("b", counted)
	r.sendErr = errors.New("unreachable")
	r.run(2, 2, a, b)
	r.run(1, 3, a) // b has left the metadata, so its result would settle something else
	r.sendErr = nil
	r.run(0, 4, a)
	r.run(0, 4, a)
	testkit.Equal(t, "result", r.sent[3], r.sent[0])

	r.sendErr = problem.New(problem.SettingsInvalid, "refused for good")
	r.run(0, 5, b)
	r.run(0, 5, b)
	testkit.Contains(t, r.logged.String(), `level=ERROR msg="deployment n-b: its signal was refused`)
	testkit.Equal(t, "runs", r.ran(), 2)
}

func TestARunThatWasCutShort(t *testing.T) {
	gone, rebooted := process.ID{PID: os.Getpid(), Start: "another", Boot: process.Boot()}, process.ID{PID: 1, Boot: "earlier"}
	for name, c := range map[string]struct {
		was                    process.ID
		option                 string
		pending, signals, runs int
		state                  string
	}{
		"killed":          {gone, "", 0, 1, 0, "signalled 1"},
		"killed, rerun":   {gone, "rerun", 0, 1, 1, "signalled 0"},
		"killed, wait":    {gone, "wait", 0, 0, 0, "abandoned "},
		"rebooted":        {rebooted, "", 0, 0, 0, "abandoned "},
		"rebooted, fail":  {rebooted, "fail", 0, 1, 0, "signalled 1"},
		"rebooted, rerun": {rebooted, "rerun", 0, 1, 1, "signalled 0"},
		"still running":   {process.Of(os.Getpid()), "rerun", 1, 0, 0, "running "},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			f, a := files{r.Dir, "a"}, item("a", counted, `"options": {"on_interrupt": "`+c.option+`"}`)
			testkit.Write(t, f.marker(), a)
			testkit.Check(t, errors.Join(os.Mkdir(stateDir(r.Dir), 0o700), f.write(record{State: Running, Process: c.was})))
			for range 2 {
				r.run(c.pending, c.signals, a)
			}
			testkit.Equal(t, "runs", r.ran(), c.runs)
			status := r.Status(newDeployment(testkit.JSON(t, a)))
			testkit.Equal(t, "state", status.State+" "+status.StatusCode, c.state)
			testkit.Contains(t, r.logged.String(), map[int]string{0: "cut short", 1: "still running"}[c.pending])
		})
	}
}

func TestWorkIsClearedAwayAfterItsDeploymentHasGone(t *testing.T) {
	r := newRig(t)
	script := testkit.Write(t, files{r.Dir, "gone"}.work()+"/script", counted)
	r.run(0, 0)
	_, err := os.Stat(filepath.Dir(script))
	testkit.Equal(t, "removed", os.IsNotExist(err), true)
}

func TestLargeOutputKeepsItsEndsAndIsWholeInTheLog(t *testing.T) {
	r := newRig(t)
	r.run(0, 1, item("a", "#!/bin/sh\necho START; head -c 5000000 /dev/urandom | tee /dev/stderr; echo END; echo small > $heat_outputs_path.out"))
	if size := len(r.sent[0].Compact()); size > notify.MaxResult || size < notify.MaxResult*9/10 {
		t.Errorf("the result has %d bytes", size)
	}
	testkit.Contains(t, r.sent[0].Compact(), `"out":"small\n"`, `"deploy_stdout":"START\n`, `END\n","deploy_stderr"`, "cut")
	testkit.Equal(t, "size of the log", len(testkit.Read(t, r.Dir+"/a.stdout.log")), 5000010)
}

func TestADaemonNeitherHoldsUpTheRunNorDiesOfIt(t *testing.T) {
	r := newRig(t)
	testkit.Check(t, syscall.Mkfifo(r.dir+"/go", 0o600))
	r.run(0, 1, item("a", "#!/bin/sh\n(read x < $DIR/go; echo later) &\necho now"))
	testkit.Equal(t, "stdout", r.sent[0].Get("deploy_stdout").Text(), "now\n")
	testkit.Check(t, os.WriteFile(r.dir+"/go", []byte("\n"), 0o600))
	testkit.Eventually(t, "the daemon's output", func() bool { return testkit.Read(t, r.Dir+"/a.stdout.log") == "now\nlater\n" })
}
