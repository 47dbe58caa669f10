package hook

import (
	"os"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAScriptGetsItsInputsAndGivesItsOutputs(t *testing.T) {
	const text = `#!/bin/sh
printf '%s|' "$text" "$flag" "$map" "$none" > "$heat_outputs_path.inputs"
: > "$heat_outputs_path.empty"
echo unasked > "$heat_outputs_path.other"
echo out
echo first > /dev/stderr
echo second > /dev/stderr
exit 7`
	job := newJob(t, config(text)+`,
		"inputs": [{"name": "text", "value": "a b"}, {"name": "flag", "value": true},
			{"name": "map", "type": "String", "value": {"a": [null, false]}}, {"name": "none", "value": null},
			{"name": "heat_outputs_path", "value": "/nowhere"}],
		"outputs": [{"name": "inputs"}, {"name": "empty"}, {"name": "unwritten"}]`)

	result := resultOf(t, script{}, job)

	testkit.Equal(t, "result", result.Compact(), `{"inputs":"a b|True|{\"a\": [null, false]}||","empty":"",`+
		`"deploy_stdout":"out\n","deploy_stderr":"first\nsecond\n","deploy_status_code":7}`)

	stdout, stderr := job.Logs.Read()
	testkit.Equal(t, "log of stdout", stdout, "out\n")
	testkit.Equal(t, "log of stderr", stderr, "first\nsecond\n")
}

func TestAScriptRunsInTheFolderWhereItStays(t *testing.T) {
	const text = "#!/bin/sh\npwd; echo $0; cat"
	job := scriptJob(t, text)
	path := job.ScriptDir + "/id"

	result := resultOf(t, script{}, job)

	testkit.Equal(t, "folder and name", stdoutOf(result), job.ScriptDir+"\n"+path+"\n")
	testkit.Equal(t, "script", testkit.Read(t, path), text)

	for file, want := range map[string]os.FileMode{job.ScriptDir: 0o700, path: 0o700, job.Logs.Stdout: 0o600} {
		info, err := os.Stat(file)
		testkit.Check(t, err)
		testkit.Equal(t, "mode of "+file, info.Mode().Perm(), want)
	}
}

func TestHowAScriptIsStartedAndEnds(t *testing.T) {
	tests := map[string]struct {
		text   string
		status string
		stderr string
	}{
		"no #! line":           {text: "exit 3", status: "3"},
		"a mark before it":     {text: "\ufeff#!/bin/false\nexit 3", status: "1"},
		"a blank line before":  {text: "\n#! /bin/sh \nfalse\nexit 3", status: "3"},
		"a tab in the #! line": {text: "\n#!/bin/sh\t -e\nfalse\nexit 3", status: "1"},
		"killed":               {text: "kill -KILL $$", status: "137", stderr: "script was ended by signal SIGKILL"},
		"no such interpreter":  {text: "#!/no/such -x\n", status: "127", stderr: `"/no/such" is not installed`},
		"Windows line ends":    {text: "#!/bin/sh -e\r\ntrue\r\nexit 3\r\n", status: "3"},
		"a comment before it":  {text: "# Licence\n#!/bin/bash -e\nfalse\nexit 3", status: "1"},
		"a space before it":    {text: " #!/bin/bash -e\nfalse\nexit 3", status: "1"},
		"a folder to run it":   {text: "#!/\n", status: "126", stderr: "cannot start the script: permission denied"},
	}
	for name, test := range tests {
		result := resultOf(t, script{}, scriptJob(t, test.text))

		testkit.Equal(t, name+": status", deployment.StatusOf(result), test.status)
		testkit.Equal(t, name+": stderr is empty", stderrOf(result) == "", test.stderr == "")
		testkit.Contains(t, stderrOf(result), test.stderr)
	}
}

func withInput(name, value string) string {
	return `"config": "#!/bin/sh\n", "inputs": [{"name": "` + name + `", "value": "` + value + `"}]`
}

func TestAMalformedScriptIsNotStarted(t *testing.T) {
	tooLong := strings.Repeat("secret", child.MaxVariable)[:child.MaxVariable-len("a=")+1]

	tests := []struct {
		members string
		want    string
	}{
		{members: `"config": {}`, want: "config must be a string"},
		{members: withInput("", "secret"), want: `the input "" cannot be`},
		{members: withInput("a=b", "secret"), want: `the input "a=b" cannot be`},
		{members: withInput("a", `secret\u0000`), want: `the input "a" cannot be`},
		{members: withInput("a", tooLong), want: `the input "a" is larger than the limit`},
		{members: `"config": "", "outputs": [{"name": "../a"}]`, want: `the output "../a" cannot be`},
	}
	for _, test := range tests {
		job := newJob(t, test.members)
		job.Started = func(process.ID) { t.Errorf("%s, and yet it was started", test.want) }

		_, err := script{}.Run(t.Context(), job)

		testkit.Equal(t, "status", asFailure(t, err).Status, deployment.StatusFailed)
		testkit.Contains(t, err.Error(), "it is malformed: ", test.want)
		testkit.Lacks(t, err.Error(), "secret")
	}
}

func TestTheLongestInputFits(t *testing.T) {
	job := newJob(t, withInput("a", strings.Repeat("x", child.MaxVariable-len("a="))))

	testkit.Equal(t, "status", deployment.StatusOf(resultOf(t, script{}, job)), "0")
}

func TestAFileThatCannotBeWrittenIsNamed(t *testing.T) {
	file := testkit.Write(t, t.TempDir()+"/file", "")
	gone := t.TempDir() + "/gone/log"

	tests := []struct {
		spoil func(*Job)
		want  string
	}{
		{spoil: func(job *Job) { job.ScriptDir = file }, want: "cannot write the script: mkdir " + file},
		{spoil: func(job *Job) { job.Logs.Stdout = gone }, want: "cannot start the script: open " + gone},
		{spoil: func(job *Job) { job.Logs.Stderr = gone }, want: "cannot start the script: open " + gone},
	}
	for _, test := range tests {
		job := scriptJob(t, "#!/bin/sh\n")
		test.spoil(&job)

		_, err := script{}.Run(t.Context(), job)

		testkit.Contains(t, asFailure(t, err).Reason, test.want)
	}
}

func TestLongLogsAndErrorOutputsKeepTheirEnds(t *testing.T) {
	const text = `#!/bin/sh
long() { printf start; head -c 1100000 /dev/zero | tr '\0' x; printf end; }
long; long >&2; long > "$heat_outputs_path.long"`

	result := resultOf(t, script{}, newJob(t, config(text)+`, "outputs": [{"name": "long", "error_output": true}]`))

	middle := strings.Repeat("x", deployment.MaxResult/2)
	want := "start" + middle[len("start"):] + deployment.Cut + middle[len("end"):] + "end"
	for _, key := range []string{"deploy_stdout", "deploy_stderr", "long"} {
		testkit.Equal(t, key+" is its start and its end", result.Get(key).Text() == want, true)
	}
}
