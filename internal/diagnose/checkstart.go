package diagnose

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	programName = "os-collect-config"
	unitName    = programName + ".service"
	shell       = "/bin/sh"
	// adminUnitDir is where systemctl masks a unit.
	adminUnitDir = "/etc/systemd/system"

	shellWords = ": . [ ! { true false echo printf test cd set export exit " +
		"if for while until case eval umask ulimit trap"
)

func (im Image) checkCommand(p *part) {
	if !im.hasProgram(shell) {
		p.fail(problem.New(problem.ShellMissing, "there is no %s, which runs the command", shell).
			WithFix("install a shell; BusyBox is enough"))
	}

	if im.Command == "" {
		p.fail(problem.New(problem.CommandUnset, "no command is set, so the agent would print the metadata and exit").
			WithFix("put `command = os-collect-config refresh` under [DEFAULT] in /etc/os-collect-config.conf"))

		return
	}

	name, found := firstProgram(im.Command)
	// checkService reports a missing agent, and a name that only a shell can resolve is not checked.
	if !found || path.Base(name) == programName || needsShell(name) {
		return
	}
	// The agent puts its own os-refresh-config on the command's PATH.
	if name == refresh.OldName {
		return
	}

	if !im.hasProgram(name) {
		p.fail(problem.New(problem.CommandMissing, "the command %s is not in the image, or is not executable", name).
			WithFix("install it, or set `command = os-collect-config refresh`"))
	}
}

// firstProgram returns what a shell command runs first, without its quotes.
func firstProgram(command string) (name string, found bool) {
	isSeparator := func(r rune) bool { return strings.ContainsRune(" \t\n;&|<>", r) }
	isPrefix := func(word string) bool { return word == "exec" || strings.Contains(word, "=") }

	words := slices.DeleteFunc(strings.FieldsFunc(command, isSeparator), isPrefix)
	if len(words) == 0 {
		return "", false
	}

	// A quoted name may go on past the first word.
	name = words[0]
	for _, quote := range []string{`"`, `'`} {
		if strings.HasPrefix(name, quote) {
			_, quoted, _ := strings.Cut(command, quote)
			name, _, _ = strings.Cut(quoted, quote)
		}
	}

	return name, true
}

func needsShell(name string) bool {
	return slices.Contains(strings.Fields(shellWords), name) || strings.ContainsAny(name, "$`(~\\")
}

func (im Image) hasProgram(name string) bool { return im.findProgram(name) != "" }

// findProgram returns the file that a service would run for name, or "".
func (im Image) findProgram(name string) string {
	dirs := []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
	dirs = append(dirs, im.agentDirs()...)
	if strings.Contains(name, "/") {
		dirs = []string{"/"}
	}

	for _, dir := range dirs {
		file := path.Join(dir, name)
		if info, err := im.Root.Stat(file); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return file
		}
	}

	return ""
}

// agentDirs returns the folder of the agent that the unit in /etc runs, if there is one. Whatever its prefix, the
// agent puts that folder on its command's PATH.
func (im Image) agentDirs() []string {
	const maxUnit = 1 << 20

	unit, _ := textfile.Read(im.Root.Resolve(path.Join(adminUnitDir, unitName)), maxUnit) // most often there is none
	for line := range strings.Lines(string(unit)) {
		command, isCommand := strings.CutPrefix(strings.TrimSpace(line), "ExecStart=")
		program, _, _ := strings.Cut(command, " ")
		if isCommand && path.IsAbs(program) && path.Base(program) == programName {
			return []string{path.Dir(program)}
		}
	}

	return nil
}

func (im Image) checkService(p *part) {
	if agent := im.findProgram(programName); agent != "" {
		im.checkArchitecture(p, agent)
	} else {
		p.warn(problem.New(problem.BinaryMissing, "%s is not on the image's PATH", programName).
			WithFix("install the package"))
	}

	dirs := []string{adminUnitDir, "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"}

	switch {
	case !slices.ContainsFunc(dirs, im.hasUnit):
		p.warn(problem.New(problem.UnitMissing, "there is no %s, so nothing starts the agent", unitName).
			WithFix("install the package"))

	case im.masksUnit():
		p.warn(problem.New(problem.UnitDisabled, "%s is masked", unitName).
			WithFix("systemctl unmask %s", unitName))

	case !slices.ContainsFunc(dirs, im.enablesUnit):
		p.warn(problem.New(problem.UnitDisabled, "%s is not enabled", unitName).
			WithFix("systemctl enable %s", unitName))
	}
}

func (im Image) hasUnit(dir string) bool {
	info, err := im.Root.Stat(path.Join(dir, unitName))

	return err == nil && info.Mode().IsRegular()
}

func (im Image) masksUnit() bool {
	target, _ := os.Readlink(path.Join(im.Root.Resolve(adminUnitDir), unitName)) // most often there is no link

	return target == "/dev/null"
}

// enablesUnit reports whether some unit in dir depends on ours.
func (im Image) enablesUnit(dir string) bool {
	return slices.ContainsFunc(im.namesIn(dir), func(name string) bool {
		isDependencies := strings.HasSuffix(name, ".wants") || strings.HasSuffix(name, ".requires")

		return isDependencies && slices.Contains(im.namesIn(path.Join(dir, name)), unitName)
	})
}
