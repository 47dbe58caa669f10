package app

import (
	"context"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// Try runs d in a scratch folder, and returns the result that Heat would get. watch is deploy.Runner.Try's.
func Try(
	ctx context.Context, program plan.Program, d deployment.Deployment, watch func(stream string, text []byte),
) (jsondoc.Value, error) {
	// The settings only name the hooks and the limits, and have defaults in place of what cannot be read.
	settings, _ := program.ReadSettings()
	cfg := settings.Config
	program.ConfigureLog(cfg, plan.ToStderr)

	scratch, remove, err := durable.TempDir(os.TempDir(), "os-collect-config-try-")
	if err != nil {
		return jsondoc.Value{}, err
	}
	defer remove()

	runner := &deploy.Runner{
		Settings:   settingsOf(program, cfg),
		RunTimeout: cfg.Deploy.RunTimeout.Duration(),
		MaxLogSize: cfg.Deploy.MaxLogSize,
		Log:        program.Log,
	}
	runner.Dir = filepath.Join(scratch, "deployed")
	runner.ScriptDir = filepath.Join(scratch, "heat-config-script")
	runner.RunDir = filepath.Join(scratch, "run")
	if err := os.Mkdir(runner.Dir, 0o700); err != nil {
		return jsondoc.Value{}, err
	}

	// The group cfn-init keeps notes of its own.
	env := plan.WithOldNames(program.Env, scratch, program.Log)
	env = env.With("OS_CFNTOOLS__CACHE_DIR", scratch).With("OS_CFNTOOLS__LOG_DIR", scratch)
	env = env.With("OS_CFNTOOLS__DATA_DIR", scratch)
	setEnvironment(runner, cfg, env)

	return runner.Try(ctx, d, watch)
}
