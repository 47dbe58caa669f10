package cli

import (
	"errors"
	"strings"

	"github.com/spf13/pflag"
)

// wordEnd joins the words of a wordList into one argument. No real argument can hold it.
const wordEnd = "\x00"

// A wordList is the value of a flag that takes all the words up to the next flag, as in "-m a b".
// As with Python's argparse, a repeated flag replaces the list.
type wordList []string

func (l *wordList) String() string { return strings.Join(*l, " ") }
func (l *wordList) Type() string   { return "words" }

func (l *wordList) Set(joined string) error {
	*l = nil
	for word := range strings.SplitAfterSeq(joined, wordEnd) {
		if word != "" {
			*l = append(*l, strings.TrimSuffix(word, wordEnd))
		}
	}

	return nil
}

// parseAsArgparse parses a command line of flags only, which may be abbreviated and may be wordLists.
func parseAsArgparse(flags *pflag.FlagSet, args []string) error {
	var spelled []string
	for len(args) > 0 {
		arg, err := spellOut(flags, args[0])
		if err != nil {
			return err
		}
		spelled = append(spelled, arg)
		args = args[1:]

		flag := awaitingValue(flags, arg)
		if flag == nil || flag.Value.Type() != "words" {
			// The next word is its value, even if that looks like a flag.
			if flag != nil && len(args) > 0 {
				spelled = append(spelled, args[0])
				args = args[1:]
			}

			continue
		}

		var joined strings.Builder
		for len(args) > 0 && !strings.HasPrefix(args[0], "-") {
			joined.WriteString(args[0] + wordEnd)
			args = args[1:]
		}
		spelled = append(spelled, joined.String())
	}

	err := flags.Parse(spelled)
	if _, ok := errors.AsType[*pflag.InvalidSyntaxError](err); ok {
		return badUsage("a flag has too many dashes or no name")
	}
	if err != nil {
		return badUsage("%w", err)
	}
	if flags.NArg() > 0 {
		return badUsage("there is an argument that belongs to no flag")
	}

	return nil
}

// spellOut gives an abbreviated flag its whole name.
func spellOut(flags *pflag.FlagSet, arg string) (string, error) {
	given, isLong := strings.CutPrefix(arg, "--")
	name, _, _ := strings.Cut(given, "=")
	if !isLong || name == "" || flags.Lookup(name) != nil {
		return arg, nil
	}

	var meant []string
	flags.VisitAll(func(flag *pflag.Flag) {
		if strings.HasPrefix(flag.Name, name) {
			meant = append(meant, flag.Name)
		}
	})

	switch len(meant) {
	case 0:
		return "", badUsage("unknown flag --%s", name)
	case 1:
		return "--" + meant[0] + given[len(name):], nil
	}

	return "", ambiguous(name, meant)
}

// awaitingValue returns the flag that arg ends in, if that needs a value which arg does not hold.
func awaitingValue(flags *pflag.FlagSet, arg string) *pflag.Flag {
	if name, isLong := strings.CutPrefix(arg, "--"); isLong {
		if flag := flags.Lookup(name); flag != nil && flag.NoOptDefVal == "" {
			return flag
		}

		return nil
	}

	// Letters may be run together, and what follows one that needs a value is that value.
	letters, isShort := strings.CutPrefix(arg, "-")
	for i := 0; isShort && i < len(letters); i++ {
		flag := flags.ShorthandLookup(letters[i : i+1])
		switch {
		case flag != nil && flag.NoOptDefVal != "":
			continue
		case i == len(letters)-1:
			return flag
		}

		return nil
	}

	return nil
}
