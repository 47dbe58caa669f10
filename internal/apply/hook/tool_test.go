package hook

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// showArguments is a stand-in that prints its folder and its arguments, one to a line.
const showArguments = `printf '%s\n' "$PWD" "$@"`

// toolJob returns a job whose PATH has nothing but a stand-in for each tool, which runs the given commands.
func toolJob(t *testing.T, members, commands string) Job {
	job := newJob(t, members)
	for _, name := range []string{"ansible-playbook", "puppet", "os-apply-config"} {
		testkit.Write(t, job.WorkDir+"/bin/"+name, "#!/bin/sh\nPATH=/usr/bin:/bin\n"+commands)
	}
	job.Env = job.Env.With("PATH", job.WorkDir+"/bin").With("HEAT_PUPPET_HIERA_DATADIR", job.WorkDir+"/hiera")

	return job
}

// linesOf returns a result's standard output on one line, with @ for the job's folder.
func linesOf(job Job, result jsondoc.Value) string {
	return strings.NewReplacer(job.WorkDir, "@", "\n", " | ").Replace(strings.TrimSpace(stdoutOf(result)))
}

func forEachTool(t *testing.T, test func(t *testing.T, h Hook, used tool)) {
	t.Run("ansible", func(t *testing.T) { test(t, ansible{}, ansible{}.tool()) })
	t.Run("puppet", func(t *testing.T) { test(t, puppet{}, puppet{}.tool()) })
}

func TestAToolThatIsMissingFailsTheDeployment(t *testing.T) {
	forEachTool(t, func(t *testing.T, h Hook, used tool) {
		job := toolJob(t, config("x"), "")
		path := job.WorkDir + "/bin/" + used.name
		testkit.Equal(t, "missing at first", IsMissing(h, job.Env), false)

		testkit.Write(t, path, "#!/gone/python3\n")
		result := resultOf(t, h, job)
		testkit.Equal(t, "status", deployment.StatusOf(result), "127")
		testkit.Contains(t, stderrOf(result), path+` cannot run, since its interpreter "/gone/python3"`)

		testkit.Check(t, os.Remove(path))
		result = resultOf(t, h, job)
		testkit.Equal(t, "status", deployment.StatusOf(result), "127")
		testkit.Contains(t, stderrOf(result), used.name+" is not installed", used.variable)
		testkit.Equal(t, "missing", IsMissing(h, job.Env), true)

		job.Env = job.Env.With(used.variable, testkit.Write(t, job.WorkDir+"/elsewhere", "#!/bin/sh\necho found\n"))
		testkit.Equal(t, "by its variable", stdoutOf(resultOf(t, h, job)), "found\n")
	})
}

func TestAToolsResult(t *testing.T) {
	forEachTool(t, func(t *testing.T, h Hook, used tool) {
		two := "2"
		if used.name == "puppet" {
			two = "0"
		}

		for commands, want := range map[string]struct{ status, stderr string }{
			"echo careful >&2":        {status: "0", stderr: "careful"},
			"exit 2":                  {status: two},
			"echo broken >&2; exit 6": {status: "6", stderr: "broken"},
			"exit 4":                  {status: "4", stderr: used.name + " failed with status 4; deploy_stdout"},
			"kill -KILL $$":           {status: "137", stderr: used.name + " was ended by signal SIGKILL"},
		} {
			job := toolJob(t, config("x")+`, "outputs": [{"name": "a"}, {"name": "b"}]`,
				`echo out; printf one > "$DIR/output.a"; `+commands)
			result := resultOf(t, h, job)

			testkit.Equal(t, commands, deployment.StatusOf(result), want.status)
			testkit.Contains(t, stderrOf(result), want.stderr)
			testkit.Equal(t, "log", testkit.Read(t, job.Logs.Stdout), "out\n")
			testkit.Equal(t, "a", result.Get("a").Text(), "one")
			testkit.Equal(t, "b", result.Get("b").Kind(), jsondoc.Absent)
		}

		job := toolJob(t, config("x"), "exec sleep 600")
		job.Timeout = 10 * time.Millisecond
		testkit.Equal(t, "after its timeout", deployment.StatusOf(resultOf(t, h, job)), "124")
	})
}

func TestAToolsFilesArePrivateAndClaimedFirst(t *testing.T) {
	forEachTool(t, func(t *testing.T, h Hook, _ tool) {
		job := toolJob(t, config("x")+`, "name": "n", "options": {"enable_hiera": true}`, "")
		var claimed []string
		job.TrackFile = func(path string) error {
			_, err := os.Stat(path)
			testkit.Equal(t, path+" is yet to be written", errors.Is(err, os.ErrNotExist), true)
			claimed = append(claimed, path)

			return nil
		}
		testkit.Equal(t, "status", deployment.StatusOf(resultOf(t, h, job)), "0")

		written, _ := filepath.Glob(job.WorkDir + "/h*/*")
		testkit.Equal(t, "files", len(written), 2)
		testkit.Contains(t, strings.Join(claimed, " "), written...)
		for _, path := range written {
			testkit.Equal(t, path, modeOf(t, path), 0o600)
			testkit.Equal(t, "its folder", modeOf(t, filepath.Dir(path)), 0o700)
		}

		job.TrackFile = func(string) error { return errors.New("the disk is full") }
		testkit.Contains(t, stderrOf(resultOf(t, h, job)), "cannot write its files: the disk is full")
	})
}

func modeOf(t *testing.T, path string) os.FileMode {
	info, err := os.Stat(path)
	testkit.Check(t, err)

	return info.Mode().Perm()
}

func TestWhatNoToolIsGiven(t *testing.T) {
	forEachTool(t, func(t *testing.T, h Hook, _ tool) {
		long := strings.Repeat("x", maxOption+1)
		for members, want := range map[string]string{
			`"config": {"a": 1}`:                                 "must be a string, and it is an object",
			`"config": "x", "outputs": [{"name": "../x"}]`:       "cannot be part of a file name",
			`"config": "x", "options": {"tags": ["a"]}`:          "its option tags must be a string, and it is a list",
			`"config": "x", "options": {"modulepath": "\u0000"}`: "its option modulepath has a NUL",
			`"config": "x", "options": {"tags": "` + long + `"}`: "larger than the limit of 64 KiB",
		} {
			result := resultOf(t, h, toolJob(t, members, "echo ran"))

			testkit.Equal(t, "status", deployment.StatusOf(result), "1")
			testkit.Equal(t, "output", stdoutOf(result), "")
			testkit.Contains(t, stderrOf(result), want)
		}
	})
}
