package cfntools

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/apply/cfnhup"
	"github.com/oscollectconfig/os-collect-config/internal/apply/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// Hup makes one pass of cfn-hup. hooksDir, if it is not "", is read in place of hooks.d.
func (t *Tools) Hup(ctx context.Context, hooksDir string, verbose bool) error {
	restore := process.SurviveClosedPipes()
	defer restore()

	t.logging.Debug = t.logging.Debug || verbose
	t.logAs(HupName)

	return t.logged(t.pass(ctx, hooksDir))
}

func (t *Tools) pass(ctx context.Context, hooksDir string) error {
	dir := t.cfg.CFNTools.ConfigDir
	settings, err := cfnhup.ReadConfig(dir, cmp.Or(hooksDir, filepath.Join(dir, "hooks.d")))
	if err != nil {
		return err
	}

	if err := errors.Join(t.noteOwner(), t.checkOwner(ctx)); err != nil {
		return err
	}

	origin, err := t.withKeys(Origin{Stack: settings.Stack, KeyFile: settings.CredentialFile, URL: settings.URL})
	if err != nil {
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
		Machine: t.runner(),
		Log:     t.Log,
	}
	watcher.Machine.Env = t.withTrust(ctx, watcher.Machine.Env)

	return watcher.Pass(ctx)
}

// watchedConfigs returns the one that the Python program watches, and those that cfn-init has applied. While
// that is at work, the services are its business.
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
