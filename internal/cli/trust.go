package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
)

func (a *app) trustCommand() *cobra.Command {
	var asJSON bool
	list := &cobra.Command{
		Use:   "list [flags]",
		Short: "List every trusted CA and where it came from",
		Args:  exactly(0, "no arguments"),
		RunE:  func(cmd *cobra.Command, _ []string) error { return a.listTrust(cmd.Context(), asJSON) },
	}
	list.Flags().BoolVar(&asJSON, "json", false, "Print JSON.")

	var format string
	embed := &cobra.Command{
		Use:     "embed [flags] CA.pem",
		Short:   "Print the user_data that carries a CA to a guest",
		Example: "  os-collect-config trust embed --format heat cloud-ca.pem",
		Args:    exactly(1, "one argument, the CA's file, or - for standard input"),
		RunE:    func(cmd *cobra.Command, args []string) error { return a.embed(cmd.Context(), args[0], format) },
	}
	embed.Flags().StringVar(&format, "format", "cloud-config", "cloud-config, ignition, or heat for a template fragment.")

	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Show the trusted CAs, or carry one to a guest",
		Args:  cobra.ArbitraryArgs,
		RunE:  func(*cobra.Command, []string) error { return usage("trust needs a subcommand: list or embed") },
	}
	cmd.AddCommand(a.withSettings(list, only("tls.", "cfn.ca_", "zaqar.ca_", "DEFAULT.config_drive")), embed)
	return cmd
}

type trustedCA struct {
	Subject  string    `json:"subject"`
	NotAfter time.Time `json:"not_after"`
	SHA256   string    `json:"sha256"`
	Origin   string    `json:"origin"`
}

func (a *app) listTrust(ctx context.Context, asJSON bool) error {
	planner := a.newPlanner(true)
	if err := planner.look(ctx); err != nil {
		return err
	}
	// The trust of [tls] is left out when every source in use has a CA of its own.
	cfg, own := planner.cfg, planner.wiring.sourceCAs()
	inUse := func(name, ca string) bool { return planner.wiring.sources[name] != nil && ca == "" }
	if len(own) == 0 || inUse("cfn", cfg.CFN.CA) || inUse("zaqar", cfg.Zaqar.CA) || inUse("heat", "") || inUse("request", "") {
		own = append(own, "")
	}
	all := []trustedCA{}
	for _, ca := range own {
		policy, err := planner.wiring.store(ca, nil, "").Current(ctx)
		if err != nil {
			return err
		}
		for _, anchor := range policy.Trust.Anchors {
			found := trustedCA{anchor.Certificate.Subject.String(), anchor.Certificate.NotAfter.UTC(), anchor.SHA256(), anchor.Origin.String()}
			if !slices.Contains(all, found) {
				all = append(all, found)
			}
		}
	}
	if asJSON {
		return printJSON(a, all)
	}
	for _, ca := range all {
		a.say("%s", ca.Subject)
		a.say("  until %s  sha256 %s", ca.NotAfter.Format(time.DateOnly), ca.SHA256)
		a.say("  from %s", ca.Origin)
	}
	if len(all) == 0 {
		a.log.Warn("no CA is trusted")
	}
	return nil
}

func (a *app) embed(ctx context.Context, path, format string) (err error) {
	var data []byte
	if path == "-" {
		data, err = a.readStdin(ctx, certfile.MaxSize)
	} else {
		data, err = textfile.Read(path, certfile.MaxSize)
	}
	if err != nil {
		return err
	}
	if keys, err := certfile.Keys(data); len(keys) > 0 || err != nil || strings.Contains(string(textfile.Decode(data)), "PRIVATE KEY") {
		return problem.New(problem.SettingsInvalid, "%s holds a private key, and any process in a guest can read user_data", path).
			WithFix("give the certificate alone: openssl x509 -in %s", path)
	}
	certs, skipped := certfile.Parse(data)
	if len(skipped) > 0 {
		return fmt.Errorf("%s: %w", path, skipped[0])
	} else if len(certs) == 0 {
		return errors.New(path + " holds no certificate")
	}
	text, err := userdata.Embed(certs, format)
	if err != nil {
		return usage("%w", err)
	}
	for _, cert := range certs {
		if !cert.IsCA && !certfile.SelfSigned(cert) {
			a.log.Warn(fmt.Sprintf("%q is not a CA; its issuer is %q", cert.Subject, cert.Issuer))
		} else if time.Now().After(cert.NotAfter) {
			a.log.Warn(fmt.Sprintf("%q has expired", cert.Subject))
		}
	}
	// Nova takes 65,535 bytes of base64, of which Heat's own parts use some.
	if len(text) > 32<<10 {
		a.log.Warn("this may be too large for user_data; embed only the cloud's own CA")
	}
	_, err = io.WriteString(a.Stdout, text)
	return err
}
