package refresh

import (
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// maxWrapper is above the size of a script that only starts another program.
const maxWrapper = 8 << 10

// missingFor returns the program that step's script needs and the image lacks, or "".
func (f Folder) missingFor(step Step) string {
	if name := f.missingInterpreter(step.Script); name != "" || !step.hasBuiltIn() {
		return name
	}

	text, err := textfile.Read(f.Root.Resolve(step.Script), maxWrapper)
	if err != nil {
		return ""
	}

	program := wrappedProgram(child.Normalize(string(text)))
	if program == "" {
		return ""
	}

	path := f.lookUp(program)
	if path == "" {
		return program
	}

	return f.missingInterpreter(path)
}

func (f Folder) missingInterpreter(path string) string {
	name, missing := child.MissingInterpreterIn(f.Root, path, f.Env)
	if !missing {
		return ""
	}

	return name
}

// wrappedProgram returns the program that a shell script starts, if it does nothing else, or "".
func wrappedProgram(script string) string {
	if interpreter := child.Interpreter(script); interpreter != nil && !child.IsShell(interpreter) {
		return ""
	}

	var commands [][]string
	for line := range strings.Lines(strings.ReplaceAll(script, `"$@"`, "")) {
		words := strings.Fields(line)

		switch {
		case len(words) == 0 || words[0][0] == '#':
		case strings.ContainsAny(line, ";&|<>()$`'\"\\=*?~"):
			return "" // only a shell can tell
		case words[0] == "exec":
			commands = append(commands, words[1:])
		case words[0] != "set":
			commands = append(commands, words)
		}
	}
	if len(commands) != 1 || len(commands[0]) == 0 {
		return ""
	}

	return pythonProgram(commands[0])
}

// pythonProgram returns the program of a command whose work a built-in step does, or "". With flags of
// its own, os-apply-config may do something else.
func pythonProgram(words []string) string {
	name := filepath.Base(words[0])
	isKnown := name == "os-apply-config" || strings.HasSuffix(name, "heat-config")

	if strings.HasPrefix(name, "python") || isKnown && len(words) == 1 {
		return words[0]
	}

	return ""
}

// lookUp returns the path of a program as a shell would find it, or "".
func (f Folder) lookUp(name string) string { return child.FindIn(f.Root, name, f.Env) }
