package app

import (
	"context"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/base/cabundle"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// runner returns a Runner of list. The caller must stop its Results.
func (a *Applier) runner(ctx context.Context, list results.List) *deploy.Runner {
	runner := &deploy.Runner{
		Settings:   settingsOf(a.Program, a.cfg),
		RunTimeout: a.cfg.Deploy.RunTimeout.Duration(),
		MaxLogSize: a.cfg.Deploy.MaxLogSize,
		List:       list,
		Results:    a.client(list),
		Log:        a.Log,
		Announce:   a.Logs.Announce,
	}
	setEnvironment(runner, a.cfg, a.Env)

	if len(list.Deployments) > 0 {
		setEnvironment(runner, a.cfg, a.hookEnvironment(ctx))
	}

	return runner
}

// setEnvironment gives runner's scripts env, which may name a folder of hooks.
func setEnvironment(runner *deploy.Runner, cfg *config.Config, env process.Env) {
	finder := finderOf(env, cfg)

	runner.Env = env
	runner.HookDirs = finder.Dirs
	runner.FindHook = finder.Find
}

// absolute returns path in full, since a script runs in another folder. It returns path as it is if
// our own folder is gone.
func absolute(path string) string {
	full, err := filepath.Abs(path)
	if err != nil {
		return path
	}

	return full
}

// hookEnvironment returns that of scripts and hooks. systemd gives a service next to nothing.
func (a *Applier) hookEnvironment(ctx context.Context) process.Env {
	stateDir := filepath.Join(a.cfg.Deploy.Dir, ".state")
	env := plan.WithNotifier(a.Env, stateDir)
	env = plan.WithOldNames(env, stateDir, a.Log)

	// Under the agent, the bundle has been written already.
	if env.Get(cabundle.Variable) == "" {
		env = a.Wire(a.cfg).ExportTrust(ctx, env)
	}

	if account := currentAccount(); account != nil {
		env = env.WithDefault("HOME", account.HomeDir)
		env = env.WithDefault("USER", account.Username)
		env = env.WithDefault("LOGNAME", account.Username)
	}

	if files, ok := env.Lookup("OS_CONFIG_FILES"); ok {
		paths := filepath.SplitList(files)
		for i, path := range paths {
			paths[i] = absolute(path)
		}
		env = env.With("OS_CONFIG_FILES", strings.Join(paths, ":"))
	} else {
		// The templates of the group apply-config must get the data that the deployment came with.
		env = env.WithDefault("OS_CONFIG_FILES_PATH", absolute(a.cache.Path(source.ListName)))
	}

	return env
}

// currentAccount returns nil if nothing is known of it. A minimal root has no password file.
func currentAccount() *user.User {
	account, err := user.LookupId(strconv.Itoa(os.Geteuid()))
	if err == nil {
		return account
	}
	if os.Geteuid() == 0 {
		return &user.User{Username: "root", HomeDir: "/root"}
	}

	return nil
}
