package cfninit

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/cabundle"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// applyCommands runs the commands in the order of their names. A command's text often holds a password, so only
// its name is ever shown.
func (r *run) applyCommands(ctx context.Context, commands jsondoc.Value) error {
	for _, name := range slices.Sorted(slices.Values(keysOf(commands))) {
		if err := r.applyCommand(ctx, name, commands.Get(name)); err != nil {
			return err
		}
	}

	return nil
}

func (r *run) applyCommand(ctx context.Context, name string, spec jsondoc.Value) error {
	who := fmt.Sprintf("the command %q", name)
	args := argumentsOf(spec.Get("command"))
	test := argumentsOf(spec.Get("test"))
	if len(args) == 0 {
		return r.tolerate(ctx, fmt.Errorf("%s is skipped: it has no `command`", who))
	}

	// A test is a command too, so a dry run leaves it out.
	if r.DryRun != nil && len(test) > 0 {
		who += " if its test passes"
	}
	if !r.step("run %s", who) {
		r.changed[item{section: "commands", name: name}] = true

		return nil
	}

	program := Program{Env: r.environmentOf(spec), Dir: r.expandHome(ctx, spec.Get("cwd").Text())}
	if _, err := os.Stat(program.Dir); err != nil && program.Dir != "" {
		return r.tolerate(ctx, fmt.Errorf("%s is skipped, for want of its cwd: %w", who, err))
	}

	if len(test) > 0 {
		program.Args = test
		ending, err := program.Run(ctx)
		if err != nil {
			return fmt.Errorf("the test of %s: %w", who, err)
		}
		if ending.Status != 0 {
			r.Log.Info(fmt.Sprintf("%s is skipped: its test gave the status %d", who, ending.Status))

			return nil
		}
	}

	program.Args = args
	r.changed[item{section: "commands", name: name}] = true
	err := r.runCommand(ctx, who, program)
	if err != nil && ctx.Err() == nil && isTrue(spec.Get("ignoreErrors")) {
		r.Log.Warn("as ignoreErrors asks, this is ignored: " + err.Error())

		return nil
	}

	return err
}

func (r *run) runCommand(ctx context.Context, who string, program Program) error {
	ending, err := program.Run(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", who, err)
	}

	return ending.Err(who, r.Secrets)
}

// argumentsOf reads a command: a list is run directly, and text by a shell.
func argumentsOf(command jsondoc.Value) []string {
	if command.Kind() == jsondoc.Array || !command.IsSet() {
		return textsOf(command)
	}

	return Shell(command.Text())
}

// environmentOf returns a command's variables, which replace all of ours but the CA bundle's if it has any.
func (r *run) environmentOf(spec jsondoc.Value) process.Env {
	if !spec.Get("env").IsSet() {
		return r.Env
	}

	var env process.Env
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

	if account, found := r.FindUser(ctx, name); found {
		return account.Home + "/" + rest
	}

	return path
}
