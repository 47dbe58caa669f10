package cfnhup

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/account"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
)

// An event is why a hook runs, with the values at its path.
type event struct {
	trigger string
	before  variable
	after   variable
	// metadata is the resource's whole metadata. The action could print any secret in it, whatever the hook's path.
	metadata jsondoc.Value
}

// A variable is a value as an action gets it.
type variable struct {
	// text is JSON, or "" if there is no value.
	text string
	// isTooLarge says that the value would pass Linux's limit, and text is then "".
	isTooLarge bool
}

func variableFor(value jsondoc.Value) variable {
	const limit = child.MaxVariable - len("CFN_NEW_METADATA=")

	switch {
	case !value.IsSet():
		return variable{}
	case len(value.Compact()) > limit:
		return variable{isTooLarge: true}
	}

	if text := value.Line(); len(text) <= limit {
		return variable{text: text}
	}

	return variable{isTooLarge: true}
}

// runAction runs a hook's action and waits for it.
func (p *pass) runAction(ctx context.Context, hook Hook, e event) error {
	if e.after.isTooLarge && strings.Contains(hook.Action, "CFN_NEW_METADATA") {
		return fmt.Errorf("%s is not run: CFN_NEW_METADATA would pass Linux's limit of 128 KiB; "+
			"give the hook a narrower path, or have it call cfn-get-metadata", hook)
	}
	p.Log.Info(fmt.Sprintf("run %s for %s", hook, e.trigger))

	action := cfninit.Program{Args: child.Shell(hook.Action), Env: p.Machine.Env}
	action.Env = p.withValue(action.Env, "CFN_OLD_METADATA", e.before)
	action.Env = p.withValue(action.Env, "CFN_NEW_METADATA", e.after)
	if err := p.runAs(ctx, &action, hook.RunAs); err != nil {
		return fmt.Errorf("%s: %w", hook, err)
	}

	wantsMetadata := strings.Contains(hook.Action, "CFN_OLD_METADATA") ||
		strings.Contains(hook.Action, "CFN_NEW_METADATA")
	if action.User != nil && wantsMetadata {
		return fmt.Errorf("%s is not run: only root's actions get the metadata, which may hold secrets; "+
			"remove runas, and use runuser with the values that the user needs", hook)
	}

	// If this process is killed, the next pass must see that the action is still running.
	action.Started = func(id process.ID) {
		p.state.Action = id
		p.logFailure(ctx, p.saveState())
	}

	result, err := action.Run(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", hook, err)
	}

	if result.Status == 0 {
		return nil
	}

	// An action may well print its two variables.
	before, _ := jsondoc.Parse([]byte(e.before.text)) // "" is no value
	values := []string{e.before.text, e.after.text}
	secrets := slices.Concat(values, secretsIn(before), secretsIn(e.metadata), p.Machine.Secrets)

	return result.Err(hook.String(), secrets)
}

func (p *pass) withValue(env process.Env, name string, value variable) process.Env {
	if value.isTooLarge {
		p.Log.Warn(name + " is not set, since it would pass Linux's limit of 128 KiB; give the hook a narrower path")

		return env.Without(name)
	}

	return env.With(name, value.text)
}

// secretsIn returns the secrets of an Init block that value is, or holds.
func secretsIn(value jsondoc.Value) []string {
	return slices.Concat(cfninit.SecretsIn(value), cfninit.SecretsIn(value.Get(cfninit.Key)))
}

// runAs gives action the ids, groups and home of the named user. Any user but ours gets no metadata, which may
// hold the server's key.
func (p *pass) runAs(ctx context.Context, action *cfninit.Program, name string) error {
	// The current user needs no lookup of groups, which would start a process.
	if owner, err := account.FindOwner(ctx, name, action.Env); err == nil && int(owner.Uid) == os.Geteuid() {
		return nil
	}

	user, err := account.Find(ctx, name, action.Env)
	if err != nil {
		return fmt.Errorf("%w to run it as", err)
	}

	action.User = &user.Credential
	action.Env = user.Environment(action.Env).Without("CFN_OLD_METADATA").Without("CFN_NEW_METADATA")

	return nil
}
