package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// A scope says which settings a command's help shows. Every command accepts them all, so that one
// set of flags can be given to any.
type scope func(*config.Setting) bool

func allSettings(*config.Setting) bool { return true }

func only(prefixes ...string) scope {
	return func(s *config.Setting) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s.Name(), prefix) })
	}
}

// A recorder notes the flags in order. They are applied only when the settings are loaded, because
// a file named after a flag overrides it.
type recorder struct {
	flags *pflag.FlagSet
	args  []config.Argument
	// positions holds how many positional arguments came before each of args.
	positions []int
}

type recorded struct {
	*recorder
	name, flag, kind string
	negated          bool
}

func (r recorded) String() string { return "" }
func (r recorded) Type() string   { return r.kind }

func (r recorded) Set(value string) error {
	if on, ok := config.ParseBool(value); r.negated && ok {
		value = strconv.FormatBool(!on)
	}
	r.args = append(r.args, config.Argument{Name: r.name, Value: value, Flag: "--" + r.flag})
	r.positions = append(r.positions, r.flags.NArg())
	return nil
}

// withSettings gives cmd a flag for each setting. If its Use names collectors, its arguments are those.
func (a *app) withSettings(cmd *cobra.Command, shown scope) *cobra.Command {
	// A hundred flags for each of ten commands would cost every run time, and the service memory.
	if a.Args != nil && cmd.Name() != "os-collect-config" && !slices.Contains(a.Args, cmd.Name()) {
		return cmd
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	r := &recorder{flags: flags}
	flags.Var(recorded{r, config.ConfigFile, config.ConfigFile, "file", false}, config.ConfigFile,
		"Read this config file in place of /etc/os-collect-config.conf. Repeatable.")
	flags.Var(recorded{r, config.ConfigDir, config.ConfigDir, "folder", false}, config.ConfigDir,
		"Read the *.conf files here in place of those in /etc/os-collect-config.conf.d. Repeatable.")
	for _, s := range a.declared {
		if s.Flag == "" {
			continue
		}
		short, help := s.Short, s.Help
		if flags.ShorthandLookup(short) != nil {
			short = ""
		}
		if len(s.Defaults) > 0 && len(s.Defaults) <= 3 && s.Defaults[0] != "false" {
			help += " (default " + strings.Join(s.Defaults, ", ") + ")"
		}
		flag := flags.VarPF(recorded{r, s.Name(), s.Flag, s.Type(), false}, s.Flag, short, help)
		if flag.Hidden = !shown(s); s.Type() == "bool" {
			negation := flags.VarPF(recorded{r, s.Name(), s.Negation(), "bool", true}, s.Negation(), "", "")
			flag.NoOptDefVal, negation.NoOptDefVal, negation.Hidden = "true", "true", true
		}
	}
	flags.BoolP("help", "h", false, "Show this help.")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if meant := a.spellings.resolve(name); len(meant) == 1 {
			name = meant[0]
		}
		return pflag.NormalizedName(name)
	})
	takesCollectors := strings.Contains(cmd.Use, "[collector...]")
	if takesCollectors {
		cmd.Args, cmd.ValidArgs = cobra.ArbitraryArgs, config.Collectors()
	}
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if !takesCollectors {
			args = nil
		}
		if !cmd.HasParent() && slices.ContainsFunc(r.positions, func(n int) bool { return n > 0 && n < len(args) }) {
			return usage("the collectors must be named together, with no flag between them")
		}
		a.loader.Args = r.merge(args)
		return nil
	}
	return cmd
}

// merge returns the flags with the collectors in their places among them.
func (r *recorder) merge(collectors []string) (all []config.Argument) {
	next := 0
	for i, name := range collectors {
		for ; next < len(r.args) && r.positions[next] <= i; next++ {
			all = append(all, r.args[next])
		}
		all = append(all, config.Argument{Name: config.Collector, Value: name})
	}
	return append(all, r.args[next:]...)
}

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
	add := func(name, meant string, python bool) {
		if sp.exact[strings.ReplaceAll(name, "_", "-")] = meant; python {
			sp.python[name] = meant
		}
	}
	for _, name := range []string{config.ConfigFile, config.ConfigDir, "help", "version"} {
		add(name, name, true)
	}
	for _, s := range settings {
		for _, name := range append([]string{s.Flag}, s.Aliases...) {
			add(name, s.Flag, s.IsPython())
		}
		if s.Type() == "bool" {
			add(s.Negation(), s.Negation(), s.IsPython())
		}
	}
	return sp
}

// resolve returns the flags that name could mean.
func (sp spellings) resolve(name string) []string {
	if meant, ok := sp.exact[strings.ReplaceAll(name, "_", "-")]; ok {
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

func (a *app) explainFlagError(cmd *cobra.Command, err error) error {
	if _, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		return usage("a flag has too many dashes or no name") // the library's message would show its value
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return usage("%w", err)
	}
	name := unknown.GetSpecifiedName()
	if unknown.GetSpecifiedShortnames() != "" {
		return usage("unknown flag -%s", name)
	}
	if meant := a.spellings.resolve(name); len(meant) > 1 {
		return usage("the flag --%s is ambiguous: it could be --%s", name, strings.Join(meant, ", --"))
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	hint := ""
	if name == "once" {
		hint = "; use `collect --once`"
	} else if near := config.Nearest(name, names); near != "" {
		hint = fmt.Sprintf("; did you mean --%s?", near)
	}
	return usage("unknown flag --%s%s", name, hint)
}
