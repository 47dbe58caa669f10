package cli

import (
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// withSettings gives cmd a flag for each setting, so that one set of flags can be given to any command. Its help
// lists only the flags named in shown. If cmd.Use names collectors, the arguments are collectors.
func (a *invocation) withSettings(cmd *cobra.Command, shown ...string) *cobra.Command {
	if cmd.Name() != programName && !a.mayRun(cmd.Name()) {
		return cmd
	}

	flags := cmd.Flags()
	flags.SortFlags = false
	r := &recorder{flags: flags}

	r.addPath(config.ConfigFile, "file",
		"Read this config file in place of /etc/os-collect-config.conf. Repeatable.")
	r.addPath(config.ConfigDir, "folder",
		"Read the *.conf files here in place of those in /etc/os-collect-config.conf.d. Repeatable.")
	for _, s := range a.declared {
		if s.Flag != "" {
			// A shell is offered no hidden flag.
			r.addSetting(s, slices.Contains(shown, s.Flag) || isCompletion(a.Args))
		}
	}
	flags.BoolP("help", "h", false, "Show this help.")
	flags.SetNormalizeFunc(a.spellings.normalize)

	takesCollectors := strings.Contains(cmd.Use, "[collector...]")
	if takesCollectors {
		cmd.Args = checkCommandName
		cmd.ValidArgs = config.Collectors()
	}

	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		var collectors []string
		if takesCollectors {
			collectors = args
		}
		// The Python agent refuses this too.
		if !cmd.HasParent() && r.splits(collectors) {
			return badUsage("the collectors must be named together, with no flag between them")
		}

		a.program.Loader.Args = r.merge(collectors)

		return nil
	}

	return cmd
}

// A recorder notes the flags in order. They are applied only when the settings are loaded, because
// a file named after a flag overrides it.
type recorder struct {
	flags *pflag.FlagSet
	args  []config.Argument
	// positions holds how many positional arguments came before each of args.
	positions []int
}

func (r *recorder) addPath(name, kind, help string) {
	r.flags.Var(recordedFlag{recorder: r, name: name, flag: name, kind: kind}, name, help)
}

func (r *recorder) addSetting(s *config.Setting, shown bool) {
	// A command's own flag keeps its letter.
	short := s.Short
	if r.flags.ShorthandLookup(short) != nil {
		short = ""
	}

	value := recordedFlag{recorder: r, name: s.Name(), flag: s.Flag, kind: s.Type()}
	flag := r.flags.VarPF(value, s.Flag, short, s.Help)
	flag.Hidden = !shown
	if s.Type() != "bool" {
		return
	}
	flag.NoOptDefVal = "true"

	value.flag = s.Negation()
	value.negated = true
	negation := r.flags.VarPF(value, s.Negation(), "", "")
	negation.NoOptDefVal = "true"
	negation.Hidden = true
}

// splits reports whether a flag stands between two of the collectors.
func (r *recorder) splits(collectors []string) bool {
	return slices.ContainsFunc(r.positions, func(before int) bool { return before > 0 && before < len(collectors) })
}

// merge returns the flags with the collectors in their places among them.
func (r *recorder) merge(collectors []string) []config.Argument {
	var all []config.Argument
	next := 0
	for i, name := range collectors {
		for next < len(r.args) && r.positions[next] <= i {
			all = append(all, r.args[next])
			next++
		}
		all = append(all, config.Argument{Name: config.Collector, Value: name})
	}

	return append(all, r.args[next:]...)
}

// A recordedFlag is a pflag.Value that only tells its recorder.
type recordedFlag struct {
	recorder *recorder
	// name is that of a config.Argument.
	name    string
	flag    string
	kind    string
	negated bool
}

func (f recordedFlag) String() string { return "" }
func (f recordedFlag) Type() string   { return f.kind }

func (f recordedFlag) Set(value string) error {
	if on, ok := config.ParseBool(value); f.negated && ok {
		value = strconv.FormatBool(!on)
	}

	r := f.recorder
	r.args = append(r.args, config.Argument{Name: f.name, Value: value, Flag: "--" + f.flag})
	r.positions = append(r.positions, r.flags.NArg())

	return nil
}
