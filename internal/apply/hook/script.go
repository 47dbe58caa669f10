package hook

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// script is the built-in hook of the group of that name. The config is an executable file, inputs are
// environment variables, and the output x is the file $heat_outputs_path.x.
type script struct{}

func (script) Run(ctx context.Context, job Job) (jsondoc.Value, error) {
	d := job.Deployment
	config := d.Value.Get("config")
	if config.Kind() != jsondoc.String {
		return jsondoc.Value{}, malformed("a script's config must be a string, and it is " + string(config.Kind()))
	}

	inputs, err := inputVariables(d.Value, "")
	if err != nil {
		return jsondoc.Value{}, malformed(err.Error())
	}
	if err := checkOutputNames(d); err != nil {
		return jsondoc.Value{}, malformed(err.Error())
	}

	// The file stays after the run, since the script's error messages name it.
	path := filepath.Join(job.ScriptDir, d.ID)
	if err := writeScript(path, child.Normalize(config.Text())); err != nil {
		return jsondoc.Value{}, deployment.Fail(deployment.StatusFailed, "cannot write the script: %v", err)
	}

	dir := job.ScriptDir
	if job.user != nil {
		dir = job.user.startDir()
	}

	env := slices.Concat(job.Env, []string{"PWD=" + dir}, inputs)
	program := child.Program{
		Args:         []string{path},
		Env:          append(env, "heat_outputs_path="+job.outputsPath()),
		Dir:          dir,
		Shell:        "/bin/sh",
		IgnoreNoexec: true,
	}
	ended, err := job.run(ctx, "the script", program, nil)
	if err != nil {
		return jsondoc.Value{}, err
	}

	stderr := ended.stderr.String() + ended.signalRemark("the script")

	return job.newResult(ended.stdout.String(), stderr, ended.Status), nil
}

func writeScript(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// An earlier run may have left a daemon that is still reading the old file.
	if err := os.RemoveAll(path); err != nil {
		return err
	}

	return os.WriteFile(path, []byte(text), 0o700)
}

// inputVariables returns a deployment's inputs as an environment, with prefix before each name.
func inputVariables(item jsondoc.Value, prefix string) ([]string, error) {
	var env []string
	for input := range item.Get("inputs").Items() {
		name := input.Get("name").Text()
		variable := prefix + name + "=" + deployment.InputText(input.Get("value"))

		if name == "" || strings.Contains(name, "=") || strings.Contains(variable, "\x00") {
			return nil, fmt.Errorf(
				"the input %.100q cannot be an environment variable: it has no name, a = in its name, or a NUL", name)
		}
		if len(variable) > child.MaxVariable {
			return nil, fmt.Errorf(
				"the input %.100q is larger than the limit of 128 KiB for an environment variable", name)
		}

		env = append(env, variable)
	}

	return env, nil
}
