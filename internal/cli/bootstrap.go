package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/provision"
)

type bootstrapFlags struct {
	url     string
	caFiles []string
	pins    []string
	format  string
	prefix  string

	caRefreshURL string
}

func (a *invocation) bootstrapCommand() *cobra.Command {
	var f bootstrapFlags
	cmd := &cobra.Command{
		Use:   "bootstrap --url URL [flags]",
		Short: "Print boot configuration that installs the agent in a stock image",
		Long: `Print boot configuration with which a server downloads the agent from where you host it, checks
its SHA-256, installs it and starts it. A failure is printed on the server's console. This command contacts nothing.

The default format is the template of the resource type Heat::InstallConfigAgent, whose attribute "config" is
the server's user_data, and whose "upgrade" is a config for running servers. Its first lines say how to use it.

The format vendor-data is for a cloud's operator. As Nova's vendordata_jsonfile_path, it gives every server the
CAs, and every server of Heat's the agent, with no change to an image or a template.

The format ignition is the user_data for Fedora CoreOS and Flatcar.`,
		Example: "  os-collect-config bootstrap --url https://files.example/os-collect-config --ca ca.pem >agent.yaml",
		Args:    exactly(0, "no arguments; give the binary's address with --url"),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.bootstrap(cmd.Context(), f) },
	}

	flags := cmd.Flags()
	flags.StringVar(&f.url, "url", "", "The `URL` of the bare binary. In it, {arch} becomes amd64 or arm64.")
	flags.StringArrayVar(&f.caFiles, "ca", nil,
		"A `FILE` with a CA for the download and for the agent, or - for standard input. Repeatable.")
	flags.StringVar(&f.caRefreshURL, "ca-refresh-url", "",
		"The https `URL` of a bundle of CAs that the agent fetches daily, and trusts too.")
	flags.StringArrayVar(&f.pins, "sha256", nil,
		"The hosted binary's SHA-256, as `[ARCH=]HASH`. Repeatable. (default this binary's, for its architecture)")
	flags.StringVar(&f.format, "format", "heat", "heat, cloud-config, script, vendor-data or ignition.")
	flags.StringVar(&f.prefix, "prefix", "",
		"The server's `FOLDER` for the binary. (default /usr/local; /opt if that is read-only, or for ignition)")

	return cmd
}

func (a *invocation) bootstrap(ctx context.Context, f bootstrapFlags) error {
	if f.url == "" {
		return badUsage("bootstrap needs --url, the address from which servers can download this binary")
	}

	self, err := provision.Self()
	if err != nil {
		return err
	}

	var boot provision.Bootstrap
	boot.Downloads, err = provision.Downloads(f.url, f.pins, self)
	if err != nil {
		return badUsage("%w", err)
	}

	if f.prefix != "" {
		boot.Prefix, err = provision.ParsePrefix(f.prefix)
		if err != nil {
			return badUsage("%w", err)
		}
	}

	if f.caRefreshURL != "" {
		boot.CARefreshURL, err = provision.ParseCARefreshURL(f.caRefreshURL)
		if err != nil {
			return badUsage("%w", err)
		}
	}

	for _, path := range f.caFiles {
		certs, err := a.readCAs(ctx, path)
		if err != nil {
			return err
		}
		boot.CAs = append(boot.CAs, certs...)
	}

	text, err := boot.Format(f.format)
	if err != nil {
		return badUsage("%w", err)
	}

	for _, warning := range userdata.EmbedWarnings(boot.CAs, text) {
		a.program.Log.Warn(warning)
	}
	_, err = io.WriteString(a.Stdout, text)

	return err
}
