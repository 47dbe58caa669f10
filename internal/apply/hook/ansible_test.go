package hook

import (
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAnsiblesArguments(t *testing.T) {
	const files = " | %/id_playbook.yaml | --extra-vars | @%/id_variables.yaml"

	for options, want := range map[string]string{
		`null`: "-i | localhost,",
		`{"tags": "", "skip_tags": null, "modulepath": []}`: "-i | localhost,",
		`{"tags": "a,b", "skip_tags": 7, "modulepath": "/m"}`: "-i | localhost, | " +
			"--module-path=/m | --skip-tags=7 | --tags=a,b",
		`{"tags": "--check", "skip_tags": "a b; $(c) --diff"}`: "-i | localhost, | " +
			"--skip-tags=a b; $(c) --diff | --tags=--check",
		`{"inventory": "--check"}`:            "-i | %/--check",
		`{"inventory": "../my hosts"}`:        "-i | %/../my hosts",
		`{"inventory": "/etc/ansible/hosts"}`: "-i | /etc/ansible/hosts",
	} {
		job := toolJob(t, config("- hosts: all")+`, "options": `+options, showArguments)
		want = strings.ReplaceAll("% | "+want+files, "%", "@/heat-config-ansible")

		testkit.Equal(t, options, linesOf(job, resultOf(t, ansible{}, job)), want)
		playbook := testkit.Read(t, job.WorkDir+"/heat-config-ansible/id_playbook.yaml")
		testkit.Equal(t, "playbook", playbook, "- hosts: all")
	}
}

func TestAnsiblesVariablesFromTheImage(t *testing.T) {
	job := toolJob(t, config("x")+`, "options": {"callback_plugins": "/plugins"}`,
		`printf '%s\n' "$PWD" "$2" "$ANSIBLE_CALLBACK_PLUGINS"`)
	job.Env = job.Env.With("HEAT_ANSIBLE_WORKING", job.WorkDir+"/mine").With("HEAT_ANSIBLE_INVENTORY", "/hosts")

	testkit.Equal(t, "output", linesOf(job, resultOf(t, ansible{}, job)), "@/mine | /hosts | /plugins")
}

func TestAnEmptyPlaybookNeedsNoAnsible(t *testing.T) {
	job := toolJob(t, config(""), "exit 1")

	testkit.Equal(t, "status", deployment.StatusOf(resultOf(t, ansible{}, job)), "0")
}

func TestInputsAreDataToAnsible(t *testing.T) {
	job := toolJob(t, config("x")+`, "inputs": [
		{"name": "plain", "type": "String", "value": "no: \"1\"\n\u00e9"},
		{"name": "jinja", "type": "String", "value": "{{ 6 * 7 }}"},
		{"name": "untyped", "type": "String", "value": ["a", true]},
		{"name": "nested", "type": "Json", "value": {"{# k #}": ["{% x %}", 1e20, 9007199254740993, true, null, {}]}},
		{"name": "unset"},
		{"name": "heat_outputs_path", "value": "/elsewhere"}]`, "cat id_variables.yaml")

	want := `"heat_config_id": "id"
"plain": "no: \"1\"\né"
"jinja": !unsafe "{{ 6 * 7 }}"
"untyped": "['a', True]"
"nested":
    !unsafe "{# k #}": [!unsafe "{% x %}", !!float 1e+20, 9007199254740993, true, null, {}]
"unset": ""
"heat_outputs_path": "` + job.WorkDir + `/output"
`
	testkit.Equal(t, "variables", stdoutOf(resultOf(t, ansible{}, job)), want)
}
