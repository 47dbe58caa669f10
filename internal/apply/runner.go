package apply

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// NewRunner returns a Runner that can say how deployments stand. It cannot run them.
func NewRunner(program plan.Program, cfg *config.Config) *deploy.Runner {
	runner := newRunner(program, cfg)
	folder := refresh.Find("", program.Env)

	switch {
	case RunsRefresh(cfg.Command, "", program.Env):
		runner.Phases = phasesOf(folder.Plan())

	case runsOldRefresh(cfg.Command):
		steps := folder.Plan()
		runner.Phases = deploy.Phases{IsPython: true, ReportScript: steps.Replacement(refresh.ReportStep)}

		isAll := len(commandsIn(cfg.Command)) == 1
		runner.Alone = isAll && runner.Phases.ReportScript == "" && !steps.HasOwnScripts()
	}

	return runner
}

// newRunner is NewRunner for a process that knows better than the settings whether it is refresh.
func newRunner(program plan.Program, cfg *config.Config) *deploy.Runner {
	settings := cfg.Deploy

	hookDirs := settings.HookDirs
	if dir := program.Env.Get("HEAT_CONFIG_HOOKS"); dir != "" {
		hookDirs = slices.Concat([]string{dir}, hookDirs)
	}

	dir := absolute(settings.Dir)
	scriptDir := cmp.Or(settings.ScriptDir, filepath.Join(filepath.Dir(dir), "heat-config-script"))

	return &deploy.Runner{
		Settings: deploy.Settings{
			Dir:            dir,
			ScriptDir:      absolute(scriptDir),
			RunDir:         absolute(settings.RunDir),
			CompletedDir:   settings.CompletedDir,
			HookDirs:       hookDirs,
			IgnoreGroups:   settings.IgnoreGroups,
			CloudInit:      machine.CloudInit(settings.CloudInitDir),
			CloudInitWait:  settings.CloudInitWait.Duration(),
			RunTimeout:     settings.RunTimeout.Duration(),
			OnInterrupt:    settings.OnInterrupt,
			InterruptGrace: settings.InterruptGrace.Duration(),
			MaxReboots:     int(settings.MaxReboots),
			KeepResults:    int(settings.KeepResults),
			MaxLogSize:     settings.MaxLogSize,
			MinPause:       min(cfg.MinPollingInterval, cfg.PollingInterval).Duration(),
			Interval:       cfg.PollingInterval.Duration(),
		},
		Alone:    IsJustDeploy(cfg.Command),
		FindHook: hook.Finder{Dirs: hookDirs, Env: program.Env}.Find,
		Now:      process.Now,
		Log:      program.Log,
		Tell:     program.Logs.Tell,
	}
}

// NewSender returns a Sender that cannot sign a URL afresh.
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

// Outstanding returns what tells the agent that deploy has work although the metadata is applied.
func Outstanding(program plan.Program) func(*config.Config, []source.Document) bool {
	return func(cfg *config.Config, docs []source.Document) bool {
		// Most guests with another command have never run deploy, and need not pay for a look.
		runner := NewRunner(program, cfg)
		if !runner.HasRun() && !runner.Phases.Reports {
			return false
		}

		list := listing.In(docs).Deployments

		return runner.HasUnfinished(list) || runner.HasUnreported(list)
	}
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
func (a *Applier) hookEnvironment() process.Env {
	stateDir := filepath.Join(a.cfg.Deploy.Dir, ".state")
	env := plan.WithNotifier(a.Env, stateDir)
	env = plan.WithOldNames(env, stateDir, a.Log)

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
