package deploy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/oscollectconfig/os-collect-config/internal/apply/notify"
	"github.com/oscollectconfig/os-collect-config/internal/base/command"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// runScript is the built-in script hook. Its result is absent if ctx ended first.
func (r *Runner) runScript(ctx context.Context, d Deployment, f files, started func(int)) jsondoc.Value {
	config := d.Value.Get("config")
	if config.Kind() != jsondoc.String {
		return r.failure(d, 1, fmt.Sprintf("it is malformed: a script's config must be a string, and it is %s", config.Kind()))
	}
	env, err := d.environment()
	if err != nil {
		return r.failure(d, 1, "it is malformed: "+err.Error())
	}
	work, err := filepath.Abs(f.work())
	script, outputs := filepath.Join(work, "script"), filepath.Join(work, "output")
	if err == nil {
		err = errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o700), os.WriteFile(script, []byte(config.Text()), 0o700))
	}
	if err != nil {
		return r.failure(d, 1, "cannot write the script: "+err.Error())
	}
	c := child{env: slices.Concat(r.Env, env, []string{"heat_outputs_path=" + outputs}), files: f, keep: notify.MaxResult, started: started}
	c.argv = []string{script}
	ended, err := c.run(ctx)
	// The kernel will not run a script with no #! line, or one on a noexec file system.
	if errors.Is(err, syscall.ENOEXEC) || errors.Is(err, syscall.EACCES) || errors.Is(err, syscall.ETXTBSY) {
		c.argv = append(interpreter(config.Text()), script)
		ended, err = c.run(ctx)
	}
	if ctx.Err() != nil && err != nil {
		return jsondoc.Value{}
	}
	defer os.RemoveAll(work)
	if errors.Is(err, syscall.ENOENT) {
		return r.failure(d, 127, missingInterpreter(config.Text()))
	} else if err != nil {
		return r.failure(d, 126, "cannot start the script: "+err.Error())
	}
	var members []jsondoc.Member
	for output := range d.Value.Get("outputs").Items() {
		name := output.Get("name").Text()
		if text, ok := readOutput(outputs + "." + name); ok {
			members = append(members, jsondoc.Member{Key: name, Value: jsondoc.NewString(text)})
		}
	}
	return result(ended.stdout.String(), ended.stderr.String()+ended.note("the script"), ended.code, members...)
}

// environment returns the inputs as variables. It also vets the outputs' names, which become file names.
func (d Deployment) environment() (env []string, err error) {
	for input := range d.Value.Get("inputs").Items() {
		name := input.Get("name").Text()
		variable := name + "=" + inputText(input.Get("value"))
		switch {
		case name == "" || strings.Contains(name, "=") || strings.Contains(variable, "\x00"):
			return nil, fmt.Errorf("the input %.100q cannot be an environment variable: it has no name, a = in its name, or a NUL", name)
		case len(variable) > command.MaxVariable:
			return nil, fmt.Errorf("the input %.100q is larger than the limit of 128 KiB for an environment variable", name)
		}
		env = append(env, variable)
	}
	for output := range d.Value.Get("outputs").Items() {
		if name := output.Get("name").Text(); !isSafeName("output." + name) {
			return nil, fmt.Errorf("the output %.100q cannot be part of a file name", name)
		}
	}
	return env, nil
}

// interpreter returns the program and argument of a script's #! line, as the kernel reads it.
func interpreter(script string) []string {
	line, _, _ := strings.Cut(strings.TrimLeft(script, "\ufeff\n"), "\n")
	line, ok := strings.CutPrefix(line, "#!")
	if !ok {
		return []string{"/bin/sh"}
	}
	program, argument, _ := strings.Cut(strings.Trim(line, " \t"), " ")
	if argument = strings.TrimLeft(argument, " \t"); argument != "" {
		return []string{program, argument}
	}
	return []string{program}
}

func missingInterpreter(script string) string {
	program := interpreter(script)[0]
	if strings.HasSuffix(program, "\r") {
		return "the script has Windows (CRLF) line ends, so its #! line names no program; save it with LF"
	}
	return fmt.Sprintf("the script's interpreter %.200q is not installed", program)
}

func readOutput(path string) (string, bool) {
	f, err := textfile.Open(path)
	if err != nil {
		return "", false
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", false
	}
	text := &ends{limit: notify.MaxResult}
	_, err = io.Copy(text, f)
	return text.String(), err == nil
}
