package hook

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// builtIn returns the groups that need no hook installed.
func builtIn() map[string]Hook {
	return map[string]Hook{
		"ansible":      ansible{},
		"apply-config": applyConfig{},
		"cfn-init":     cfnInit{},
		"puppet":       puppet{},
		"script":       script{},
	}
}

// A Finder finds the hook for a deployment.
type Finder struct {
	// Dirs hold the installed hooks, which win over the built-in ones.
	Dirs []string
	// Env says where interpreters and the groups' programs are.
	Env process.Env
}

// Find returns the hook for d, or nil if there is none. It also returns d as that hook should get it:
// of a component, that is the config for the current action.
func (f Finder) Find(d deployment.Deployment) (deployment.Deployment, Hook) {
	if d.Malformed != nil {
		return d, Failing{Failure: malformed(d.Malformed.Error())}
	}
	if d.Group != "component" {
		return d, f.forGroup(d.Group)
	}

	installed, broken := f.installed(d.Group)
	if installed != nil {
		return d, broken.replaceWith(installed)
	}

	d, found := f.findForComponent(d)
	if found == nil {
		return d, nil
	}

	return d, broken.replaceWith(found)
}

// IsMissing reports whether a result of Find lacks a hook, tool or interpreter that may yet be installed.
func IsMissing(found Hook, env process.Env) bool {
	switch found := unwrap(found).(type) {
	case nil:
		return true
	case Failing:
		return found.Status == deployment.StatusNotFound
	case interface{ tool() tool }:
		_, err := found.tool().find(env)

		return err != nil
	}

	return false
}

// IsInstalled reports whether what Find returned is a program of the image's.
func IsInstalled(found Hook) bool {
	_, isProgram := unwrap(found).(program)

	return isProgram
}

// unwrap returns the hook that does the work of found.
func unwrap(found Hook) Hook {
	if other, ok := found.(fallbackHook); ok {
		return unwrap(other.hook)
	}

	return found
}

func (f Finder) forGroup(group string) Hook {
	installed, broken := f.installed(group)
	if installed != nil {
		return broken.replaceWith(installed)
	}

	return broken.replaceWith(builtIn()[group])
}

// installed returns the first installed hook for group that can run, or nil. It also returns the first broken hook
// that comes before that one.
func (f Finder) installed(group string) (found Hook, broken brokenHook) {
	for _, dir := range f.Dirs {
		path := filepath.Join(dir, fileName(group))
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			continue
		}

		interpreter, missing := child.MissingInterpreter(path, f.Env)
		if !missing {
			return program{path: path}, broken
		}
		if broken.path == "" {
			broken = brokenHook{path: path, interpreter: interpreter}
		}
	}

	return nil, broken
}

// fileName keeps a group's letters, digits, dashes and underscores, as heat-agents does.
func fileName(group string) string {
	return strings.Map(func(c rune) rune {
		if c == '-' || c == '_' || unicode.IsLetter(c) || unicode.IsDigit(c) {
			return c
		}

		return -1
	}, group)
}

func (f Finder) findForComponent(d deployment.Deployment) (deployment.Deployment, Hook) {
	configs := d.Value.Get("config", "configs")
	if configs.Kind() != jsondoc.Array {
		return d, Failing{Failure: malformed("a component's config has no list of configs")}
	}

	action := d.HeatInputs()["deploy_action"]
	for config := range configs.Items() {
		actions := slices.Collect(config.Get("actions").Items())
		if !slices.Contains(actions, jsondoc.NewString(action)) {
			continue
		}

		d.Group = config.Get("tool").Text()
		d.Value = d.Value.With("config", config.Get("config"))
		d.Value = d.Value.With("group", config.Get("tool"))

		return d, f.forGroup(d.Group)
	}

	return d, idleComponent{action: action}
}

// An idleComponent has nothing to do for the current action.
type idleComponent struct{ action string }

func (c idleComponent) Run(context.Context, Job) (jsondoc.Value, error) {
	return deployment.NewResult("the component has no config for the action "+c.action+"\n", "", 0), nil
}

func malformed(reason string) *deployment.Failure {
	return deployment.Fail(deployment.StatusFailed, "it is malformed: %s", reason)
}
