package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/oscollectconfig/os-collect-config/internal/apply/render"
	"github.com/oscollectconfig/os-collect-config/internal/base/cabundle"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

const (
	// rendererName is the Python program whose name, flags and exit codes render answers to.
	rendererName = "os-apply-config"
	// exitNotBoolean is that program's exit code for a --boolean-key that is neither true nor false.
	exitNotBoolean = 255
)

// renderFlags holds the flags of render. What they leave unset comes from render.DefaultOptions.
type renderFlags struct {
	set *pflag.FlagSet

	templates, output, subhash, list string
	files, fallbacks                 wordList
	key, typeName, keyDefault        string
	booleanKey                       string
	validate, printTemplates         bool
	version, help                    bool
}

func (a *invocation) renderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render [flags]",
		Short: "Write files from templates and the metadata, or print one key",
		Long: `Merge the JSON files in OS_CONFIG_FILES, render each template with them, and write the results to the
same paths under /. If one template fails, nothing is written. With --key or --boolean-key, look up
one value instead. Called by the name os-apply-config, the program does just this.

It exits 1 if a template or a query fails, a named file is missing, or the metadata is another instance's.`,
		Example: `  os-collect-config render --templates ./templates --output ./out --metadata ./data.json
  os-collect-config render --key db.host --type netaddress --key-default 127.0.0.1`,
		// Two flags take several words, which the library cannot parse unaided.
		DisableFlagParsing: true,
	}

	flags := newRenderFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := parseWithWordLists(cmd, args); err != nil {
			return err
		}
		if flags.help {
			return cmd.Help()
		}

		return a.render(cmd.Context(), flags)
	}

	return a.withAbbreviations(cmd, "templates", "output", "metadata", "fallback-metadata", "os-config-files",
		"subhash", "validate", "print-templates", "key", "type", "key-default", "boolean-key", "version")
}

func newRenderFlags(set *pflag.FlagSet) *renderFlags {
	f := &renderFlags{set: set}
	set.SortFlags = false

	set.StringVarP(&f.templates, "templates", "t", "", "Read the templates in this `folder`, in place of "+
		"OS_CONFIG_APPLIER_TEMPLATES or /usr/libexec/os-apply-config/templates.")
	set.StringVarP(&f.output, "output", "o", "/", "Write the files under this `folder`.")
	set.VarP(&f.files, "metadata", "m", "Merge these `files`, in place of those in OS_CONFIG_FILES.")
	set.Var(&f.fallbacks, "fallback-metadata",
		"Put these `files` beneath the others, in place of the boot metadata and cfn-init's cache.")
	set.StringVar(&f.list, "os-config-files", "", "Without OS_CONFIG_FILES, merge those listed in this `file`, "+
		"in place of OS_CONFIG_FILES_PATH or /var/lib/os-collect-config/os_config_files.json.")
	set.StringVarP(&f.subhash, "subhash", "s", "", "Give the templates only the object at this `key`.")
	set.BoolVarP(&f.validate, "validate", "v", false, "Render the templates, but write nothing.")
	set.BoolVar(&f.printTemplates, "print-templates", false, "Print the folder of templates and exit.")

	set.StringVar(&f.key, "key", "", "Print the value of this dotted `key` and exit.")
	set.StringVar(&f.typeName, "type", "default", "Fail unless --key's value is of this `type`: "+render.Types+".")
	set.StringVar(&f.keyDefault, "key-default", "", "Print this `text` if --key is missing or null.")
	set.StringVar(&f.booleanKey, "boolean-key", "", "Exit 0 if this `key` is true, 1 if it is false, or else 255.")

	set.BoolVar(&f.version, "version", false, "Print the version and exit.")
	set.BoolVarP(&f.help, "help", "h", false, "Show this help.")

	return f
}

// over returns opts with the flags applied.
func (f *renderFlags) over(opts render.Options) render.Options {
	opts.Output = f.output
	opts.Subhash = f.subhash
	opts.ValidateOnly = f.validate

	if f.set.Changed("templates") {
		opts.Templates = f.templates
	}
	if len(f.files) > 0 {
		opts.Files = f.files
	}
	if f.set.Changed("fallback-metadata") {
		opts.Fallbacks = f.fallbacks
	}
	if f.set.Changed("os-config-files") {
		opts.Lists = []string{f.list}
	}

	return opts
}

func (a *invocation) render(ctx context.Context, f *renderFlags) error {
	opts := f.over(render.DefaultOptions(a.Env))
	opts.Log = a.program.Log
	opts.Stderr = a.program.Logs.Stderr()

	switch {
	case f.version:
		return a.printLine(a.Version)
	case f.printTemplates:
		return a.printLine(opts.Templates)
	}

	if f.list != "" && len(opts.Files) == 0 {
		if _, err := os.Stat(f.list); err != nil {
			return fmt.Errorf("--os-config-files: %w", err)
		}
	}

	// Templates can be rendered without the settings, so a mistake in the settings stops nothing here.
	a.program.Loader.Helper = true
	settings, settingsErr := a.program.ReadSettings()
	opts.CheckOwner = a.program.OwnerCheck(ctx, settings)
	opts.ExportTrust = func(ctx context.Context, env process.Env) process.Env {
		switch {
		case env.Get(cabundle.Variable) != "": // the agent has written the bundle
			return env
		case settingsErr != nil: // the defaults might trust more than the settings were meant to
			opts.Log.Warn("executable templates get no CA bundle: " + settingsErr.Error())

			return env
		}

		return a.program.Wire(settings.Config).ExportTrust(ctx, env)
	}

	switch {
	case f.key != "":
		return a.printKey(opts, f)
	case f.booleanKey != "":
		return testKey(opts, f.booleanKey)
	}

	err := render.Apply(ctx, opts)
	if errors.Is(err, render.ErrNoTemplates) && !f.set.Changed("templates") {
		// An image need not have templates, and os-apply-config then succeeds if the data is good.
		opts.Log.Warn(err.Error())
		_, err = render.TemplateData(opts)
	}

	return err
}

// printLine prints text as it is, for a script to read.
func (a *invocation) printLine(text string) error {
	_, err := fmt.Fprintln(a.Stdout, text)

	return err
}

func (a *invocation) printKey(opts render.Options, f *renderFlags) error {
	if f.booleanKey != "" {
		opts.Log.Warn("--boolean-key is ignored, because --key is given")
	}

	data, err := render.Data(opts)
	if err != nil {
		return err
	}

	text, err := render.Query(data, f.key, f.typeName)
	if errors.Is(err, render.ErrNoKey) && f.set.Changed("key-default") {
		return a.printLine(f.keyDefault)
	}
	if err != nil {
		return err
	}

	return a.printLine(text)
}

func testKey(opts render.Options, key string) error {
	data, err := render.Data(opts)
	if err != nil {
		return err
	}

	switch render.Find(data, key).Compact() {
	case "true":
		return nil
	case "false":
		return &exit{code: exitFailure}
	}

	return &exit{code: exitNotBoolean}
}
