package plan

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

const programName = "os-collect-config"

// NotifierName is the name under which the program is heat-agents' notifier.
const NotifierName = "heat-config-notify"

// OldNames returns the names of the Python programs that this one answers to in the command's PATH.
func OldNames() []string { return []string{NotifierName, "os-apply-config", "os-refresh-config"} }

// LinkDir returns the installed folder of links to this program under other names, or "".
func LinkDir() string {
	self, err := process.Executable()
	if err != nil {
		return ""
	}

	dir := filepath.Join(filepath.Dir(self), "../libexec/os-collect-config")
	if _, err := os.Stat(dir); err != nil {
		return ""
	}

	return dir
}

// WithNotifier points heat-agents at our notifier, unless env names one: theirs cannot be given a CA.
// A binary that was not installed from a package gets its link in stateDir.
func WithNotifier(env process.Env, stateDir string) process.Env {
	const variable = "HEAT_CONFIG_NOTIFY"
	if env.Get(variable) != "" {
		return env
	}

	if dir := LinkDir(); dir != "" {
		return env.With(variable, filepath.Join(dir, NotifierName))
	}

	link, err := linkSelf(filepath.Join(stateDir, NotifierName))
	if err != nil {
		return env // heat-agents then looks on PATH, as it would without us
	}

	return env.With(variable, link)
}

// WithOldNames returns env with a PATH on which this program's name and each of OldNames work. Our links come last,
// so that a Python program that is installed wins. Only one whose interpreter is gone gets a link ahead of it, and so
// does another agent, which might not understand this one's command.
// The links that no package has installed are made in stateDir.
func WithOldNames(env process.Env, stateDir string, log *slog.Logger) process.Env {
	dirs := filepath.SplitList(cmp.Or(env.Get("PATH"), child.DefaultPath))
	if links := LinkDir(); links != "" {
		// The second has the program and the cfn tools, whatever the prefix.
		for _, dir := range []string{links, filepath.Join(links, "../../bin")} {
			if !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	env = env.With("PATH", strings.Join(dirs, ":"))

	given := env
	for _, name := range append(OldNames(), programName) {
		// Each has a folder of its own, so that a link made earlier hides nothing that works today.
		ahead := filepath.Join(stateDir, "instead-of-"+name, name)
		behind := filepath.Join(stateDir, "bin", name)

		found := child.Find(name, given)
		interpreter, isDead := child.MissingInterpreter(found, given)

		var err error
		switch {
		case isDead:
			logging.WarnOnce(log, fmt.Sprintf("%s cannot run, since %.200q is not installed; "+
				"the built-in one is used. Fix: remove that file", found, interpreter))
			dirs, err = addLink(dirs, 0, ahead)
		case found == "":
			dirs, err = addLink(dirs, len(dirs), behind)
		case name == programName && !isSelf(found):
			dirs, err = addLink(dirs, 0, ahead)
		}
		if err != nil {
			log.Debug(fmt.Sprintf("the built-in %s is not on the command's PATH: %v", name, err))
		}
	}

	return env.With("PATH", strings.Join(dirs, ":"))
}

// isSelf reports whether path leads to this program's file.
func isSelf(path string) bool {
	self, _ := process.Executable()

	// To SameFile, a file that cannot be examined is a different one.
	ours, _ := os.Stat(self)
	found, _ := os.Stat(path)

	return os.SameFile(ours, found)
}

// addLink makes path a link to this program, and puts its folder into dirs at the given place.
func addLink(dirs []string, place int, path string) ([]string, error) {
	link, err := linkSelf(path)
	if err != nil {
		return dirs, err
	}

	dir := filepath.Dir(link)
	if strings.Contains(dir, ":") {
		return dirs, fmt.Errorf("%s has a colon in its name", dir)
	}
	if slices.Contains(dirs, dir) {
		return dirs, nil
	}

	return slices.Insert(dirs, place, dir), nil
}

// linkSelf makes path a link to this program, and returns it in full.
func linkSelf(path string) (string, error) {
	self, err := process.Executable()
	if err != nil {
		return "", err
	}

	path, err = filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}

	return path, durable.Symlink(self, path)
}
