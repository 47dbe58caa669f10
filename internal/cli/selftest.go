package cli

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/base/command"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
)

func (a *app) selftestCommand() *cobra.Command {
	var verbose bool
	cmd := &cobra.Command{
		Use:   "selftest",
		Short: "Do the whole job against a built-in Heat endpoint",
		Long: `Poll a built-in TLS endpoint on loopback that verifies signatures, with a new CA delivered through
user_data, then run a deployment and signal it, all in a temporary folder. It needs /bin/sh, but no
root, cloud or config, and reads nothing of this machine's own setup. It exits 1 if a step fails.`,
		Args: exactly(0, "no arguments"),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.selftest(cmd.Context(), verbose) },
	}
	cmd.Flags().BoolVarP(&verbose, "verbose", "v", false, "Show what the agent prints at each step.")
	return cmd
}

// A rehearsal is a guest in a folder, and the Heat that it polls.
type rehearsal struct {
	*app
	dir, url string
	heat     *heatsim.Heat
	caPart   string
}

// A step is one `collect --once`, and what must come of it.
type step struct {
	title    string
	userPart string
	metadata string
	flags    []string

	exit, runs int
	says       string
}

func (a *app) selftest(ctx context.Context, verbose bool) error {
	dir, err := os.MkdirTemp(a.getenv("TMPDIR"), "os-collect-config-selftest-")
	if err != nil {
		return fmt.Errorf("selftest needs a temporary folder (set TMPDIR): %w", err)
	}
	defer os.RemoveAll(dir)
	r := &rehearsal{app: a, dir: dir, heat: &heatsim.Heat{SecretKey: rand.Text()}}
	stop, err := r.startHeat()
	if err != nil {
		return fmt.Errorf("selftest cannot start its endpoint on loopback: %w", err)
	}
	defer stop()

	const first = `{"greeting": "hello", "deployments": []}`
	deployed := `{"deployments": [` + heatsim.Deployment(r.url, "greet", "#!/bin/sh\nprintf 'hello, %s' \"$who\" > \"$heat_outputs_path.result\"\n") + `]}`
	for _, s := range []step{
		{title: "with no CA, Heat's certificate is refused", metadata: first, flags: []string{"--dry-run"}, exit: exitSourceFailed, says: "unknown authority"},
		{title: "with the CA in user_data, the first poll runs the command", userPart: r.caPart, metadata: first, runs: 1, says: "changed: heat_local, cfn"},
		{title: "while nothing changes, the command does not run", userPart: r.caPart, metadata: first, says: "cfn: ok"},
		{title: "after a change, it runs once: a deployment runs and is signalled", userPart: r.caPart, metadata: deployed, runs: 1, says: "signalled deployment greet"},
		{title: "the deployment does not run again", userPart: r.caPart, metadata: deployed, flags: []string{"--force"}, runs: 1, says: "cfn: ok"},
		{title: "a wrong secret is refused", userPart: r.caPart, metadata: deployed, flags: []string{"--cfn-secret-access-key=not-the-key"}, exit: exitSourceFailed, says: "AccessDenied"},
	} {
		output, err := r.run(ctx, s)
		if err != nil {
			fmt.Fprintf(a.Stdout, "FAIL  %s\n%s", s.title, output)
			return fmt.Errorf("selftest failed: %w", err)
		}
		if fmt.Fprintf(a.Stdout, "ok    %s\n", s.title); verbose {
			fmt.Fprint(a.Stdout, output)
		}
	}
	signals := r.heat.Signals()
	if len(signals) != 1 {
		return fmt.Errorf("selftest failed: Heat got %d signals, not 1", len(signals))
	}
	if result, _ := jsondoc.Parse([]byte(signals[0].Body)); result.Get("result").Text() != "hello, world" {
		return fmt.Errorf("selftest failed: the deployment's result is %s", signals[0].Body)
	}
	fmt.Fprintf(a.Stdout, "ok    Heat got one signal: %s\nselftest passed\n", signals[0].Body)
	return nil
}

func (r *rehearsal) startHeat() (stop func(), err error) {
	ca, err := pki.Issue(pki.CA("Selftest CA"), nil, nil)
	if err != nil {
		return nil, err
	}
	leaf, err := pki.Issue(pki.Leaf("selftest"), ca, nil)
	if err != nil {
		return nil, err
	}
	if r.caPart, err = userdata.Embed([]*x509.Certificate{ca.Cert}, "cloud-config"); err != nil {
		return nil, err
	}
	// A client certificate of its own keeps the agent from looking for this machine's.
	if err := os.WriteFile(filepath.Join(r.dir, "client.pem"), []byte(leaf.PEM()+leaf.KeyPEM()), 0o600); err != nil {
		return nil, err
	}
	r.url, stop, err = heatsim.Serve(r.heat, &tls.Config{Certificates: []tls.Certificate{leaf.TLS()}})
	return stop, err
}

// run returns what the agent printed, indented.
func (r *rehearsal) run(ctx context.Context, s step) (string, error) {
	self, err := os.Executable()
	if err != nil { // /proc is not mounted, as in many image builds
		self, err = exec.LookPath(r.Args[0])
	}
	if err != nil {
		return "", err
	}
	in := func(name string) string { return filepath.Join(r.dir, name) }
	output, err := os.Create(in("output"))
	if err != nil {
		return "", err
	}
	defer output.Close()
	err = errors.Join(os.WriteFile(in("runs"), nil, 0o600), os.WriteFile(in("config"), nil, 0o600),
		os.WriteFile(in("user-data"), []byte(heatsim.UserData(s.userPart, r.heat.BootMetadata(r.url))), 0o600))
	if err != nil {
		return "", err
	}
	r.heat.SetMetadata(s.metadata)

	args := []string{
		"os-collect-config", "collect", "--once", "--config-file=" + in("config"), "--config-dir=" + r.dir, "--config-drive=none",
		"--tls-trust=user_data", "--tls-export-bundle=false", "--deploy-hooks-dir=none", "--log-date-format=%T",
		`--command=printf . >> "$$RUNS" && "$$SELF" deploy`,
	}
	for flag, name := range map[string]string{
		"cachedir": "cache", "backup-cachedir": "backup", "heat_local-path": "cfn-init-data", "tls-user-data": "user-data",
		"tls-cert-file": "client.pem", "deploy-deployed-dir": "deployed", "deploy-cloud-init-dir": "cloud-init",
		"deploy-run-dir": "heat-config", "deploy-systemd-dir": "systemd", "status-dir": "status", "local-path": "local-data",
	} {
		args = append(args, "--"+flag+"="+strings.ReplaceAll(in(name), "$", "$$"))
	}
	code := Main(ctx, Process{
		Args: append(append(args, s.flags...), "heat_local", "cfn"), Env: []string{"SELF=" + self, "RUNS=" + in("runs")},
		Streams: command.Streams{Stdin: strings.NewReader(""), Stdout: output, Stderr: output}, Version: r.Version,
	})

	printed, _ := os.ReadFile(in("output")) // a failure to read shows as a missing message
	runs, _ := os.ReadFile(in("runs"))
	var indented strings.Builder
	for line := range strings.Lines(string(printed)) {
		indented.WriteString("        " + line)
	}
	switch {
	case code != s.exit:
		err = fmt.Errorf("the agent exited with %d, not %d", code, s.exit)
	case len(runs) != s.runs:
		err = fmt.Errorf("the command ran %d times, not %d", len(runs), s.runs)
	case !strings.Contains(string(printed), s.says):
		err = fmt.Errorf("the agent did not say %q", s.says)
	}
	return indented.String(), err
}
