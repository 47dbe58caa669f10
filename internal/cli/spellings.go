package cli

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// spellings maps the other ways to write a flag to the flag's own name.
type spellings struct {
	// exact has each flag and alias, written with dashes.
	exact map[string]string
	// python has the flags of a Python program. Only these may be abbreviated, so that a new flag never breaks an
	// abbreviation.
	python map[string]string
	// fallback, if not nil, resolves the names that match nothing here.
	fallback *spellings
}

func newSpellings(fallback *spellings, pythonFlags ...string) *spellings {
	sp := &spellings{exact: map[string]string{}, python: map[string]string{}, fallback: fallback}
	for _, name := range append(pythonFlags, "help") {
		sp.add(name, name, true)
	}

	return sp
}

func spellingsOf(settings []*config.Setting) *spellings {
	sp := newSpellings(nil, config.ConfigFile, config.ConfigDir, "version")
	for _, s := range settings {
		sp.add(s.Flag, s.Flag, s.IsPython())
		for _, alias := range s.Aliases {
			sp.add(alias, s.Flag, s.IsPython())
		}
		if s.Type() == "bool" {
			sp.add(s.Negation(), s.Negation(), s.IsPython())
		}
	}

	return sp
}

func (sp *spellings) add(name, meant string, isPython bool) {
	sp.exact[withDashes(name)] = meant
	if isPython {
		sp.python[name] = meant
	}
}

func withDashes(name string) string { return strings.ReplaceAll(name, "_", "-") }

// resolve returns the flags that name could mean.
func (sp *spellings) resolve(name string) []string {
	if meant, ok := sp.exact[withDashes(name)]; ok {
		return []string{meant}
	}

	matches := map[string]bool{}
	for full, meant := range sp.python {
		if strings.HasPrefix(full, name) {
			matches[meant] = true
		}
	}
	if len(matches) == 0 && sp.fallback != nil {
		return sp.fallback.resolve(name)
	}

	return slices.Sorted(maps.Keys(matches))
}

// normalize gives pflag the one flag that name means, if there is just one.
func (sp *spellings) normalize(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	if meant := sp.resolve(name); len(meant) == 1 {
		return pflag.NormalizedName(meant[0])
	}

	return pflag.NormalizedName(name)
}

// withAbbreviations lets the named flags of cmd be abbreviated, as the Python program allows. An abbreviation of
// such a flag wins over an abbreviation of a setting.
func (a *invocation) withAbbreviations(cmd *cobra.Command, names ...string) *cobra.Command {
	own := newSpellings(a.spellings, names...)
	cmd.Flags().SetNormalizeFunc(own.normalize)
	cmd.SetFlagErrorFunc(own.explainError)

	return cmd
}

// explainError rewrites an error of the flag parser.
func (sp *spellings) explainError(cmd *cobra.Command, err error) error {
	// The flag may belong to the command that was meant.
	if mistyped := checkCommandName(cmd, cmd.Flags().Args()); mistyped != nil {
		return mistyped
	}

	// The library's message would show the flag's value, which may be a secret.
	if _, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		return badUsage("a flag has too many dashes or no name")
	}

	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return badUsage("%w", err)
	}

	name := unknown.GetSpecifiedName()
	if unknown.GetSpecifiedShortnames() != "" {
		return badUsage("unknown flag -%s", name)
	}

	meant := slices.DeleteFunc(sp.resolve(name), func(flag string) bool { return cmd.Flags().Lookup(flag) == nil })
	if len(meant) > 1 {
		return badUsage("the flag --%s is ambiguous: it could be --%s", name, strings.Join(meant, ", --"))
	}
	if glued := flagBeforeValue(cmd, name); glued != "" {
		return badUsage("the flag --%s needs a space or = before its value", glued)
	}

	return badUsage("unknown flag --%s%s", name, hintFor(cmd, name))
}

// flagBeforeValue returns the flag that unknown starts with, if the rest is too long to be a typo.
// The rest is then the flag's value, which may be a secret.
func flagBeforeValue(cmd *cobra.Command, unknown string) string {
	const longestTypo = 7

	var longest string
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if strings.HasPrefix(unknown, f.Name) && f.NoOptDefVal == "" && len(f.Name) > len(longest) {
			longest = f.Name
		}
	})
	if len(unknown) <= len(longest)+longestTypo {
		return ""
	}

	return longest
}

func hintFor(cmd *cobra.Command, unknown string) string {
	if unknown == "once" {
		return "; use `collect --once`"
	}

	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	if near := config.Nearest(unknown, names); near != "" {
		return "; did you mean --" + near + "?"
	}

	return ""
}

// checkCommandName refuses a first argument that looks more like a mistyped command than like a collector.
func checkCommandName(cmd *cobra.Command, args []string) error {
	if cmd.HasParent() || len(args) == 0 {
		return nil
	}

	names := slices.Concat(config.Collectors(), []string{"version", settingsTopic})
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}

	meant := config.Nearest(args[0], names)
	if meant == "" || slices.Contains(config.Collectors(), meant) {
		return nil
	}
	if meant == "version" {
		meant = "--version"
	}

	return badUsage("unknown command %q; did you mean `%s %s`?", args[0], programName, meant)
}
