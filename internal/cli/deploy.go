package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/apply/notify"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

func (a *app) deployCommand() *cobra.Command {
	return a.withSettings(&cobra.Command{
		Use:   "deploy [flags]",
		Short: "Run Heat's software deployments and signal their results",
		Long: `Run each deployment in OS_CONFIG_FILES once, and signal its result to Heat. Use it as the agent's
command: 'command = os-collect-config deploy'.

It exits 3 while a deployment is pending, so that the agent calls it again. A script that fails is
signalled as a failure, and is not an error here.`,
		Args: exactly(0, "no arguments"),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.deploy(cmd.Context()) },
	}, only("deploy.", "tls."))
}

func (a *app) deploy(ctx context.Context) error {
	cfg, err := a.loadForHelper()
	if err != nil {
		return err
	}
	files, ok := a.lookupEnv("OS_CONFIG_FILES")
	paths := filepath.SplitList(files)
	if !ok {
		paths = cache.Cache{Dir: cfg.CacheDir}.Listed()
	}
	deployments, err := deploy.Load(paths)
	if err != nil {
		return err
	}
	runner, sender := a.deployRunner(cfg), a.wire(cfg, false, nil).sender()
	// The agent calls again for what is pending, so a short fault gets two retries and a long one none.
	policy := retry.Policy{Retries: 2, MaxWait: 2 * time.Second}
	runner.Send = func(ctx context.Context, to notify.Target, result jsondoc.Value) error {
		err := sender.Result(retry.With(ctx, policy), to, result)
		if err == nil {
			a.noteSignal(cfg)
		} else if !notify.IsPermanent(err) {
			policy.Retries = 0
		}
		return err
	}
	pending, err := runner.Run(ctx, deployments)
	if err == nil && pending > 0 {
		return &exit{exitSourceFailed, fmt.Errorf("%s still pending", count(pending, "deployment"))}
	}
	return err
}

func (a *app) deployRunner(cfg *config.Config) *deploy.Runner {
	hooks := cfg.Deploy.HookDirs
	if dir := a.getenv("HEAT_CONFIG_HOOKS"); dir != "" {
		hooks = slices.Concat([]string{dir}, hooks)
	}
	return &deploy.Runner{
		Dir: cfg.Deploy.Dir, HookDirs: hooks, IgnoreGroups: cfg.Deploy.IgnoreGroups, CloudInitDir: cfg.Deploy.CloudInitDir,
		Env: a.hookEnvironment(), Log: a.log,
	}
}

// hookEnvironment lets scripts and hooks find our heat-config-notify, after any that is installed.
func (a *app) hookEnvironment() []string {
	path := cmp.Or(a.getenv("PATH"), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	if self, err := os.Executable(); err == nil {
		libexec := filepath.Join(filepath.Dir(self), "../libexec/os-collect-config")
		if _, err := os.Stat(libexec); err == nil && !strings.Contains(path, libexec) {
			path += ":" + libexec
		}
	}
	return append(slices.Clone(a.Env), "PATH="+path)
}

// noteSignal tells the agent that is running us, if one is, to poll soon.
func (a *app) noteSignal(cfg *config.Config) {
	if a.getenv(config.HandoverVariable) != "" {
		cache.Cache{Dir: cfg.CacheDir}.NoteSignal()
	}
}
