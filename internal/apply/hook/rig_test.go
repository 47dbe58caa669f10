package hook

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// newJob returns a job for the deployment "id" with the given further members. What it runs finds the
// job's scratch folder in $DIR.
func newJob(t *testing.T, members string) Job {
	dir := t.TempDir()
	log, _ := testkit.Log()

	return Job{
		Deployment: deployment.New(testkit.JSON(t, `{"id": "id", `+members+`}`)),
		Env:        []string{"PATH=/usr/bin:/bin", "DIR=" + dir},
		ScriptDir:  filepath.Join(dir, "scripts"),
		WorkDir:    dir,
		GroupsDir:  dir,
		TrackFile:  func(string) error { return nil },
		Logs:       Logs{Stdout: dir + "/stdout", Stderr: dir + "/stderr", MaxSize: 1 << 20},
		Started:    func(process.ID) {},
		Log:        log,
	}
}

func scriptJob(t *testing.T, text string) Job { return newJob(t, config(text)) }

func config(text string) string { return `"config": ` + jsondoc.NewString(text).Compact() }

// install returns a hook called name that runs the given shell commands. A test that calls it is never
// parallel, since another test's fork could keep the file open, and so from being run.
func install(t *testing.T, name, commands string) Hook {
	return program{path: testkit.Write(t, filepath.Join(t.TempDir(), name), "#!/bin/sh\n"+commands)}
}

// resultOf returns what Heat would be told.
func resultOf(t *testing.T, h Hook, job Job) jsondoc.Value {
	t.Helper()

	result, err := Run(t.Context(), h, job)
	if err == nil {
		return result
	}

	return asFailure(t, err).Result()
}

// awaitProcess waits for a process to write its number to path, and ends it with the test.
func awaitProcess(t *testing.T, path string) process.ID {
	t.Helper()

	var line []byte
	testkit.Eventually(t, path, func() bool {
		line, _ = os.ReadFile(path)

		return strings.HasSuffix(string(line), "\n")
	})
	pid, err := strconv.Atoi(strings.TrimSpace(string(line)))
	testkit.Check(t, err)

	id := process.Of(pid)
	t.Cleanup(func() {
		if id.Alive() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})

	return id
}

func asFailure(t *testing.T, err error) *deployment.Failure {
	t.Helper()

	failure, ok := errors.AsType[*deployment.Failure](err)
	if !ok {
		t.Fatalf("the error is %v, and not a deployment.Failure", err)
	}

	return failure
}

func stdoutOf(result jsondoc.Value) string { return result.Get("deploy_stdout").Text() }
func stderrOf(result jsondoc.Value) string { return result.Get("deploy_stderr").Text() }
