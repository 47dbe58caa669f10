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

// spellings knows the other ways to write a flag.
type spellings struct {
	// exact maps each flag, its aliases and its forms with dashes or underscores to its own name.
	exact map[string]string
	// python maps the Python agent's flags likewise. Only these may be abbreviated, so that a new
	// flag never breaks an abbreviation.
	python map[string]string
}

func newSpellings(settings []*config.Setting) spellings {
	sp := spellings{exact: map[string]string{}, python: map[string]string{}}
	for _, name := range []string{config.ConfigFile, config.ConfigDir, "help", "version"} {
		sp.add(name, name, true)
	}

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

func (sp spellings) add(name, meant string, isPython bool) {
	sp.exact[withDashes(name)] = meant
	if isPython {
		sp.python[name] = meant
	}
}

func withDashes(name string) string { return strings.ReplaceAll(name, "_", "-") }

// resolve returns the flags that name could mean.
func (sp spellings) resolve(name string) []string {
	if meant, ok := sp.exact[withDashes(name)]; ok {
		return []string{meant}
	}

	matches := map[string]bool{}
	for full, meant := range sp.python {
		if strings.HasPrefix(full, name) {
			matches[meant] = true
		}
	}

	return slices.Sorted(maps.Keys(matches))
}

// normalize gives pflag the one flag that name means, if there is just one.
func (sp spellings) normalize(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	if meant := sp.resolve(name); len(meant) == 1 {
		return pflag.NormalizedName(meant[0])
	}

	return pflag.NormalizedName(name)
}

// withAbbreviations lets the named flags of cmd be abbreviated, as they can be for the Python program that has
// them. They come before the settings, and a newer flag never breaks such an abbreviation.
func (a *invocation) withAbbreviations(cmd *cobra.Command, names ...string) *cobra.Command {
	own := spellings{exact: map[string]string{}, python: map[string]string{}}
	for _, name := range append(names, "help") {
		own.add(name, name, true)
	}

	cmd.Flags().SetNormalizeFunc(func(flags *pflag.FlagSet, name string) pflag.NormalizedName {
		if len(own.resolve(name)) == 0 {
			return a.spellings.normalize(flags, name)
		}

		return own.normalize(flags, name)
	})

	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		unknown, ok := errors.AsType[*pflag.NotExistError](err)
		if ok && unknown.GetSpecifiedShortnames() == "" {
			if meant := own.resolve(unknown.GetSpecifiedName()); len(meant) > 1 {
				return ambiguous(unknown.GetSpecifiedName(), meant)
			}
		}

		return a.explainFlagError(cmd, err)
	})

	return cmd
}

func ambiguous(name string, meant []string) error {
	return badUsage("the flag --%s is ambiguous: it could be --%s", name, strings.Join(meant, ", --"))
}

func (a *invocation) explainFlagError(cmd *cobra.Command, err error) error {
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
	if meant := a.spellings.resolve(name); len(meant) > 1 {
		return ambiguous(name, meant)
	}
	if glued := flagBeforeValue(cmd, name); glued != "" {
		return badUsage("the flag --%s needs a space or = before its value", glued)
	}

	return badUsage("unknown flag --%s%s", name, hintFor(cmd, name))
}

// flagBeforeValue returns the flag that unknown starts with, if the rest is too long for a slip of the finger.
// That is its value, and may be a secret.
func flagBeforeValue(cmd *cobra.Command, unknown string) string {
	const longestSlip = 7

	var longest string
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if strings.HasPrefix(unknown, f.Name) && f.NoOptDefVal == "" && len(f.Name) > len(longest) {
			longest = f.Name
		}
	})
	if len(unknown) <= len(longest)+longestSlip {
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
