package hook

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAHookWhoseInterpreterIsGone(t *testing.T) {
	const (
		script = `"group": "script", "config": "echo built in"`
		nested = `"group": "component", "inputs": [{"name": "deploy_action", "value": "CREATE"}],
			"config": {"configs": [{"actions": ["CREATE"], "tool": "script", "config": "echo built in"}]}`
		working = "#!/bin/sh\necho '{\"deploy_stdout\": \"installed\"}'\n"
	)

	tests := map[string]struct {
		members string
		hooks   map[string]string
		status  string
		output  string
		warning string
	}{
		"yields to the built-in one": {
			members: script,
			hooks:   map[string]string{"a/script": "#!/gone/python3\n"},
			status:  "0",
			output:  "built in",
			warning: `a/script cannot run, since its interpreter \"/gone/python3\" is not installed; the built-in one`,
		},
		"by way of env": {
			members: script,
			hooks:   map[string]string{"a/script": "#!/usr/bin/env gone-python\n"},
			status:  "0",
			output:  "built in",
			warning: "gone-python",
		},
		"yields to the next folder's": {
			members: script,
			hooks:   map[string]string{"a/script": "#!/gone/python3\n", "b/script": working},
			status:  "0",
			output:  "installed",
			warning: "b/script is used",
		},
		"for components": {
			members: nested,
			hooks:   map[string]string{"a/component": "#!/gone/python3\n"},
			status:  "0",
			output:  "built in",
			warning: "a/component cannot run",
		},
		"for a component's tool": {
			members: nested,
			hooks:   map[string]string{"a/script": "#!/gone/python3\n"},
			status:  "0",
			output:  "built in",
			warning: "a/script cannot run",
		},
		"with no built-in one": {
			members: `"group": "salt"`,
			hooks:   map[string]string{"a/salt": "#!/gone/python3\n"},
			status:  "127",
			output:  `a/salt cannot run, since its interpreter "/gone/python3" is not installed, and the group has no`,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			job := newJob(t, test.members)
			log, logged := testkit.Log()
			job.Log = log
			for path, text := range test.hooks {
				testkit.Write(t, job.WorkDir+"/"+path, text)
			}

			finder := Finder{Dirs: []string{job.WorkDir + "/a", job.WorkDir + "/b"}, Env: job.Env}
			d, found := finder.Find(job.Deployment)
			job.Deployment = d
			testkit.Equal(t, "log before the run", logged.String(), "")
			testkit.Equal(t, "worth waiting for", IsMissing(found, job.Env), test.status == "127")
			result := resultOf(t, found, job)

			testkit.Equal(t, "status", deployment.StatusOf(result), test.status)
			testkit.Contains(t, stdoutOf(result)+stderrOf(result), test.output)
			testkit.Contains(t, logged.String(), test.warning)
		})
	}
}
