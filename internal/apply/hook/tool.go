package hook

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A tool is the program that does a built-in group's work.
type tool struct {
	name string
	// variable may name another program, as it does for heat-agents.
	variable string
	// ownPath is where its makers' packages put it, if that is not on a service's PATH.
	ownPath string
	// alsoSuccess is a status that counts as 0.
	alsoSuccess int
}

// find returns the tool's path in full, or a *Failure.
func (t tool) find(env process.Env) (string, error) {
	name := cmp.Or(env.Get(t.variable), t.name)
	path := child.Find(name, env)
	if path == "" && name == t.name && t.ownPath != "" {
		path = child.Find(t.ownPath, env)
	}
	if path == "" {
		return "", deployment.Fail(deployment.StatusNotFound,
			"%.200s is not installed, or is not on the agent's PATH; "+
				"install it, or give its path in the variable %s", name, t.variable)
	}

	if interpreter, missing := child.MissingInterpreter(path, env); missing {
		return "", deployment.Fail(deployment.StatusNotFound,
			"%s cannot run, since its interpreter %.200q is not installed",
			path, interpreter)
	}

	return filepath.Abs(path)
}

// A call is one run of a tool.
type call struct {
	argv []string
	// env is added to the job's.
	env []string
	// dir is its working folder, or "" for ours.
	dir string
}

// program returns the call as it is run for job.
func (c call) program(job Job) child.Program {
	program := child.Program{Args: c.argv, Env: slices.Concat(job.Env, c.env), Dir: c.dir}
	if c.dir != "" {
		program.Env = program.Env.With("PWD", c.dir)
	}
	if job.user != nil {
		program.User = &job.user.Credential
	}

	// Ansible and Puppet keep files of their own there.
	if job.user != nil && !job.user.hasWritableHome() {
		program.Env = program.Env.With("HOME", job.user.dir)
	}

	return program
}

// run runs the tool, and returns its result with the outputs that it wrote.
func (t tool) run(ctx context.Context, job Job, c call) (jsondoc.Value, error) {
	ended, err := job.run(ctx, c.argv[0], c.program(job), nil)
	if err != nil {
		return jsondoc.Value{}, err
	}

	status := ended.Status
	stderr := ended.stderr.String()
	switch {
	case status == 0 || status == t.alsoSuccess:
		status = 0
	case ended.Signal != 0:
		stderr += ended.signalRemark(t.name)
	case stderr == "":
		// Ansible reports a failed task on standard output alone.
		remark := fmt.Sprintf("%s failed with status %d; deploy_stdout has its output", t.name, status)
		stderr = deployment.Remark(remark)
	}

	return job.newResult(ended.stdout.String(), stderr, status), nil
}

// folder returns the folder that variable names, or else fallback, in full.
func (j Job) folder(variable, fallback string) (string, error) {
	dir, err := filepath.Abs(cmp.Or(j.Env.Get(variable), fallback))
	if err != nil {
		return "", deployment.Fail(deployment.StatusFailed, "cannot find the folder in %s: %v", variable, err)
	}

	return dir, nil
}

// writeFile writes a file that only we may read, and that stays for as long as the config does.
func (j Job) writeFile(path string, data []byte) error {
	err := j.TrackFile(path)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err == nil {
		err = durable.WriteVolatile(path, data, fileMode)
	}
	if err != nil {
		return deployment.Fail(deployment.StatusFailed, "cannot write its files: %v", err)
	}

	return nil
}

// configText returns a config that must be text, and checks the outputs that go with it.
func (j Job) configText(what string) (string, error) {
	config := j.Deployment.Value.Get("config")
	if config.IsSet() && config.Kind() != jsondoc.String {
		return "", malformed(what + " must be a string, and it is " + string(config.Kind()))
	}
	if err := checkOutputNames(j.Deployment); err != nil {
		return "", malformed(err.Error())
	}

	return config.Text(), nil
}

// withPythonInputs returns the deployment as heat-agents hands it to its own hooks.
func (j Job) withPythonInputs() jsondoc.Value {
	return deployment.ConvertStringInputs(j.Deployment.Value, deployment.PythonLiteral)
}
