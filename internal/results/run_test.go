package results_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestResults(t *testing.T) {
	const component = `"group": "component", "config": {"configs": [
		{"actions": ["CREATE"], "tool": "script", "config": "echo no"},
		{"actions": [%q], "tool": "script", "config": "echo yes"}]}`
	mixedInputs := inputs(input("s", "$(touch x); hunter2"), `{"name": "l", "value": [1, {"a": null}]}`,
		`{"name": "b", "value": true}`, `{"name": "n", "value": null}`)

	for name, c := range map[string]struct {
		item string
		hook string
		code int
		has  string
	}{
		"an output":  {item: item("a", "#!/bin/sh\nprintf é > $heat_outputs_path.out"), has: `"out":"\u00e9"`},
		"no #! line": {item: item("a", "echo plain"), has: `"deploy_stdout":"plain\n"`},
		"/dev/stderr": {
			item: item("a", "#!/bin/sh\necho 1 >&2; echo 2 > /dev/stderr; exit 3"),
			code: 3, has: `"deploy_stderr":"1\n2\n"`,
		},
		"a crash": {item: item("a", "#!/bin/sh\nkill -SEGV $$"), code: 139, has: "SIGSEGV"},
		"no interpreter": {
			item: item("a", "#!/bin/nonesuch -e\n"),
			code: 127, has: `/bin/nonesuch\" is not installed`,
		},
		"inputs are data": {
			item: item("a", "#!/bin/sh\necho \"$s|$l|$b|$n\"", mixedInputs),
			has:  `$(touch x); hunter2|[1, {\"a\": null}]|True|\n`,
		},
		"a NUL in an input": {
			item: item("a", counted, inputs(`{"name": "s", "value": "hunter2\u0000"}`)), code: 1, has: "NUL",
		},
		"a huge input": {
			item: item("a", counted, inputs(input("s", strings.Repeat("x", 128<<10)))), code: 1, has: "128 KiB",
		},
		"an escaping id": {item: item("../../a", counted), code: 1, has: "its id"},
		"no id":          {item: item("", counted), code: 1, has: "its id"},
		"an escaping output": {
			item: item("a", counted, `"outputs": [{"name": "/../../x"}]`),
			code: 1, has: "file name",
		},
		"no config":   {item: item("a", "", `"config": null`), code: 1, has: "must be a string"},
		"a component": {item: item("a", "", fmt.Sprintf(component, "UPDATE")), has: "yes"},
		"another action": {
			item: item("a", "", fmt.Sprintf(component, "DELETE")), has: "no config for the action UPDATE",
		},
		"a bad component": {item: item("a", "", `"group": "component"`), code: 1, has: "no list of configs"},
		"a missing hook": {
			item: item("a", "", `"group": "../../../bin/true"`),
			code: 127, has: "no hook for the group",
		},
		"a hook wins": {
			item: item("a", counted, inputs(`{"name": "n", "type": "String", "value": 5}`)),
			hook: "cat", has: `"type":"String","value":"5"`,
		},
		"a silent hook":   {item: item("a", counted), hook: "true", has: `"deploy_status_code":0`},
		"a babbling hook": {item: item("a", counted), hook: "echo hello", code: 1, has: "unreadable"},
		"a hook's list":   {item: item("a", counted), hook: "echo []", code: 1, has: "not a JSON object"},
		"a failing hook":  {item: item("a", counted), hook: "echo {}; echo why >&2; exit 4", code: 4, has: `why\n`},
		"a hook's failure": {
			item: item("a", counted), hook: `echo '{"deploy_status_code": 6, "x": 1}'; exit 1`, code: 6, has: `"x":1`,
		},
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

			testkit.Equal(t, "statuses", r.statuses(), strconv.Itoa(c.code)+" 0")
			testkit.Contains(t, r.sent[0].Result.Compact(), c.has)
			testkit.Equal(t, "runs of a script that should not run", r.ran(), 0)
			testkit.Lacks(t, r.logged.String(), "hunter2")
			testkit.Equal(
				t,
				"a failure is logged",
				strings.Contains(r.logged.String(), "failed with status"),
				c.code != 0,
			)

			files, _ := filepath.Glob(r.Dir + "/[^.]*")
			for _, file := range append(files, r.RunDir+"/heat-config") {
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
	others := []string{
		item("taken", counted),
		item("a", "", `"group": "os-apply-config"`),
		item("b", "", `"group": "Heat::Ungrouped"`),
		item("c", "", `"group": null`),
		item("d", "", `"group": "theirs"`),
		item("e", "", `"group": "component", "config": {"configs": [{"actions": ["UPDATE"], "tool": "theirs"}]}`),
	}

	r.run(0, 0, others...)
	markers, _ := filepath.Glob(r.Dir + "/*.json")
	testkit.Equal(t, "markers and runs", fmt.Sprint(len(markers), r.ran()), "1 0")
	testkit.Equal(t, "states", r.states(others...), "deployed ignored ignored ignored ignored ignored")

	testkit.Check(t, os.Remove(r.Dir+"/taken.json"))
	r.run(0, 1, item("taken", counted), item("quiet", counted, `"inputs": []`))
	testkit.Equal(t, "runs", r.ran(), 2)
}

func TestRemovingAMarkerRunsItAgain(t *testing.T) {
	r := newRig(t)
	a := item("a", counted)
	r.run(0, 1, a, a)

	testkit.Check(t, os.Remove(r.Marker("a")))
	r.run(0, 1, a) // Heat takes only the first result
	testkit.Equal(t, "runs", r.ran(), 2)
}

func TestAMarkerInTheOlderFolderCountsAndOutlivesIt(t *testing.T) {
	r := newRig(t)
	a := item("a", counted)
	testkit.Write(t, r.RunDir+"/deployed/a.json", "")
	testkit.Equal(t, "state", r.states(a), results.Foreign)
	r.run(0, 0, a)

	testkit.Check(t, os.RemoveAll(r.RunDir))
	r.run(0, 0, a)
	testkit.Equal(t, "runs", r.ran(), 0)
}

func TestTheListIsWrittenForCompanions(t *testing.T) {
	r := newRig(t)
	r.run(0, 0)
	testkit.Equal(t, "a folder is made for nothing", exists(r.Dir) || exists(r.RunDir), false)

	r.run(0, 1, item("a", "cat $DIR/run/heat-config"), item("b", "", `"group": "theirs"`))
	testkit.Contains(t, r.sent[0].Result.Get("deploy_stdout").Text(), `"id": "a"`, `"id": "b"`)

	r.run(0, 1)
	testkit.Equal(t, "list", testkit.Read(t, r.RunDir+"/heat-config"), "[]")
}

func TestAnUnusableRunFolderStopsNothing(t *testing.T) {
	r := newRig(t)
	testkit.Write(t, r.RunDir, "a file in the way")

	r.run(0, 1, item("a", "printf x > $heat_outputs_path.out"))
	testkit.Equal(t, "output", r.sent[0].Result.Get("out").Text(), "x")
	testkit.Contains(t, r.logged.String(), "run_dir")
}

func TestNothingRunsWithoutItsMarker(t *testing.T) {
	r := newRig(t)
	testkit.Write(t, r.Dir, "a file in the way")

	_, err := r.deploy(r.list(item("a", counted)))
	testkit.Problem(t, err, problem.MarkersUnusable, r.Dir, "deployed_dir")
	r.run(0, 0, item("b", "", `"group": "theirs"`))

	testkit.Check(t, os.Remove(r.Dir))
	testkit.Check(t, os.MkdirAll(r.RecordFile("a"), 0o700))
	r.run(1, 1, item("a", counted), item("b", counted))
	testkit.Equal(t, "runs", r.ran(), 1)

	status := r.show(item("a", counted))[0]
	testkit.Problem(t, status.Problem, problem.MarkersUnusable)
	testkit.Equal(t, "stuck", status.Stuck, true)
}

func TestAScriptThatDeletesTheMarkersRunsOnce(t *testing.T) {
	r := newRig(t)
	const wipe = counted + "rm -rf $DIR/heat-config; printf kept > $heat_outputs_path.out"
	testkit.Write(t, r.Dir+"/taken.json", "")
	all := []string{
		item("taken", counted),
		item("before", counted),
		item("wipe1", wipe),
		item("wipe2", wipe),
		item("after", counted),
	}

	r.answerWith(fmt.Errorf("unreachable"))
	r.run(4, 4, all...)
	r.answerWith(nil)
	r.run(0, 8, all...)
	r.run(0, 8, all...)

	testkit.Equal(t, "runs", r.ran(), 4)
	testkit.Equal(t, "statuses", r.statuses(), "0 0 0 0 0 0 0 0")
	for _, sent := range r.sent {
		isKept := sent.Result.Get("out").Text() == "kept"
		testkit.Equal(t, "the output of "+sent.Deployment.ID, isKept, strings.HasPrefix(sent.Deployment.ID, "wipe"))
	}
	testkit.Equal(t, "states", r.states(all...), "deployed signalled signalled signalled signalled")
	testkit.Contains(t, r.logged.String(), "were deleted; they are put back")
}

func TestADeployThatAHookCallsKnowsItIsNested(t *testing.T) {
	r := newRig(t)
	all := []string{item("a", ""), item("b", "")}

	var runs []string
	r.useHook(func(job hook.Job) {
		runs = append(runs, job.Deployment.ID)

		inner := r.Runner
		inner.Env = job.Env
		testkit.Equal(t, "nested", inner.IsNested(), true)
	})

	r.run(0, 2, all...)
	testkit.Equal(t, "runs", fmt.Sprint(runs), "[a b]")
}

func TestTimeouts(t *testing.T) {
	for name, c := range map[string]struct {
		option  string
		setting time.Duration
		want    time.Duration
		warns   bool
	}{
		"neither":          {option: "null"},
		"the setting":      {option: "null", setting: time.Hour, want: time.Hour},
		"the option wins":  {option: "1.5", setting: time.Hour, want: 1500 * time.Millisecond},
		"as text":          {option: `"60"`, want: time.Minute},
		"0 means never":    {option: "0", setting: time.Hour},
		"far too long":     {option: "1e300", want: 10 * 365 * 24 * time.Hour},
		"negative":         {option: "-1", setting: time.Hour, want: time.Hour, warns: true},
		"not a number":     {option: `"5m"`, warns: true},
		"not even a float": {option: "NaN", warns: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.RunTimeout = c.setting
			r.useHook(func(job hook.Job) { testkit.Equal(t, "timeout", job.Timeout, c.want) })

			r.run(0, 1, item("a", "", `"options": {"timeout": `+c.option+"}"))
			testkit.Equal(t, "a warning", strings.Contains(r.logged.String(), "timeout option"), c.warns)
		})
	}
}

func TestNothingStartsWhileTheGuestIsStopping(t *testing.T) {
	r := newRig(t)
	r.stopping = func() string { return strings.Repeat("rebooting", r.ran()) }
	all := []string{item("a", counted), item("b", counted)}

	r.run(1, 1, all...)
	testkit.Contains(t, r.logged.String(), "n-b is pending: rebooting")
	testkit.Equal(t, "states", r.states(all...), "signalled pending")
}

func TestLargeOutputKeepsItsEndsAndIsWholeInTheLog(t *testing.T) {
	r := newRig(t)
	r.run(0, 1, item("a", "#!/bin/sh\necho START; head -c 5000000 /dev/urandom | tee /dev/stderr; echo END\n"+
		"echo small > $heat_outputs_path.out"))

	sent := r.sent[0].Result.Compact()
	if len(sent) > deployment.MaxResult || len(sent) < deployment.MaxResult*9/10 {
		t.Errorf("the result has %d bytes", len(sent))
	}
	testkit.Contains(t, sent, `"out":"small\n"`, `"deploy_stdout":"START\n`, `END\n","deploy_stderr"`, "cut")
	testkit.Equal(t, "size of the log", len(testkit.Read(t, r.Dir+"/a.stdout.log")), 5000010)
}

func TestADaemonNeitherHoldsUpTheRunNorDiesOfIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	testkit.Check(t, syscall.Mkfifo(r.dir+"/go", 0o600))

	r.run(0, 1, item("a", "#!/bin/sh\n(read x < $DIR/go; echo later) &\necho now"))
	testkit.Equal(t, "stdout", r.sent[0].Result.Get("deploy_stdout").Text(), "now\n")

	testkit.Check(t, os.WriteFile(r.dir+"/go", []byte("\n"), 0o600))
	testkit.Eventually(t, "the daemon's output", func() bool {
		return testkit.Read(t, r.Dir+"/a.stdout.log") == "now\nlater\n"
	})
}

func TestDeployBelowARunningScriptDoesNothingEvenWithNoVariable(t *testing.T) {
	r := newRig(t)
	r.leave("outer", results.Record{State: results.Running, Process: process.Of(os.Getppid())})

	r.run(0, 0, item("outer", counted), item("next", counted))
	testkit.Equal(t, "runs", r.ran(), 0)
}

func TestTheWorkFolderGoesWithItsRun(t *testing.T) {
	r := newRig(t)

	var earlier string
	r.useHook(func(job hook.Job) {
		testkit.Equal(t, "the last run's folder is there", exists(earlier), false)
		earlier = job.WorkDir
	})

	r.run(0, 2, item("a", ""), item("b", ""))
}
