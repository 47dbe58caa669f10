package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/provision"
)

func (a *invocation) installCommand() *cobra.Command {
	var root, prefix string
	cmd := &cobra.Command{
		Use:   "install [flags]",
		Short: "Put this binary, its unit, config and links in place",
		Long: `Copy this binary to PREFIX/bin, make its links, write its config and systemd unit to /etc, and enable
the unit. It starts nothing: on a running system, follow it with
"systemctl daemon-reload && systemctl restart os-collect-config".

A config, an edited unit, a package's files and another program of the same name are left as they are.
Running it again changes only what is out of date.`,
		Example: "  os-collect-config install --root /mnt/image",
		Args:    exactly(0, "no arguments; name the image's folder with --root"),
		RunE:    func(*cobra.Command, []string) error { return a.install(root, prefix) },
	}
	cmd.Flags().StringVar(&root, "root", "/", "The folder that holds the image. Paths and links resolve inside it.")
	cmd.Flags().StringVar(&prefix, "prefix", string(provision.DefaultPrefix),
		"The `FOLDER` for the binary and its links, such as /opt where /usr is read-only.")

	return cmd
}

func (a *invocation) install(root, folder string) error {
	// Most likely a variable was unset, and this system was not meant.
	if root == "" {
		return badUsage("--root is empty; leave it out to install on this system")
	}

	prefix, err := provision.ParsePrefix(folder)
	if err != nil {
		return badUsage("%w", err)
	}

	self, err := process.Executable()
	if err != nil {
		return fmt.Errorf("cannot find this program's own file: %w", err)
	}

	return provision.Install(root, prefix, self, func(line string) { a.printClean("%s", line) })
}
