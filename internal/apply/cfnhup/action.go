package cfnhup

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/apply/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/base/account"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// An event is why a hook runs, with the values at its path.
type event struct {
	trigger string
	before  jsondoc.Value
	after   jsondoc.Value
	// metadata is all of the resource's. The action can print its secrets, whatever the path.
	metadata jsondoc.Value
}

// act runs a hook's action to its end.
func (p *pass) act(ctx context.Context, hook Hook, e event) error {
	p.Log.Info(fmt.Sprintf("run %s for %s", hook, e.trigger))

	action := cfninit.Program{Args: cfninit.Shell(hook.Action), Env: p.Machine.Env}
	action.Env = p.withValue(action.Env, "CFN_OLD_METADATA", e.before)
	action.Env = p.withValue(action.Env, "CFN_NEW_METADATA", e.after)
	if err := p.runAs(ctx, &action, hook.RunAs); err != nil {
		return fmt.Errorf("%s: %w", hook, err)
	}

	// If we are killed, the next pass must not start the action beside itself.
	action.Started = func(id process.ID) {
		p.state.Action = id
		p.logFailure(ctx, p.saveState())
	}

	ending, err := action.Run(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", hook, err)
	}

	p.state.Action = process.ID{}
	p.logFailure(ctx, p.saveState())

	// An action may well print its two variables.
	values := []string{action.Env.Get("CFN_OLD_METADATA"), action.Env.Get("CFN_NEW_METADATA")}
	secrets := slices.Concat(values, secretsIn(e.before), secretsIn(e.metadata), p.Machine.Secrets)

	return ending.Err(hook.String(), secrets)
}

// withValue sets a variable to value as JSON, or to "" if there is none.
func (p *pass) withValue(env process.Env, name string, value jsondoc.Value) process.Env {
	if !value.IsSet() {
		return env.With(name, "")
	}

	text := value.Line()
	if len(name)+len("=")+len(text) > child.MaxVariable {
		p.Log.Warn(name + " is not set, since it would pass Linux's limit of 128 KiB; give the hook a narrower path")

		return env.Without(name)
	}

	return env.With(name, text)
}

// secretsIn returns the secrets of an Init block that value is, or holds.
func secretsIn(value jsondoc.Value) []string {
	return slices.Concat(cfninit.SecretsIn(value), cfninit.SecretsIn(value.Get(cfninit.Key)))
}

// runAs gives action the ids, groups and home of the named user. Any user but ours gets no metadata, which may
// hold the server's key.
func (p *pass) runAs(ctx context.Context, action *cfninit.Program, name string) error {
	user, err := account.Find(ctx, name, action.Env)
	if err != nil {
		return fmt.Errorf("%w to run it as", err)
	}
	if int(user.Uid) == os.Geteuid() {
		return nil
	}

	action.User = &user.Credential
	action.Env = user.Environment(action.Env).Without("CFN_OLD_METADATA").Without("CFN_NEW_METADATA")

	return nil
}
