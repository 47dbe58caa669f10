package cli

import (
	"context"
	"crypto/x509"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/diagnose"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
)

func (a *invocation) trustCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Carry a CA to a guest, or show the trusted ones",
		Example: `  os-collect-config trust embed cloud-ca.pem >user-data.yaml
  os-collect-config trust list`,
		Args: cobra.ArbitraryArgs,
		RunE: func(*cobra.Command, []string) error { return badUsage("trust needs a subcommand: list or embed") },
	}
	cmd.AddCommand(a.trustListCommand(), a.trustEmbedCommand())

	return cmd
}

func (a *invocation) trustListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list [flags]",
		Short:   "List every trusted CA and where it came from",
		Example: `  os-collect-config trust list --json`,
		Args:    exactly(0, "no arguments"),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.listTrust(cmd.Context(), asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "Print JSON.")

	return a.withSettings(cmd)
}

func (a *invocation) listTrust(ctx context.Context, asJSON bool) error {
	trusted, err := diagnose.TrustedCAs(ctx, a.program)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(a.Stdout, trusted)
	}

	for _, ca := range trusted {
		a.printClean("%s", ca.Subject)
		a.printClean("  until %s  sha256 %s", ca.NotAfter.Format(time.DateOnly), ca.SHA256)
		a.printClean("  from %s", ca.Origin)
	}
	if len(trusted) == 0 {
		a.program.Log.Warn("no CA is trusted")
	}

	return nil
}

func (a *invocation) trustEmbedCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:     "embed [flags] CA.pem",
		Short:   "Print the user_data that carries a CA to a guest",
		Example: "  os-collect-config trust embed --format heat cloud-ca.pem",
		Args:    exactly(1, "one argument, the CA's file, or - for standard input"),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.embed(cmd.Context(), args[0], format) },
	}
	cmd.Flags().StringVar(&format, "format", "cloud-config",
		"cloud-config, ignition, heat for a template fragment, or script for the top of a shell script.")

	return cmd
}

func (a *invocation) embed(ctx context.Context, path, format string) error {
	certs, err := a.readCAs(ctx, path)
	if err != nil {
		return err
	}

	text, err := userdata.Embed(certs, format)
	if err != nil {
		return badUsage("%w", err)
	}

	for _, warning := range userdata.EmbedWarnings(certs, text) {
		a.program.Log.Warn(warning)
	}
	_, err = io.WriteString(a.Stdout, text)

	return err
}

// readCAs returns the certificates in a file, unless it is unfit for user_data.
func (a *invocation) readCAs(ctx context.Context, path string) ([]*x509.Certificate, error) {
	data, err := a.readFile(ctx, path, certfile.MaxSize)
	if err != nil {
		return nil, err
	}

	return userdata.CertificatesToEmbed(path, data)
}
