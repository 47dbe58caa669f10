package hook

import (
	"os"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestUnknownOptions(t *testing.T) {
	for _, test := range []struct {
		hook          Hook
		options, want string
	}{
		{hook: script{}, options: `"timeout": 1, "user": "", "on_interrupt": ""`},
		{hook: script{}, options: `"reboot_code": 1, "secret_inputs": []`},
		{hook: script{}, options: `"reboot-code": 1`, want: "did you mean reboot_code?"},
		{hook: script{}, options: `"tags": ""`, want: "that group has on_interrupt, "},
		{hook: fallbackHook{hook: ansible{}}, options: `"tags": "", "skiptags": ""`, want: "did you mean skip_tags?"},
		{hook: puppet{}, options: `"enable_heira": true`, want: "did you mean enable_hiera?"},
		{hook: cfnInit{}, options: `"configSets": "", "strict": true`, want: "did you mean configsets?"},
		{hook: program{}, options: `"anything": 1`},
		{hook: nil, options: `"anything": 1`},
	} {
		warnings := UnknownOptions(newJob(t, `"options": {`+test.options+`}`).Deployment, test.hook)

		testkit.Equal(t, test.options, len(warnings), min(len(test.want), 1))
		for _, warning := range warnings {
			testkit.Contains(t, problem.Describe(warning), test.want)
		}
	}
}

func secretJob(t *testing.T, names, value, commands string) Job {
	return newJob(t, config(commands)+`, "options": {"secret_inputs": `+names+`},
		"inputs": [{"name": "key", "value": `+value+`}, {"name": "plain", "value": "visible"}]`)
}

func TestSecretInputs(t *testing.T) {
	for _, test := range []struct{ names, value, commands, want string }{
		{names: `["key"]`, value: `"hunter2"`, commands: "echo $key $plain", want: "*** visible\n"},
		{names: `"plain, key"`, value: `"hunter2"`, commands: "echo $key $plain", want: "*** ***\n"},
		{names: `["key"]`, value: `123456`, commands: "echo $key", want: "***\n"},
		{names: `["key"]`, value: `{"a": ["inner", true]}`, commands: `echo "$key" inner True`, want: "*** *** True\n"},
		{names: `["key"]`, value: `"line one\nline two"`, commands: "echo $key", want: "*** ***\n"},
		{names: `["key"]`, value: `"say \"é\""`, commands: `printf %s 'say \"é\"'`, want: "***"},
		{names: `["key"]`, value: `"hunter2"`, commands: "printf hun; printf ter2; printf ' hunt'", want: "*** hunt"},
		{names: `["key"]`, value: `null`, commands: "echo $plain", want: "visible\n"},
	} {
		job := secretJob(t, test.names, test.value, test.commands)
		result := deployment.ForHeat(resultOf(t, script{}, job), job.Deployment)

		testkit.Equal(t, test.value+" for Heat", stdoutOf(result), test.want)
		testkit.Equal(t, test.value+" in the log", testkit.Read(t, job.Logs.Stdout), test.want)
	}
}

func TestAMistakeInSecretInputsRunsNothing(t *testing.T) {
	for _, names := range []string{`["kye"]`, `["hunter2"]`, `{"key": true}`, `[["key"]]`, `true`} {
		result := resultOf(t, script{}, secretJob(t, names, `"hunter2"`, "echo $key"))

		testkit.Contains(t, stderrOf(result), "item 1 of its option secret_inputs")
		testkit.Lacks(t, result.Compact(), "hunter2")
	}
}

func TestMaskingLeavesAHooksAnswerReadable(t *testing.T) {
	hook := install(t, "other", `echo '{"deploy_stdout": "it is true", "done": true}'`)
	job := secretJob(t, `["key"]`, `"true"`, "")

	result := deployment.ForHeat(resultOf(t, hook, job), job.Deployment)

	testkit.Equal(t, "result", result.Compact(), `{"deploy_stdout":"it is ***","done":true}`)
}

func TestADaemonCannotLogASecretLater(t *testing.T) {
	job := secretJob(t, `["key"]`, `"hunter2"`,
		`(until [ -e $DIR/go ]; do sleep 0.05; done; seq 20000 | sed "s/^/$key/") &`)
	resultOf(t, script{}, job)

	testkit.Write(t, job.WorkDir+"/go", "")
	testkit.Eventually(t, "the daemon to print", func() bool {
		return strings.HasSuffix(testkit.Read(t, job.Logs.Stdout), "***20000\n")
	})
	testkit.Lacks(t, testkit.Read(t, job.Logs.Stdout), "hunter2")
}

func userJob(t *testing.T, user, commands string) Job {
	if os.Geteuid() != 0 {
		if os.Getenv("CI") != "" {
			t.Fatal("only root can run a script as another user")
		}
		t.Skip("only root can run a script as another user")
	}

	job := newJob(t, config(commands)+`, "options": {"user": `+user+`},
		"outputs": [{"name": "own"}, {"name": "linked"}, {"name": "pipe"}]`)
	t.Cleanup(func() { RemoveWorkDir(job.WorkDir) })

	return job
}

func TestAScriptRunsAsItsUser(t *testing.T) {
	job := userJob(t, `"nobody"`, `#!/bin/sh
echo "$(id -un) $USER $(id -G | wc -w) $(cat $CURL_CA_BUNDLE) $OS_CFN__SECRET_ACCESS_KEY" >$heat_outputs_path.own
cat $DIR/private $DIR/stdout 2>/dev/null
echo "$PWD" >/dev/stderr`)
	testkit.Write(t, job.WorkDir+"/private", "another deployment's")
	bundle := testkit.Write(t, job.WorkDir+"/bundle", "CAs")
	job.Env = append(job.Env, "OS_CONFIG_CA_BUNDLE="+bundle, "CURL_CA_BUNDLE="+bundle, "OS_CFN__SECRET_ACCESS_KEY=key")

	result := resultOf(t, script{}, job)

	testkit.Equal(t, "its output", result.Get("own").Text(), "nobody nobody 1 CAs \n")
	testkit.Lacks(t, result.Compact(), "another")
	testkit.Equal(t, "status", deployment.StatusOf(result), "0")

	dir := strings.TrimSpace(stderrOf(result))
	testkit.Contains(t, dir, userDirPrefix)
	RemoveWorkDir(job.WorkDir)
	_, err := os.Stat(dir)
	testkit.Equal(t, "its folder is gone", os.IsNotExist(err), true)
}

func TestAScriptWithNoFirstLineRunsAsItsUser(t *testing.T) {
	testkit.Equal(t, "the user", stdoutOf(resultOf(t, script{}, userJob(t, "65534", "id -u"))), "65534\n")
	testkit.Equal(t, "our own", stdoutOf(resultOf(t, script{}, userJob(t, `"root"`, "id -u"))), "0\n")
}

func TestADeploymentForAnotherUserNeverRunsAsRoot(t *testing.T) {
	for _, test := range []struct {
		hook       Hook
		user, says string
	}{
		{hook: script{}, user: `"stranger"`, says: `there is no user "stranger"`},
		{hook: script{}, user: `["nobody"]`, says: "its option user must be a string"},
		{hook: install(t, "script", "echo ran"), user: `"nobody"`, says: "would ignore its option user"},
		{hook: cfnInit{}, user: `"nobody"`, says: "needs the agent's own rights"},
		{hook: applyConfig{}, user: `"nobody"`, says: "needs the agent's own rights"},
	} {
		result := resultOf(t, test.hook, userJob(t, test.user, "echo ran"))

		testkit.Contains(t, stderrOf(result), test.says)
		testkit.Equal(t, "printed", stdoutOf(result), "")
	}
}

func TestAnImagesOwnHookKeepsItsOptionUser(t *testing.T) {
	hook := install(t, "database", `echo '{"deploy_stdout": "ran"}'`)
	job := newJob(t, `"options": {"user": "an account of the database's"}`)

	testkit.Equal(t, "printed", stdoutOf(resultOf(t, hook, job)), "ran")
}
