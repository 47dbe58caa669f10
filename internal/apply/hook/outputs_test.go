package hook

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAnOutputThatCannotGoWholeFailsTheDeployment(t *testing.T) {
	for commands, want := range map[string]string{
		`seq 300000 >$out`:       "it is larger than Heat's limit",
		`seq 160000 >$out`:       "at most 1020 KiB of JSON",
		`printf 'caf\351' >$out`: "it is not UTF-8 text",
		`mkdir $out`:             "it is not a regular file",
		`mkfifo $out`:            "it is not a regular file",
		`ln -s nowhere $out`:     "no such file",
	} {
		text := "out=$heat_outputs_path.list; printf kept >$heat_outputs_path.other; " + commands
		job := newJob(t, config(text)+`, "outputs": [{"name": "list"}, {"name": "other"}, {"name": "unwritten"}]`)

		result := deployment.ForHeat(resultOf(t, script{}, job), job.Deployment)

		testkit.Equal(t, commands, deployment.StatusOf(result), "1")
		testkit.Contains(t, stderrOf(result), `the output "list" cannot be sent whole`, want)
		testkit.Equal(t, "it is sent", result.Get("list").IsSet(), false)
		testkit.Equal(t, "the other", result.Get("other").Text(), "kept")
	}
}

func TestAHooksOutputThatIsNotTextFailsTheDeployment(t *testing.T) {
	for key, want := range map[string]string{"list": "1", "deploy_stdout": "0"} {
		hook := install(t, "tool", `printf '{"`+key+`": "caf\351"}'`)

		result := resultOf(t, hook, newJob(t, `"outputs": [{"name": "list"}]`))

		testkit.Equal(t, key, deployment.StatusOf(result), want)
	}
}

func TestOutputsUnderAnotherUser(t *testing.T) {
	private := testkit.Write(t, t.TempDir()+"/private", "root's own")

	for name, test := range map[string]struct {
		write        func(path string) error
		want, status string
	}{
		"written by sudo": {
			write:  func(path string) error { return os.WriteFile(path, []byte("by root"), 0o600) },
			want:   "by root",
			status: "0",
		},
		"a link":      {write: func(path string) error { return os.Symlink(private, path) }, status: "1"},
		"a hard link": {write: func(path string) error { return os.Link(private, path) }, status: "1"},
	} {
		job := userJob(t, `"nobody"`, "true")
		job.Started = func(process.ID) {
			testkit.Check(t, test.write(filepath.Join(job.WorkDir, userDirLink, "work/output.own")))
		}

		result := resultOf(t, script{}, job)

		testkit.Equal(t, name, result.Get("own").Text(), test.want)
		testkit.Equal(t, name+": status", deployment.StatusOf(result), test.status)
		testkit.Equal(t, name+" is named", strings.Contains(stderrOf(result), `"own"`), test.status == "1")
	}
}

func TestANearMissOfUserOrSecretInputsRunsNothing(t *testing.T) {
	for option, meant := range map[string]string{
		"secret_input": "secret_inputs", "secretInputs": "secret_inputs", "secret-inputs": "secret_inputs",
		"secrets": "secret_inputs", "User": "user", "users": "user", "usr": "user", "run_as": "user",
		"timeuot": "", "owner": "", "on_replace": "",
	} {
		result := resultOf(t, script{}, newJob(t, config("echo ran")+`, "options": {"`+option+`": "x"}`))

		testkit.Equal(t, option+" ran", stdoutOf(result) != "", meant == "")
		testkit.Equal(t, option+" is named", strings.Contains(stderrOf(result), "mean "+meant+"?"), meant != "")
	}
}

func TestAToolIsFoundWhereItsOwnPackagesPutIt(t *testing.T) {
	ownPath := testkit.Write(t, t.TempDir()+"/tool", "#!/bin/sh\n")
	packaged := tool{name: "not-on-path", variable: "CMD", ownPath: ownPath}

	path, _ := packaged.find(nil)
	testkit.Equal(t, "path", path, packaged.ownPath)

	_, err := packaged.find([]string{"CMD=another"})
	testkit.Contains(t, asFailure(t, err).Reason, "another is not installed")
}
