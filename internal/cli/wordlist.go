package cli

import (
	"strings"

	"github.com/spf13/cobra"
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

// parseWithWordLists parses a command line that has only flags, some of which are wordLists.
func parseWithWordLists(cmd *cobra.Command, args []string) error {
	flags := cmd.Flags()
	if err := flags.Parse(joinWordLists(flags, args)); err != nil {
		return cmd.FlagErrorFunc()(cmd, err)
	}
	if flags.NArg() > 0 {
		return badUsage("there is an argument that belongs to no flag")
	}

	return nil
}

// joinWordLists returns args with the words of each wordList as one argument.
func joinWordLists(flags *pflag.FlagSet, args []string) []string {
	var joined []string
	for len(args) > 0 {
		flag := awaitingValue(flags, args[0])
		joined = append(joined, args[0])
		args = args[1:]

		switch {
		case flag == nil:
		case flag.Value.Type() == "words":
			var words strings.Builder
			for len(args) > 0 && !strings.HasPrefix(args[0], "-") {
				words.WriteString(args[0] + wordEnd)
				args = args[1:]
			}
			joined = append(joined, words.String())
		case len(args) > 0:
			// The next word is the flag's value, even if the word looks like a flag.
			joined = append(joined, args[0])
			args = args[1:]
		}
	}

	return joined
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
