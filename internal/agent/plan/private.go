package plan

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// CloseKeyFiles takes from other users the files that Heat and heat-agents leave readable with the server's key in
// them. cfg is the guest's own settings.
func (p Program) CloseKeyFiles(cfg *config.Config) {
	for _, path := range p.keyFiles(cfg) {
		if err := closeFile(path); err != nil {
			logging.WarnOnce(p.Log, "every user can read the server's key: "+err.Error())
		}
	}
}

func (p Program) keyFiles(cfg *config.Config) []string {
	paths := slices.Clone(cfg.HeatLocal)
	for _, dir := range []string{cfg.CloudDataDir(), cfg.CFNTools.DataDir} {
		paths = append(paths, filepath.Join(dir, "cfn-init-data"), filepath.Join(dir, "cfn-userdata"))
	}

	for _, secret := range cfg.SecretsInFiles() {
		paths = append(paths, secret.File)
	}

	// Python's os-apply-config keeps the mode of a file that it renders, so that must be private beforehand.
	for _, folder := range config.TemplateFolders(p.Env.Lookup) {
		for _, path := range cfg.Files {
			if _, err := os.Stat(filepath.Join(folder, path)); err == nil && folder != "" {
				paths = append(paths, path)
			}
		}
	}

	return paths
}

// closeFile leaves alone what is missing or no regular file, and what only root could change.
func closeFile(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || durable.Private(info.Mode()) == info.Mode() {
		return nil //nolint:nilerr // most guests lack one or another
	}

	// Any user may have changed a world-writable file, so it keeps its mode and stays refused.
	if textfile.WorldWritable(info) {
		return nil
	}

	err = os.Chmod(path, durable.Private(info.Mode()))
	if os.IsPermission(err) && os.Geteuid() != 0 {
		return nil
	}

	return err
}
