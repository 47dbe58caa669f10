package hook

import (
	"fmt"
	"slices"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestWhatAHookAnswers(t *testing.T) {
	const success = `{"deploy_stdout":"","deploy_stderr":"","deploy_status_code":0}`

	tests := map[string]struct {
		commands string
		want     string
	}{
		"outputs":            {commands: `echo ' {"a": 1}'; echo noise >&2`, want: `{"a":1}`},
		"nothing":            {commands: `echo`, want: success},
		"a failure":          {commands: `echo '{"deploy_status_code": 2}'`, want: `{"deploy_status_code":2}`},
		"a failure, failing": {commands: `echo '{"deploy_status_code": 2}'; exit 5`, want: `{"deploy_status_code":2}`},
		"bad UTF-8":          {commands: `printf '{"a": "\377"}'`, want: `{"a":"\ufffd"}`},
	}
	for name, test := range tests {
		response, err := install(t, "tool", test.commands).Run(t.Context(), scriptJob(t, ""))

		testkit.Check(t, err)
		testkit.Equal(t, name, response.Compact(), test.want)
	}
}

func TestAHookThatGivesNoResult(t *testing.T) {
	tests := map[string]struct {
		commands string
		status   int
		reason   string
		stdout   string
		stderr   string
	}{
		"it fails in silence": {commands: `echo why >&2; exit 5`, status: 5, reason: "with status 5", stderr: "why\n"},
		"it claims success":   {commands: `printf {}; exit 5`, status: 5, reason: "with status 5", stdout: "{}"},
		"it prints text":      {commands: `printf done`, status: 1, reason: "is unreadable", stdout: "done"},
		"it prints a list":    {commands: `printf '[]'`, status: 1, reason: "not a JSON object", stdout: "[]"},
		"it is killed": {
			commands: `kill -KILL $$`,
			status:   137,
			reason:   "with status 137",
			stderr:   "os-collect-config deploy: the hook was ended by signal SIGKILL\n",
		},
	}
	for name, test := range tests {
		_, err := install(t, "tool", test.commands).Run(t.Context(), scriptJob(t, ""))

		failure := asFailure(t, err)
		testkit.Equal(t, name+": status", failure.Status, test.status)
		testkit.Equal(t, name+": stdout", failure.Stdout, test.stdout)
		testkit.Equal(t, name+": stderr", failure.Stderr, test.stderr)
		testkit.Contains(t, failure.Reason, "/tool ", test.reason)
	}
}

func TestAHookThatCannotStart(t *testing.T) {
	notExecutable := program{path: testkit.Write(t, t.TempDir()+"/tool", "text")}
	job := scriptJob(t, "")

	_, err := notExecutable.Run(t.Context(), job)
	testkit.Equal(t, "status", asFailure(t, err).Status, deployment.StatusCannotStart)
	testkit.Equal(t, "reason", err.Error(), "cannot start the hook "+notExecutable.path+": permission denied")

	job.WorkDir += "/gone"
	_, err = notExecutable.Run(t.Context(), job)
	testkit.Contains(t, asFailure(t, err).Reason, "cannot write the input of the hook")
}

func TestAnAnswerThatWasCutIsNotParsed(t *testing.T) {
	stdout := &HeadTail{limit: 2}
	_, _ = stdout.Write([]byte("{ }"))

	_, err := parseResponse(deployment.Deployment{}, stdout)

	testkit.Equal(t, "error", fmt.Sprint(err), "it is larger than the limit of 64 MiB")
}

func TestOnlyHeatAgentsHooksGetPythonsForm(t *testing.T) {
	const inputs = `"inputs": [{"name": "a", "type": "String", "value": {"k": [null]}},
		{"name": "b", "type": "Json", "value": {"k": [null]}}, {"name": "c", "type": "String", "value": "it's"}]`

	for name, want := range map[string]string{
		"docker-compose": `{'k': [None]}`,
		"script":         `{'k': [None]}`,
		"my-own":         `{"k": [null]}`,
	} {
		given := resultOf(t, install(t, name, "cat"), newJob(t, inputs))

		got := slices.Collect(given.Get("inputs").Items())
		testkit.Equal(t, name+": a map as a String", got[0].Get("value"), jsondoc.NewString(want))
		testkit.Equal(t, name+": a map as Json", got[1].Get("value").Compact(), `{"k":[null]}`)
		testkit.Equal(t, name+": a string", got[2].Get("value").Text(), "it's")
	}
}

func TestStatusOf(t *testing.T) {
	for result, want := range map[string]string{
		`{}`:                           "0",
		`{"deploy_status_code": null}`: "0",
		`{"deploy_status_code": "7"}`:  "7",
		`{"deploy_status_code": 1234567890123456789012345}`: "12345678901234567890",
	} {
		testkit.Equal(t, result, deployment.StatusOf(testkit.JSON(t, result)), want)
	}
}
