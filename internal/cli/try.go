package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/app"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// maxDraft is far above the config that Heat takes by default.
const maxDraft = 16 << 20

func (a *invocation) tryCommand() *cobra.Command {
	var draft deployment.Draft
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "try FILE [flags]",
		Short: "Run one config on this machine, and show what Heat would get",
		Long: `Run the config in FILE, or on standard input with -, through the hook that a server would use. Show
its output as it comes, and then the result that Heat would get. It needs no root, no settings and no cloud,
and keeps nothing. The config itself really runs. A script that asks for a reboot runs again without one.

It exits 4 if Heat would call the result a failure.`,
		Example: `  os-collect-config try hello.sh --input who=world --output greeting
  os-collect-config try site.yaml --group ansible --option tags=web --json`,
		Args: exactly(1, "one argument, the config's file"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.try(cmd.Context(), args[0], draft, asJSON) },
	}

	flags := cmd.Flags()
	flags.StringVar(&draft.Group, "group", "script", "The config's `GROUP`.")
	flags.StringArrayVar(&draft.Inputs, "input", nil, "An input, as `NAME=VALUE`. Repeatable.")
	flags.StringArrayVar(&draft.Outputs, "output", nil, "The `NAME` of an output. Repeatable.")
	flags.StringArrayVar(&draft.ErrorOutputs, "error-output", nil,
		"The `NAME` of an output that fails the deployment by being written. Repeatable.")
	flags.StringArrayVar(&draft.Options, "option", nil, "An option, as `NAME=VALUE`. Repeatable.")
	flags.BoolVar(&asJSON, "json", false, "Print only the result.")

	return cmd
}

func (a *invocation) try(ctx context.Context, path string, draft deployment.Draft, asJSON bool) error {
	// No value is quoted, since it may be a secret.
	isMalformed := func(assignment string) bool { return strings.Index(assignment, "=") < 1 }
	if slices.ContainsFunc(slices.Concat(draft.Inputs, draft.Options), isMalformed) {
		return badUsage("--input and --option take NAME=VALUE")
	}
	if slices.Contains([]string{"", deployment.Ungrouped, deployment.ApplyConfig}, draft.Group) {
		return badUsage("a config of that group is only data, and no hook runs it; try it with `render --metadata`")
	}

	data, err := a.readFile(ctx, path, maxDraft)
	if err != nil {
		return err
	}
	draft.Name = filepath.Base(path)
	draft.Config = textfile.Decode(data)

	d, err := draft.Deployment()
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}

	var mu sync.Mutex
	page := &outputPage{out: a.Stdout}
	result, err := app.Try(ctx, a.program, d, func(stream string, text []byte) {
		mu.Lock()
		defer mu.Unlock()

		if !asJSON {
			page.add(stream, string(text))
		}
	})
	if err != nil {
		return err
	}

	shown := string(result.Indented()) + "\n"
	if asJSON {
		fmt.Fprint(a.Stdout, shown)
	} else {
		page.add("result", shown)
	}

	if reason := deployment.FailureReason(d, result); reason != "" {
		return &exit{code: exitCommandFailed, err: fmt.Errorf("the deployment would fail: %s", reason)}
	}

	return nil
}
