package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/selftest"
)

func (a *invocation) selftestCommand() *cobra.Command {
	opts := selftest.Options{Agent: a.runAgain, TempDir: a.Env.Get("TMPDIR"), Out: a.Stdout}
	cmd := &cobra.Command{
		Use:   "selftest",
		Short: "Do the whole job against a built-in Heat endpoint",
		Long: `Poll a built-in TLS endpoint on loopback that verifies signatures, with a new CA delivered through
user_data, then run a deployment and signal it, all in a temporary folder. It needs /bin/sh, but no
root, cloud or config, and reads nothing of this machine's own setup.

It exits 1 if a step fails, or takes over two minutes.`,
		Example: `  TMPDIR=/var/tmp os-collect-config selftest --verbose`,
		Args:    exactly(0, "no arguments"),
		RunE:    func(cmd *cobra.Command, _ []string) error { return selftest.Run(cmd.Context(), opts) },
	}
	cmd.Flags().BoolVarP(&opts.Verbose, "verbose", "v", false, "Show what the agent prints at each step.")

	return cmd
}

// runAgain runs another command line in this process.
func (a *invocation) runAgain(ctx context.Context, args, env []string, output *os.File) int {
	return Main(ctx, Process{
		Args:    append([]string{programName}, args...),
		Env:     env,
		Streams: child.Streams{Stdin: strings.NewReader(""), Stdout: output, Stderr: output},
		Version: a.Version,
	})
}
