package cli

import (
	"strconv"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

const justRefresh = "os-collect-config refresh"

// newRefreshSite returns a site whose command is refresh.
func newRefreshSite(t *testing.T) site {
	t.Parallel()
	heat := testkit.NewHeat(t, `{"deployments": []}`)

	return site{Guest: guest.Of(t, program(t), heat, justRefresh), t: t, heat: heat}
}

// data returns a deployment of group, whose config is the given JSON.
func (s site) data(id, resource string, second int, group, config string) string {
	d := testkit.JSON(s.t, s.config(id, resource, second, ""))
	d = d.With("group", testkit.JSON(s.t, strconv.Quote(group)))

	return d.With("config", testkit.JSON(s.t, config)).Compact()
}

// settings returns an os-apply-config deployment that sets the key "colour".
func (s site) settings(id string, second int, colour string) string {
	return s.data(id, "settings", second, "os-apply-config", `{"colour": "`+colour+`"}`)
}

// step installs a phase script that adds its name to the file "trace", and then does more.
func (s site) step(place, more string) {
	s.Write("phases/"+place, "#!/bin/sh\necho ${0##*/} >> $HOME/trace\n"+more+"\n")
}

// template installs one that renders the key "colour" to the file "colour".
func (s site) template() { s.Write("templates"+s.Path("colour"), "{{colour}}") }

func (s site) trace() string { return strings.Join(strings.Fields(s.Read("trace")), " ") }

// told returns a member of the last result for resource.
func (s site) told(resource, key string) (text string) {
	for _, signal := range s.heat.Signals() {
		if signal.Name == resource {
			text = testkit.JSON(s.t, signal.Body).Get(key).Text()
		}
	}

	return text
}

// traced is a deployment's script that shows in the trace.
const traced = "echo deployment >> $HOME/trace\n"

func TestRefreshRendersDeploysAndReportsInOrder(t *testing.T) {
	s := newRefreshSite(t)
	s.template()
	s.step("pre-configure.d/10-first", `test ! -e "$HOME/colour"`)
	s.step("configure.d/50-companion", `cd && test -e colour && grep -q deploy_stack_id heat-config/heat-config`)
	s.step("configure.d/60-after", "")
	s.step("migration.d/10-last", `test ! -e "$HOME/deployed/b.json"`)
	s.list(s.config("a", "app", 1, traced), s.settings("b", 1, "red"))

	testkit.Lacks(t, s.Run(0, "collect", "--once").Stderr, "WARNING", "ERROR")
	testkit.Equal(t, "steps", s.trace(), "10-first 50-companion deployment 60-after 10-last")
	testkit.Equal(t, "rendered", s.Read("colour"), "red")
	testkit.Equal(t, "signals", s.heard(), "app=0 settings=0")
	testkit.Contains(t, s.Run(0, "doctor").Stdout, "0 errors")
	testkit.Contains(t, s.Try("status").Stdout, "b (os-apply-config): signalled, status 0")

	// Nothing runs or is signalled again, and what Heat has dropped leaves the disk.
	s.Write("phases/pre-configure.d/10-first", "")
	s.Write("phases/migration.d/10-last", "")
	s.Run(0, "collect", "--force")
	s.list(s.config("a", "app", 1, traced))
	s.Run(0, "collect", "--once")
	testkit.Equal(t, "signals", s.heard(), "app=0 settings=0")
	testkit.Equal(t, "its marker stays", s.Has("deployed/b.json"), false)
}

func TestWhatRefreshSignals(t *testing.T) {
	const ownScript = "phases/configure.d/30-own"

	for name, c := range map[string]struct {
		group, config string
		file          string
		ignored       string
		heard, says   string
	}{
		"os-apply-config":           {group: "os-apply-config", config: "{}", heard: "r=0"},
		"an ungrouped map":          {group: "Heat::Ungrouped", config: "{}", heard: "r=0"},
		"ungrouped text":            {group: "Heat::Ungrouped", config: `"ls"`, heard: "r=1", says: "group: script"},
		"text, with a phase script": {group: "Heat::Ungrouped", config: `"ls"`, file: ownScript},
		"a map, with a phase script": {
			group: "Heat::Ungrouped", config: "{}", file: ownScript, heard: "r=0",
		},
		"text, with only a companion": {
			group: "Heat::Ungrouped", config: `"ls"`, file: "phases/configure.d/50-heat-config-kubelet", heard: "r=1",
		},
		"text, with heat-agents' script": {
			group: "Heat::Ungrouped", config: `"ls"`, file: "phases/configure.d/55-heat-config", heard: "r=1",
		},
		"ignored text": {group: "Heat::Ungrouped", config: `"ls"`, ignored: "Heat::Ungrouped"},
		"ignored data": {group: "os-apply-config", config: "{}", ignored: "os-apply-config"},
		"TripleO's script is installed": {
			group: "os-apply-config", config: "{}", file: "phases/post-configure.d/99-refresh-completed",
		},
		"TripleO's script has marked it": {group: "os-apply-config", config: "{}", file: "completed/a"},
		"notify has answered for it":     {group: "os-apply-config", config: "{}", file: "deployed/.state/a.notified"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newRefreshSite(t)
			if c.file != "" {
				s.Write(c.file, "#!/bin/sh\n")
			}
			s.list(s.data("a", "r", 1, c.group, c.config))

			s.Run(0, "collect", "--once", "--deploy-ignore-groups="+c.ignored)
			s.Run(0, "collect", "--force", "--deploy-ignore-groups="+c.ignored)
			testkit.Equal(t, "signals", s.heard(), c.heard)
			testkit.Contains(t, s.told("r", "deploy_stderr"), c.says)
			s.Run(0, "doctor", "--deploy-ignore-groups="+c.ignored)
		})
	}
}

