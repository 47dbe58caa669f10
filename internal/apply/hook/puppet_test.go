package hook

import (
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestPuppetsArguments(t *testing.T) {
	const start = "@/heat-config-puppet | apply | --color=false | --detailed-exitcodes | --logdest=console | "

	for options, want := range map[string]string{
		`{}`: "",
		`{"modulepath": "/a:/b", "tags": "--noop; $(x)"}`:   "--modulepath=/a:/b | --tags=--noop; $(x) | ",
		`{"enable_debug": true, "enable_verbose": "True"}`:  "--debug | --verbose | ",
		`{"enable_debug": "false", "enable_verbose": null}`: "",
	} {
		job := toolJob(t, config("notice(1)")+`, "options": `+options, showArguments)

		testkit.Equal(t, options, linesOf(job, resultOf(t, puppet{}, job)), start+want+"@/heat-config-puppet/id.pp")
		testkit.Equal(t, "manifest", testkit.Read(t, job.WorkDir+"/heat-config-puppet/id.pp"), "notice(1)")
	}
}

func TestInputsAreFactsOrHieraData(t *testing.T) {
	const (
		members = `"config": "x", "name": "web 1", "inputs": [
			{"name": "a", "type": "String", "value": "%{b}"}, {"name": "b", "type": "Json", "value": [1, "x"]}]`
		show = `env | grep ^FACTER_ | LC_ALL=C sort; cat "$DIR/hiera/heat_config_web 1.json"`

		inputs = `FACTER_a=%{b} | FACTER_b=[1, "x"] | `
		name   = "FACTER_deploy_config_name=web 1 | "
		always = "FACTER_fqdn=web.example.test | FACTER_heat_outputs_path=@/output"
		data   = ` | {"a": "%{literal('%')}{b}", "b": [1, "x"]}`
	)

	for options, want := range map[string]string{
		`{}`:                       inputs + always,
		`{"enable_hiera": true}`:   inputs + name + always + data,
		`{"enable_facter": false}`: always,
		`{"enable_facter": false, "enable_hiera": true}`: name + always + data,
	} {
		job := toolJob(t, members+`, "options": `+options, show)
		testkit.Write(t, job.WorkDir+"/bin/hostname", "#!/bin/sh\n[ $1 = -f ] && echo web.example.test\n")

		testkit.Equal(t, options, linesOf(job, resultOf(t, puppet{}, job)), want)
	}
}

func TestFacterFindsTheNameThatHostnameCannot(t *testing.T) {
	job := toolJob(t, config("x"), `echo "${FACTER_fqdn-unset}"`)
	testkit.Equal(t, "with no hostname", stdoutOf(resultOf(t, puppet{}, job)), "unset\n")

	testkit.Write(t, job.WorkDir+"/bin/hostname", "#!/bin/sh\necho unknown host; exit 1\n")
	testkit.Equal(t, "with one that fails", stdoutOf(resultOf(t, puppet{}, job)), "unset\n")
}

func TestPuppetReadsUTF8UnlessALocaleIsChosen(t *testing.T) {
	for given, want := range map[string]string{
		"LANG=": "C.UTF-8", "LANG=POSIX": "C.UTF-8", "LANG=de_DE.UTF-8": "", "LC_ALL=C": "", "LC_CTYPE=de_DE": "de_DE",
	} {
		job := toolJob(t, config("x"), `printf %s "$LC_CTYPE"`)
		job.Env = append(job.Env, given)

		testkit.Equal(t, given, stdoutOf(resultOf(t, puppet{}, job)), want)
	}
}

func TestWhatPuppetIsNotGiven(t *testing.T) {
	const hiera = `"options": {"enable_hiera": true}, `
	large := strings.Repeat("x", 128<<10)

	for members, want := range map[string]string{
		hiera + `"name": "/../../escape"`:                       "its name cannot be part of the name of a file",
		hiera + `"name": "a\nb"`:                                "its name cannot be part of the name of a file",
		hiera + `"name": "` + large[:201] + `"`:                 "longer than 200 bytes",
		`"options": {"enable_hiera": "perhaps"}`:                "its option enable_hiera must be true or false",
		`"inputs": [{"name": "a=b", "value": "x"}]`:             "cannot be an environment variable",
		`"inputs": [{"name": "big", "value": "` + large + `"}]`: "enable_facter: false and enable_hiera: true",
	} {
		result := resultOf(t, puppet{}, toolJob(t, config("x")+", "+members, "echo ran"))

		testkit.Equal(t, "output", stdoutOf(result), "")
		testkit.Contains(t, stderrOf(result), want)
	}
}
