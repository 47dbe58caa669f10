package cli

import (
	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/diagnose"
)

type checkFlags struct {
	root   string
	strict bool
	asJSON bool
}

func (a *invocation) checkCommand() *cobra.Command {
	var f checkFlags
	cmd := &cobra.Command{
		Use:   "check [flags]",
		Short: "Check an image offline",
		Long: `Check that the config parses, the shell and the command exist, the binary suits the image, CA files load
and are not near expiry, modes are safe, the unit is enabled, and nothing is left from another server. It
contacts and runs nothing. On a running server, its own files are accepted unless --root / is given.

It exits 1 for errors, which would stop the agent from working once started, and with --strict for
warnings too.`,
		Example: `  os-collect-config check --root /mnt/image --strict`,
		Args:    exactly(0, "no arguments; name the image's folder with --root"),
		RunE:    func(*cobra.Command, []string) error { return a.check(f) },
	}

	flags := cmd.Flags()
	flags.StringVar(&f.root, "root", "",
		"The folder that holds the image. Paths and links resolve inside it. (default this system)")
	flags.BoolVar(&f.strict, "strict", false, "Fail on warnings too.")
	flags.BoolVar(&f.asJSON, "json", false, "Print JSON.")

	return a.withSettings(cmd)
}

func (a *invocation) check(f checkFlags) error {
	findings, err := diagnose.CheckImage(a.program, f.root)
	if err != nil {
		return err
	}

	return a.printFindings(findingsReport{OK: findings.Passes(f.strict), Findings: findings}, f.asJSON, exitFailure)
}