func TestAStepThatFailsFailsAllThatWaits(t *testing.T) {
	for place, heard := range map[string]string{
		"pre-configure.d/10-bad": "app=7 settings=7",
		"configure.d/60-bad":     "app=0 settings=7",
		"migration.d/10-bad":     "app=0 settings=7",
	} {
		t.Run(place, func(t *testing.T) {
			s := newRefreshSite(t)
			s.step(place, "echo so far; echo no disk >&2; exit 7")
			s.step("error.d/10-handler", "")
			quiet := strings.Replace(s.config("q", "quiet", 1, `touch "$HOME/quiet"`), "deploy_signal_id", "none", 1)
			s.list(s.config("a", "app", 1, ""), s.settings("b", 1, "red"), quiet)

			testkit.Contains(t, s.Run(4, "collect", "--once").Stderr, "no disk", place+" failed with exit status 7")
			testkit.Equal(t, "signals", s.heardSorted(), heard)
			testkit.Equal(t, "output", s.told("settings", "deploy_stdout"), "so far\n")
			testkit.Contains(t, s.told("settings", "deploy_stderr"), "no disk\n", place)
			testkit.Contains(t, s.trace(), "bad 10-handler")
			testkit.Contains(t, s.Run(3, "doctor").Stdout, "[service.command-failed]", "[refresh.step-failed]", place)

			// One that nobody waits for runs once the step is mended, and the others are not told twice.
			s.step(place, "")
			s.Run(0, "collect", "--once")
			testkit.Equal(t, "signals", s.heardSorted(), heard)
			testkit.Equal(t, "the quiet one ran", s.Has("quiet"), true)
		})
	}
}

func TestABadTemplateFailsTheDeployments(t *testing.T) {
	s := newRefreshSite(t)
	s.Write("templates"+s.Path("colour"), "\n{{#open}}")
	s.list(s.config("a", "app", 1, traced), s.settings("b", 1, "red"))

	s.Run(4, "collect", "--once")
	testkit.Equal(t, "signals", s.heardSorted(), "app=1 settings=1")
	testkit.Contains(t, s.told("app", "deploy_stderr"), "it was not run", "colour", "line 2")
	testkit.Equal(t, "steps", s.trace(), "")
}

func TestAReplacedConfigIsNeitherRenderedNorSignalled(t *testing.T) {
	s := newRefreshSite(t)
	s.template()
	s.list(s.settings("a-new", 2, "green"), s.settings("z-old", 1, "red"))

	s.Run(0, "collect", "--once")
	testkit.Equal(t, "rendered", s.Read("colour"), "green")
	testkit.Equal(t, "signals", s.heard(), "settings=0")

	// A rollback.
	s.list(s.settings("z-old", 1, "red"))
	s.Run(0, "collect", "--once")
	testkit.Equal(t, "rendered", s.Read("colour"), "red")
	testkit.Equal(t, "signals", s.heard(), "settings=0 settings=0")
}

