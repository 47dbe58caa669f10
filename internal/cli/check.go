package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/diagnose"
)

func (a *app) checkCommand() *cobra.Command {
	var root string
	var asJSON, strict bool
	cmd := &cobra.Command{
		Use:   "check [flags]",
		Short: "Judge an image offline",
		Long: `Check that the config parses, the command exists, CA files load and are not near expiry, modes are
safe, the unit is enabled, and nothing is left from another server. It contacts and runs nothing.

It exits 1 for errors, which would stop the agent from working once started, and with --strict for
warnings too.`,
		Args: exactly(0, "no arguments; name the image's folder with --root"),
		RunE: func(*cobra.Command, []string) error { return a.check(root, asJSON, strict) },
	}
	cmd.Flags().StringVar(&root, "root", "", "The folder that holds the image. Paths and links resolve inside it. (default this system)")
	cmd.Flags().BoolVar(&strict, "strict", false, "Fail on warnings too.")
	cmd.Flags().BoolVar(&asJSON, "json", false, "Print JSON.")
	return a.withSettings(cmd, only())
}

func (a *app) check(root string, asJSON, strict bool) error {
	if root != "" {
		if info, err := os.Stat(root); err != nil || !info.IsDir() {
			return fmt.Errorf("--root %s is not a folder", root)
		}
		// The image's service will have none of our variables.
		a.loader.Root = textfile.Root(root)
		a.loader.LookupEnv = func(name string) (string, bool) { return map[string]string{"HOME": "/root"}[name], name == "HOME" }
	}
	_, cfg, err := a.load()
	a.configureLog(cfg, false)
	var findings diagnose.Findings
	findings.Add("settings", diagnose.Error, err)
	if findings.Add("settings", diagnose.Warning, cfg.Warnings...); len(findings) == 0 {
		findings = append(findings, diagnose.Finding{Subject: "settings", Step: "settings", Level: diagnose.OK, Message: count(len(cfg.Files), "config file") + " read"})
	}
	findings = append(findings, imageOf(cfg, a.loader.Root).Check()...)
	ok := findings.Count(diagnose.Error) == 0 && (!strict || findings.Count(diagnose.Warning) == 0)
	return a.reportAs(findings, asJSON, ok, exitFailure)
}

func imageOf(cfg *config.Config, root textfile.Root) diagnose.Image {
	image := diagnose.Image{
		Root: root, Command: cfg.Command, ConfigFiles: cfg.Files, CacheDir: cfg.CacheDir, DeployedDir: cfg.Deploy.Dir,
		CAFiles: slices.DeleteFunc([]string{cfg.TLS.CAFile, cfg.CFN.CA, cfg.Zaqar.CA}, func(path string) bool { return path == "" }),
		CADirs:  cfg.TLS.CADirs, CRLFile: cfg.TLS.CRLFile, CertFile: cfg.TLS.CertFile, KeyFile: cfg.TLS.KeyFile,
		BootFiles: slices.Concat(cfg.HeatLocal, cfg.TLS.UserData),
	}
	for _, s := range cfg.Settings() {
		isSigned := s.Name() == "request.metadata_url" && strings.Contains(cfg.Request.URL, "?")
		if line := strings.LastIndexByte(s.Origin, ':'); line > 0 && (s.Secret || isSigned) {
			image.Secrets = append(image.Secrets, diagnose.Secret{Setting: "[" + s.Section + "] " + s.Key, File: s.Origin[:line]})
		}
	}
	return image
}
