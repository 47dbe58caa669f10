package cfntools

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfnhup"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfnmeta"
)

// watchedVariable tells an action's cfn-init the name of the resource that cfn-hup watches, if there is just one.
const watchedVariable = "CFN_HUP_RESOURCE"

// A HupRequest is cfn-hup's command line.
type HupRequest struct {
	// HooksDir, if it is not "", is read in place of hooks.d.
	HooksDir string
	// NoDaemon says that the caller expects one pass.
	NoDaemon bool
	Verbose  bool
}

// Hup makes one pass of cfn-hup.
func (t *Tools) Hup(ctx context.Context, request HupRequest) error {
	restore := process.SurviveClosedPipes()
	defer restore()

	t.logging.Debug = t.logging.Debug || request.Verbose
	t.logAs(HupName)

	// Later passes without -f may be cron's, which mails whatever they print.
	if !request.NoDaemon && (process.IsUnit(t.Env.Get) || !cfnhup.HasRun(t.store)) {
		t.Log.Warn(cfninit.HupNeedsATimer)
	}

	return t.logged(t.pass(ctx, request.HooksDir))
}

func (t *Tools) pass(ctx context.Context, hooksDir string) error {
	settings, err := t.hupConfig(hooksDir)
	if err != nil {
		return err
	}

	if err := errors.Join(t.recordOwner(), t.checkOwner(ctx)); err != nil {
		return err
	}

	origin, err := t.withKeys(Origin{Stack: settings.Stack, KeyFile: settings.CredentialFile, URL: settings.URL})
	if err != nil {
		return err
	}
	if err := t.checkNotInherited(origin); err != nil {
		return err
	}
	api := t.apiFor(origin)

	watcher := cfnhup.Watcher{
		Config: settings,
		Store:  t.store,
		Fetch: func(ctx context.Context, resource string) (jsondoc.Value, error) {
			return t.ask(ctx, api, settings.Stack, resource)
		},
		Configs: t.watchedConfigs,
		Machine: t.newMachine(),
		Log:     t.Log,
	}
	watcher.Machine.Env = t.withTrust(ctx, watcher.Machine.Env)
	if watched := settings.Resources(); len(watched) == 1 {
		watcher.Machine.Env = watcher.Machine.Env.With(watchedVariable, watched[0])
	}

	return watcher.Pass(ctx)
}

func (t *Tools) hupConfig(hooksDir string) (cfnhup.Config, error) {
	dir := t.cfg.CFNTools.ConfigDir

	return cfnhup.ReadConfig(dir, cmp.Or(hooksDir, filepath.Join(dir, "hooks.d")))
}

// inheritedKeyFile holds an access key that this server has inherited from the server that it is a snapshot of.
func (t *Tools) inheritedKeyFile() string { return filepath.Join(t.store.CacheDir, "cfn-hup.refused") }

// recordInheritedKey records the key that cfn-hup would use on a snapshot, unless the new server was given that key
// too. With it, cfn-hup would apply the original's updates.
func (t *Tools) recordInheritedKey(metadata jsondoc.Value) error {
	settings, _ := t.hupConfig("") // without a config or its keys, cfn-hup asks for nothing
	keys, _ := cfnmeta.ReadKeys(settings.CredentialFile)

	saved, _ := t.loadKeys()
	script, _ := os.ReadFile(filepath.Join(t.store.DataDir, "cfn-userdata")) // not every server has one

	if strings.Contains(metadata.Compact()+string(script)+saved.Keys.Access, keys.Access) {
		return durable.Remove(t.inheritedKeyFile())
	}

	return durable.Write(t.inheritedKeyFile(), []byte(keys.Access), 0o600)
}

func (t *Tools) checkNotInherited(origin Origin) error {
	if !durable.Holds(t.inheritedKeyFile(), []byte(origin.Keys.Access)) {
		return nil
	}

	return problem.New(problem.OtherInstance,
		"the keys in %s are those of the server that this one is a snapshot of", origin.KeyFile).
		WithFix("remove cfn-hup's cron job or give it keys of its own; to use these, delete %s", t.inheritedKeyFile())
}

// watchedConfigs returns the configs whose services cfn-hup keeps running: the default config, as in the Python
// program, and the configs that cfn-init has applied. It returns none while cfn-init is running.
func (t *Tools) watchedConfigs(resource string) []string {
	record, _ := LastInit(t.cfg)
	if record.Running() {
		t.Log.Debug("cfn-init is running, so the services are left alone")

		return nil
	}

	configs := []string{cfninit.DefaultConfig}
	if record.isAbout(resource) {
		configs = append(configs, record.Configs...)
	}

	return configs
}