func TestDoctorNamesDataThatNobodyHasSignalled(t *testing.T) {
	const report = "phases/post-configure.d/99-refresh-completed"

	for name, c := range map[string]struct {
		files []string
		code  int
		says  string
	}{
		"Python, with no report": {files: []string{"bin/os-refresh-config"}, code: 3, says: "no 99-refresh-completed"},
		"Python, with a script that might": {
			files: []string{"bin/os-refresh-config", "phases/configure.d/30-own"}, says: "no 99-refresh-completed",
		},
		"Python, with an idle report": {files: []string{"bin/os-refresh-config", report}, says: "has not marked it"},
		"ours, with an idle report":   {files: []string{report}, says: "has not marked it"},
		"a report that has marked it": {files: []string{"bin/os-refresh-config", report, "completed/a"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			heat := testkit.NewHeat(t, `{"deployments": []}`)
			s := site{Guest: guest.Of(t, program(t), heat, "os-refresh-config"), t: t, heat: heat}
			s.Env = append(s.Env, "PATH="+s.Path("bin")+":"+s.Path("none"))
			for _, file := range c.files {
				s.Write(file, "#!/bin/sh\n")
			}
			s.list(s.settings("a", 1, "red"))

			s.Start()
			s.AwaitFile("cache/cfn.json.last", "red")
			s.awaitOutput(c.says, "doctor")

			found := s.Run(c.code, "doctor").Stdout
			testkit.Equal(t, found, strings.Contains(found, "[deployment."), c.says != "")
		})
	}
}

func TestACompanionThatLostItsPythonFailsOnlyItsOwnGroup(t *testing.T) {
	s := newRefreshSite(t)
	s.Write("phases/configure.d/50-heat-config-kubelet", "#!/absent/python3\n")
	s.Write("hooks/kubelet", "#!/absent/python3\n")
	s.list(s.config("a", "app", 1, ""), s.data("b", "pod", 1, "kubelet", "{}"))

	testkit.Contains(t, s.Run(0, "collect", "--once").Stderr, "so it is passed over")
	testkit.Equal(t, "signals", s.heardSorted(), "app=0 pod=127")
	testkit.Contains(t, s.Try("check").Stdout, "so it is passed over")
}

func TestRefreshLogsNoValueOfTheMetadata(t *testing.T) {
	const secret = "hunter2-of-the-stack"
	const failing = "#!/bin/sh\necho \"$FACTER_who\" >&2; cat *_variables.yaml; exit 1\n"

	for name, files := range map[string]map[string]string{
		"tools that fail":         {"tool": failing},
		"a bad template":          {"templates/bad": "{{colour}}{{#colour}}"},
		"a bad control file":      {"templates/a": "{{colour}}", "templates/a.oac": "mode: x"},
		"a template that fails":   {"templates/a": "#!/bin/sh\ncat; exit 1\n"},
		"a key of the wrong type": {"phases/configure.d/1": "#!/bin/sh\nos-apply-config --key colour --type int\n"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newRefreshSite(t)
			s.Env = append(s.Env, "HEAT_ANSIBLE_CMD="+s.Path("tool"), "HEAT_PUPPET_CMD="+s.Path("tool"))
			for path, contents := range files {
				s.Write(strings.Replace(path, "templates", "templates"+s.Dir, 1), contents)
			}

			list := []string{s.settings("a", 1, secret)}
			for _, group := range []string{"ansible", "puppet", "apply-config", "Heat::Ungrouped"} {
				d := s.data(group[:3], group[:3], 1, group, strconv.Quote(secret))
				list = append(list, strings.ReplaceAll(d, "world", secret))
			}
			s.list(list...)

			run := s.Try("collect", "--once", "--debug")
			testkit.Contains(t, run.Stderr, "DEBUG")
			testkit.Contains(t, s.heard(), "ans=1")
			testkit.Lacks(t, run.Stdout+run.Stderr+s.Try("doctor", "--debug").Stdout+s.Try("status").Stdout, secret)
		})
	}
}
