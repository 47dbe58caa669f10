package hook

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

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
	if err := writeScript(path, config.Text()); err != nil {
		return jsondoc.Value{}, deployment.Fail(deployment.StatusFailed, "cannot write the script: %v", err)
	}

	dir := job.ScriptDir
	if job.user != nil {
		dir = job.user.startDir()
	}

	process := invocation{
		job:  job,
		argv: []string{path},
		dir:  dir,
		env:  slices.Concat(job.Env, []string{"PWD=" + dir}, inputs),
		keep: deployment.MaxResult,
	}
	process.env = append(process.env, "heat_outputs_path="+job.outputsPath())

	ended, err := process.run(ctx)
	// The kernel will not run a script with no #! line, or one on a noexec file system.
	if errors.Is(err, syscall.ENOEXEC) || errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.ETXTBSY) {
		process.argv = append(interpreter(config.Text()), path)
		ended, err = process.run(ctx)
	}

	switch {
	case err != nil && ctx.Err() != nil:
		return jsondoc.Value{}, err
	case errors.Is(err, syscall.ENOENT):
		return jsondoc.Value{}, missingInterpreter(config.Text())
	case err != nil:
		return jsondoc.Value{}, deployment.Fail(deployment.StatusCannotStart, "cannot start the script: %v", err)
	case ended.cutShort != nil:
		return jsondoc.Value{}, ended.failure()
	}

	stderr := ended.stderr.String() + ended.signalRemark("the script")

	return deployment.NewResult(ended.stdout.String(), stderr, ended.status, job.readOutputs()...), nil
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

func checkOutputNames(d deployment.Deployment) error {
	for output := range d.Value.Get("outputs").Items() {
		name := output.Get("name").Text()
		if !deployment.IsFileName("output." + name) {
			return fmt.Errorf("the output %.100q cannot be part of a file name", name)
		}
	}

	return nil
}

// readOutputs returns those of the deployment's outputs that were written.
func (j Job) readOutputs() []jsondoc.Member {
	var outputs []jsondoc.Member
	for output := range j.Deployment.Value.Get("outputs").Items() {
		name := output.Get("name").Text()
		if text, written := readEnds(j.outputsPath()+"."+name, j.user.open); written {
			outputs = append(outputs, jsondoc.Member{Key: name, Value: jsondoc.NewString(text)})
		}
	}

	return outputs
}

// interpreter returns the program and argument of a script's #! line, as the kernel reads it.
func interpreter(script string) []string {
	script = strings.TrimLeft(script, "\ufeff\n")
	line, _, _ := strings.Cut(script, "\n")
	line, ok := strings.CutPrefix(line, "#!")
	if !ok {
		return []string{"/bin/sh"}
	}

	const blanks = " \t"
	line = strings.Trim(line, blanks)
	end := strings.IndexAny(line, blanks)
	if end < 0 {
		return []string{line}
	}

	return []string{line[:end], strings.TrimLeft(line[end:], blanks)}
}

func missingInterpreter(script string) *deployment.Failure {
	program := interpreter(script)[0]
	if strings.HasSuffix(program, "\r") {
		return deployment.Fail(deployment.StatusNotFound,
			"the script has Windows (CRLF) line ends, so its #! line names no program; save it with LF")
	}

	return deployment.Fail(deployment.StatusNotFound, "the script's interpreter %.200q is not installed", program)
}
