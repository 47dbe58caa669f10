package app

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// rebootCommandTimeout is how long [deploy] reboot_command may take to return.
const rebootCommandTimeout = 5 * time.Minute

// NewView returns the state of the deployments in list.
func NewView(program plan.Program, cfg *config.Config, list results.List) *results.View {
	return results.NewView(optionsOf(program, cfg), list)
}

// UnknownOptions returns a warning for each of d's options that its hook has no use for.
func UnknownOptions(env process.Env, cfg *config.Config, d deployment.Deployment) []error {
	if !d.Value.Get("options").IsSet() {
		return nil
	}

	return hook.UnknownOptions(finderOf(env, cfg).Find(d))
}

// optionsOf returns the Options that need no way to Heat.
func optionsOf(program plan.Program, cfg *config.Config) results.Options {
	return results.Options{
		Settings: settingsOf(program, cfg),
		Machine: &results.Local{
			CloudInitDir: machine.CloudInit(cfg.Deploy.CloudInitDir),
			Systemd:      machine.Systemd(cfg.Deploy.SystemdDir),
			RebootCommand: func(ctx context.Context) error {
				return reboot(ctx, cfg.Deploy.RebootCommand, program.Env)
			},
		},
		Hooks: hooks{finder: finderOf(program.Env, cfg)},
		Log:   program.Log,
		Tell:  program.Logs.ToConsole,
	}
}

func settingsOf(program plan.Program, cfg *config.Config) results.Settings {
	settings := cfg.Deploy
	dir := absolute(settings.Dir)

	return results.Settings{
		Dir:            dir,
		ScriptDir:      absolute(cmp.Or(settings.ScriptDir, filepath.Join(filepath.Dir(dir), "heat-config-script"))),
		RunDir:         absolute(settings.RunDir),
		CompletedDir:   settings.CompletedDir,
		Backup:         filepath.Join(program.CacheOf(cfg).StateDir(), "deployments.json"),
		IgnoreGroups:   settings.IgnoreGroups,
		CloudInitWait:  settings.CloudInitWait.Duration(),
		OnInterrupt:    settings.OnInterrupt,
		InterruptGrace: settings.InterruptGrace.Duration(),
		MaxReboots:     int(settings.MaxReboots),
		KeepResults:    int(settings.KeepResults),
		MinPause:       min(cfg.MinPollingInterval, cfg.PollingInterval).Duration(),
		Interval:       cfg.PollingInterval.Duration(),
	}
}

func finderOf(env process.Env, cfg *config.Config) hook.Finder {
	dirs := cfg.Deploy.HookDirs
	if dir := env.Get("HEAT_CONFIG_HOOKS"); dir != "" {
		dirs = slices.Concat([]string{dir}, dirs)
	}

	return hook.Finder{Dirs: dirs, Env: env}
}

// hooks implements results.Hooks.
type hooks struct{ finder hook.Finder }

func (h hooks) GroupOf(d deployment.Deployment) string {
	if d.Group == "component" {
		d, _ = h.finder.Find(d)
	}

	return d.Group
}

func (hooks) ReadLog(path string) string {
	text, _ := hook.Logs{Stdout: path}.Read()

	return text
}

func (h hooks) Phases() results.Phases { return phasesOf(refresh.Find("", h.finder.Env).Plan()) }

func phasesOf(plan refresh.Plan) results.Phases {
	script := plan.Replacement(refresh.ReportStep)

	return results.Phases{Reports: script == "", ReportScript: script, HasScripts: plan.HasOwnScripts()}
}

// NewSender returns a Sender that has none of the server's own credentials.
func NewSender(wiring *plan.Wiring, cfg *config.Config) signal.Sender {
	general, queue := wiring.SignalClients()

	return signal.Sender{
		Client:         general,
		QueueClient:    queue,
		HeatInterface:  cfg.Heat.Interface,
		ZaqarInterface: cfg.Zaqar.Interface,
		Log:            wiring.Log,
	}
}

// senderOf returns a Sender that finds the server's credentials in the settings that planned returns.
func senderOf(wiring *plan.Wiring, cfg *config.Config, planned func(context.Context) *config.Config) signal.Sender {
	sender := NewSender(wiring, cfg)
	sender.Login = func(ctx context.Context) openstack.Credentials { return catalog.ServerLogin(planned(ctx)) }
	sender.Key = func(ctx context.Context) signal.Key {
		cfg := planned(ctx)

		return signal.Key{Access: cfg.CFN.AccessKey, Secret: cfg.CFN.SecretKey, Endpoints: catalog.CFNEndpoints(cfg)}
	}

	return sender
}

// reboot runs [deploy] reboot_command.
func reboot(ctx context.Context, line string, env process.Env) error {
	// The shutdown that it starts will stop us, and must not be called off by that.
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), rebootCommandTimeout)
	ended := make(chan error, 1)

	go func() {
		defer cancel()

		shell := child.Program{Args: []string{"/bin/sh", "-c", line}, Env: env, Combined: true}
		output, exit, err := shell.Output(limited)
		ended <- rebootError(strings.Join(strings.Fields(output), " "), exit, err)
	}()

	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func rebootError(output string, exit child.Exit, err error) error {
	switch {
	case err != nil:
		return err
	case exit.Status == 0:
		return nil
	case exit.Status == deployment.StatusCannotStart || exit.Status == deployment.StatusNotFound:
		return fmt.Errorf("%w: %.500s", results.ErrNoRebootCommand, output)
	}

	return fmt.Errorf("exit status %d: %.500s", exit.Status, output)
}
