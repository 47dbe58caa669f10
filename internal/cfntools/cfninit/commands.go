package cfninit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/cabundle"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// CallerVariable tells a cfn-init which cfn-init has called it. A command keeps it even with an env of its own.
const CallerVariable = "CFN_INIT_CALLER"

// applyCommands runs the commands in the order of their names. A command's text often holds a password, so only
// its name is ever shown.
func (r *run) applyCommands(ctx context.Context, commands jsondoc.Value) error {
	for _, command := range sortedMembers(commands) {
		if err := r.applyCommand(ctx, command.Key, command.Value); err != nil {
			return err
		}
	}

	return nil
}

func (r *run) applyCommand(ctx context.Context, name string, spec jsondoc.Value) error {
	who := fmt.Sprintf("the command %q", name)
	if err := checkCommand(spec); err != nil {
		return r.continueAfter(ctx, fmt.Errorf("%s is skipped: %w", who, err))
	}
	test := argumentsOf(spec.Get("test"))
	ran := item{section: "commands", name: name, config: r.configName}

	// A test is a command too, so a dry run leaves it out.
	if r.DryRun != nil && len(test) > 0 {
		who += " if its test passes"
	}
	if !r.step("run %s", who) {
		r.restarts.markFor(ran)

		return nil
	}

	program := Program{Env: r.environmentOf(spec), Dir: r.expandHome(ctx, spec.Get("cwd").Text())}
	if _, err := os.Stat(program.Dir); err != nil && program.Dir != "" {
		err = fmt.Errorf("%s is skipped, for want of its cwd: %w", who, err)

		return r.continueAfter(ctx, r.unlessIgnored(ctx, spec, err))
	}

	if len(test) > 0 {
		program.Args = test
		result, err := program.Run(ctx)
		if err != nil {
			return fmt.Errorf("the test of %s: %w", who, err)
		}
		if result.Status != 0 {
			r.Log.Info(fmt.Sprintf("%s is skipped: its test gave the status %d", who, result.Status))

			return nil
		}
	}

	program.Args = argumentsOf(spec.Get("command"))
	confirm := r.restarts.markFor(ran)
	err := r.runCommand(ctx, who, program)
	confirm(ran)

	return r.unlessIgnored(ctx, spec, err)
}

func checkCommand(spec jsondoc.Value) error {
	if isEmpty(spec.Get("command")) {
		return errors.New("it has no `command`")
	}
	if env := spec.Get("env"); !isMap(env) {
		return fmt.Errorf("its env must be a map, and is %s", env.Kind())
	}

	// A shell would fail on a map, and a test that fails skips its command without a failure.
	for _, key := range []string{"command", "test"} {
		if spec.Get(key).Kind() == jsondoc.Object {
			return fmt.Errorf("its %s must be text or a list, and is a map", key)
		}
	}

	_, err := choiceAt(spec, "ignoreErrors")

	return err
}

func (r *run) unlessIgnored(ctx context.Context, spec jsondoc.Value, err error) error {
	ignore, _ := choiceAt(spec, "ignoreErrors") // checkCommand has read it
	if err == nil || ctx.Err() != nil || ignore != yes {
		return err
	}

	r.Log.Warn("as ignoreErrors asks, this is ignored: " + err.Error())

	return nil
}

func (r *run) runCommand(ctx context.Context, who string, program Program) error {
	result, err := program.Run(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", who, err)
	}

	return result.Err(who, r.Secrets)
}

// argumentsOf reads a command: a list is run directly, and text by a shell.
func argumentsOf(command jsondoc.Value) []string {
	if command.Kind() == jsondoc.Array || !command.IsSet() {
		return textsOf(command)
	}

	return child.Shell(command.Text())
}

// environmentOf returns a command's variables, which replace all of ours but the CA bundle's if it has any.
func (r *run) environmentOf(spec jsondoc.Value) process.Env {
	if !spec.Get("env").IsSet() {
		return r.Env
	}

	var env process.Env
	if caller, isSet := r.Env.Lookup(CallerVariable); isSet {
		env = env.With(CallerVariable, caller)
	}
	for name, value := range spec.Get("env").Members() {
		env = append(env, name+"="+value.Text())
	}

	return cabundle.Inherit(env, r.Env)
}

// expandHome replaces a leading ~ or ~user, and leaves one that names nobody.
func (r *run) expandHome(ctx context.Context, path string) string {
	first, rest, _ := strings.Cut(path, "/")
	name, isHome := strings.CutPrefix(first, "~")
	if !isHome {
		return path
	}
	if home := r.Env.Get("HOME"); name == "" && home != "" {
		return home + "/" + rest
	}
	if name == "" {
		name = "root"
	}

	if user, found := r.findUser(ctx, name); found {
		return user.Home + "/" + rest
	}

	return path
}
