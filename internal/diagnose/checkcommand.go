package diagnose

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// An image has run nothing yet, so check has only the text of its command to go by. No result depends on this.

// isJustDeploy reports whether a command line runs our deploy and nothing else.
func isJustDeploy(line string) bool {
	commands := commandsIn(line)

	return len(commands) == 1 && isOurs(commands[0], "deploy")
}

// runsRefresh reports whether a command line runs our refresh, by either name, in the image at root.
func runsRefresh(line string, root textfile.Root, env process.Env) bool {
	return slices.ContainsFunc(commandsIn(line), func(words []string) bool {
		if filepath.Base(words[0]) != refresh.OldName {
			return isOurs(words, "refresh")
		}

		// Our link is found unless a program that works comes before it.
		found := child.FindIn(root, words[0], env)
		_, isBroken := child.MissingInterpreterIn(root, found, env)
		if found == "" || isBroken {
			return words[0] == refresh.OldName
		}

		target, err := filepath.EvalSymlinks(root.Resolve(found))

		return err == nil && isOurName(filepath.Base(target))
	})
}

// commandsIn returns the words of each program that a command line starts, as far as that is plain to see.
func commandsIn(line string) [][]string {
	line = strings.ReplaceAll(line, ">&", ">") // as in 2>&1, which starts no other program
	isSeparator := func(r rune) bool { return strings.ContainsRune(";&|\n`()", r) }

	var commands [][]string
	for text := range strings.FieldsFuncSeq(line, isSeparator) {
		words := strings.Fields(text)
		for len(words) > 0 && (words[0] == "exec" || words[0] == "env" || strings.Contains(words[0], "=")) {
			words = words[1:]
		}

		if len(words) > 0 {
			words[0] = strings.Trim(words[0], `"'`)
			commands = append(commands, words)
		}
	}

	return commands
}

func isOurs(words []string, subcommand string) bool {
	return isOurName(filepath.Base(words[0])) && slices.Contains(words[1:], subcommand)
}

func isOurName(name string) bool {
	self, _ := os.Executable() // without it, only the usual name counts

	return name == "os-collect-config" || name == filepath.Base(self)
}
