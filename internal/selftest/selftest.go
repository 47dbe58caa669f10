// Package selftest does the agent's whole job against a built-in Heat, in a temporary folder.
package selftest

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"os"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
)

// Options connect the test to the program that it is in.
type Options struct {
	// Agent runs the program with args and nothing but env, sends all that it prints to output, and
	// returns its exit code.
	Agent func(ctx context.Context, args, env []string, output *os.File) int
	// TempDir is "" for the system's.
	TempDir string
	// Out gets a line for each step and, with Verbose, what the agent printed.
	Out     io.Writer
	Verbose bool
}

// A fixture is a guest in a temporary folder, and the Heat that the guest polls.
type fixture struct {
	Options
	dir  string
	heat *heatsim.Heat
	url  string
	// caPart is the part of user_data that carries Heat's CA.
	caPart string
	// hasScript says that the guest has a phase script, which renders a template.
	hasScript bool
}

// Run returns an error if a step fails.
func Run(ctx context.Context, opts Options) error {
	dir, remove, err := durable.TempDir(cmp.Or(opts.TempDir, os.TempDir()), "os-collect-config-selftest-")
	if err != nil {
		return fmt.Errorf("selftest needs a temporary folder (set TMPDIR): %w", err)
	}
	defer remove()

	f := &fixture{Options: opts, dir: dir, heat: &heatsim.Heat{SecretKey: rand.Text()}}
	stop, err := f.startHeat()
	if err != nil {
		return fmt.Errorf("selftest cannot start its endpoint on loopback: %w", err)
	}
	defer stop()

	if err := f.installPhases(); err != nil {
		return fmt.Errorf("selftest cannot write in %s: %w", dir, err)
	}

	for _, s := range f.steps() {
		output, err := f.run(ctx, s)
		if err != nil {
			fmt.Fprintf(f.Out, "FAIL  %s\n%s", s.title, output)

			return fmt.Errorf("selftest failed: %w", err)
		}

		fmt.Fprintf(f.Out, "ok    %s\n", s.title)
		if f.Verbose {
			fmt.Fprint(f.Out, output)
		}
	}

	if err := f.checkSignals(); err != nil {
		return err
	}
	if err := f.checkRendered(); err != nil {
		return err
	}
	fmt.Fprintln(f.Out, "selftest passed")

	return nil
}

func (f *fixture) startHeat() (stop func(), err error) {
	ca, err := pki.Issue(pki.CA("Selftest CA"), nil, nil)
	if err != nil {
		return nil, err
	}

	leaf, err := pki.Issue(pki.Leaf("selftest"), ca, nil)
	if err != nil {
		return nil, err
	}

	f.caPart, err = userdata.Embed([]*x509.Certificate{ca.Cert}, "cloud-config")
	if err != nil {
		return nil, err
	}

	// A client certificate of its own keeps the agent from looking for this machine's.
	if err := f.write("client.pem", leaf.PEM()+leaf.KeyPEM()); err != nil {
		return nil, err
	}

	f.url, stop, err = heatsim.Serve(f.heat, &tls.Config{Certificates: []tls.Certificate{leaf.TLS()}})

	return stop, err
}

func (f *fixture) checkSignals() error {
	signals := f.heat.Signals()
	if len(signals) != 2 {
		return fmt.Errorf("selftest failed: Heat got %d signals, not 2", len(signals))
	}

	body := signals[0].Body
	if result, _ := jsondoc.Parse([]byte(body)); result.Get("result").Text() != "hello, world" {
		return fmt.Errorf("selftest failed: the deployment's result is %s", body)
	}

	fmt.Fprintf(f.Out, "ok    Heat got one signal for each deployment; the script's is %s\n", body)

	return nil
}
