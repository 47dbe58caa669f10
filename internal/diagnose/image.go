package diagnose

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// CheckImage judges the image in the folder root, or this system if root is "". It contacts and runs nothing.
func CheckImage(program plan.Program, root string) (Findings, error) {
	if root != "" {
		if info, err := os.Stat(root); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("--root %s is not a folder", root)
		}

		// The image's service will have none of our variables.
		program.Loader.Root = textfile.Root(root)
		program.Loader.LookupEnv = process.Env{"HOME=/root"}.Lookup
	}

	settings, err := program.ReadSettings()
	cfg := settings.Config
	program.ConfigureLog(cfg, plan.ToStderr)

	var findings Findings
	findings.Add("settings", Error, err)
	findings.Add("settings", Warning, cfg.Warnings...)
	if len(findings) == 0 {
		findings.pass("settings", "settings", Count(len(cfg.Files), "config file")+" read")
	}

	image := imageOf(cfg, program.Loader.Root)
	if root == "" {
		image.Env = program.Env
		image.IsLive = isLive(cfg) && refusalOf(program, settings) == nil
	}

	return append(findings, image.Check()...), nil
}

// isLive reports whether this system has been booted. In a chroot, as in an image build, /run is empty.
func isLive(cfg *config.Config) bool {
	service, _ := status.For(cfg.StatusDir, cfg.CacheDir).Read() // one that we may not ask is not known to run
	hasSystemd, _ := durable.Exists(filepath.Join(cfg.Deploy.SystemdDir, "system"))
	hadCloudInit, _ := durable.Exists(filepath.Join(cfg.Deploy.CloudInitDir, "status.json"))

	return service.Service == status.Running || hasSystemd || hadCloudInit
}

func imageOf(cfg *config.Config, root textfile.Root) Image {
	image := Image{
		Root:        root,
		Command:     cfg.Command,
		ConfigFiles: cfg.Files,
		Secrets:     cfg.SecretsInFiles(),
		CAFiles:     catalog.OwnCAs(cfg),
		CADirs:      cfg.TLS.CADirs,
		CRLFile:     cfg.TLS.CRLFile,
		CertFile:    cfg.TLS.CertFile,
		KeyFile:     cfg.TLS.KeyFile,
		BootFiles:   slices.Concat(cfg.HeatLocal, cfg.TLS.UserData, cfntools.KeyFiles(cfg)),
		CacheDir:    cfg.CacheDir,
		DeployedDir: cfg.Deploy.Dir,
	}
	if cfg.TLS.CAFile != "" {
		image.CAFiles = slices.Insert(image.CAFiles, 0, cfg.TLS.CAFile)
	}

	return image
}
