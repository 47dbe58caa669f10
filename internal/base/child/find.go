package child

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// DefaultPath stands in for a PATH that is not set.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Find returns the program that a shell with env would run for name, or "". A name with a slash is
// taken as it is. Relative folders in PATH are skipped, since the program may run in another folder.
func Find(name string, env process.Env) string { return FindIn("", name, env) }

// FindIn is Find inside an image.
func FindIn(root textfile.Root, name string, env process.Env) string {
	if strings.Contains(name, "/") {
		if isProgram(root.Resolve(name)) {
			return name
		}

		return ""
	}

	search := env.Get("PATH")
	if search == "" {
		search = DefaultPath
	}

	for _, dir := range filepath.SplitList(search) {
		path := filepath.Join(dir, name)
		if filepath.IsAbs(dir) && isProgram(root.Resolve(path)) {
			return path
		}
	}

	return ""
}

func isProgram(path string) bool {
	info, err := os.Stat(path)

	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// MissingInterpreter reports whether the file at path is a script whose #! line names a program that
// is not installed, and returns that name. What `#!/usr/bin/env NAME` asks for is looked up in env's
// PATH. In any doubt, as with a file that cannot be read, nothing is missing.
func MissingInterpreter(path string, env process.Env) (name string, missing bool) {
	return MissingInterpreterIn("", path, env)
}

// MissingInterpreterIn is MissingInterpreter inside an image.
func MissingInterpreterIn(root textfile.Root, path string, env process.Env) (name string, missing bool) {
	header, _ := readHeader(root.Resolve(path))
	words := strings.Fields(strings.Join(Interpreter(header), " "))
	if len(words) == 0 {
		return "", false
	}

	if _, err := root.Stat(words[0]); textfile.IsAbsent(err) {
		return words[0], true
	}
	if filepath.Base(words[0]) != "env" {
		return "", false
	}

	name = programOfEnv(words[1:])
	if name == "" || FindIn(root, name, env) != "" {
		return "", false
	}

	return name, true
}

// programOfEnv returns the program that env(1) runs when given args, or "" if that is not plain to see.
func programOfEnv(args []string) string {
	for _, arg := range args {
		arg = strings.TrimPrefix(arg, "--split-string=")
		arg = strings.TrimPrefix(arg, "-S")

		switch {
		case strings.HasPrefix(arg, "-"), strings.HasPrefix(arg, "PATH="), strings.ContainsAny(arg, `$\'"`):
			return ""
		case arg != "" && !strings.Contains(arg, "="):
			return arg
		}
	}

	return ""
}
