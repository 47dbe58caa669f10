package hook

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestFindingAGroupsHook(t *testing.T) {
	first := t.TempDir()
	second := t.TempDir()
	for _, path := range []string{
		first + "/puppet", second + "/puppet", first + "/salt/a-folder", second + "/salt",
		second + "/my_tool-2", second + "/script", second + "/component",
	} {
		testkit.Write(t, path, "#!/bin/sh\n")
	}
	both := []string{first, second}

	tests := map[string]struct {
		dirs  []string
		group string
		want  Hook
	}{
		"the built-in one":       {dirs: []string{first}, group: "script", want: script{}},
		"an installed one wins":  {dirs: both, group: "script", want: program{path: second + "/script"}},
		"so does a component's":  {dirs: both, group: "component", want: program{path: second + "/component"}},
		"the first folder wins":  {dirs: both, group: "puppet", want: program{path: first + "/puppet"}},
		"a folder is no hook":    {dirs: both, group: "salt", want: program{path: second + "/salt"}},
		"odd characters go":      {dirs: both, group: "../my_tool-2 !", want: program{path: second + "/my_tool-2"}},
		"nothing but odd ones":   {dirs: both, group: "../.."},
		"a group with none":      {dirs: both, group: "chef"},
		"a config with no group": {dirs: both},
	}
	for name, test := range tests {
		d := deployment.New(testkit.JSON(t, `{"id": "id", "group": "`+test.group+`"}`))
		_, found := Finder{Dirs: test.dirs}.Find(d)

		testkit.Equal(t, name, found, test.want)
	}
}

func component(t *testing.T, action string) Job {
	return newJob(t, `"group": "component", "inputs": [{"name": "deploy_action", "value": "`+action+`"}],
		"config": {"configs": [
			{"actions": ["CREATE"], "tool": "puppet", "config": "first"},
			{"actions": ["CREATE", "UPDATE"], "tool": "script", "config": "second"}]}`)
}

func TestAComponentIsItsFirstConfigForTheAction(t *testing.T) {
	tests := map[string]struct {
		group  string
		config string
		want   Hook
	}{
		"CREATE": {group: "puppet", config: "first", want: puppet{}},
		"UPDATE": {group: "script", config: "second", want: script{}},
	}
	for action, test := range tests {
		d, found := Finder{}.Find(component(t, action).Deployment)

		testkit.Equal(t, "hook", found, test.want)
		testkit.Equal(t, "group", d.Group, test.group)
		testkit.Equal(t, "group in the JSON", d.Value.Get("group").Text(), test.group)
		testkit.Equal(t, "config", d.Value.Get("config").Text(), test.config)
	}
}

func TestWhatNeedsNoProcessStillHasAResult(t *testing.T) {
	const malformed = "os-collect-config deploy: it is malformed: "

	tests := map[string]struct {
		job    Job
		status string
		stdout string
		stderr string
	}{
		"an idle component": {
			job:    component(t, "DELETE"),
			status: "0",
			stdout: "the component has no config for the action DELETE\n",
		},
		"a component with no configs": {
			job:    newJob(t, `"group": "component", "config": "text"`),
			status: "1",
			stderr: malformed + "a component's config has no list of configs\n",
		},
		"inputs that are no list": {
			job:    newJob(t, `"group": "script", "inputs": "text"`),
			status: "1",
			stderr: malformed + "its inputs are a string, not a list\n",
		},
	}
	for name, test := range tests {
		_, found := Finder{}.Find(test.job.Deployment)
		result := resultOf(t, found, test.job)

		testkit.Equal(t, name+": status", deployment.StatusOf(result), test.status)
		testkit.Equal(t, name+": stdout", stdoutOf(result), test.stdout)
		testkit.Equal(t, name+": stderr", stderrOf(result), test.stderr)
	}
}
