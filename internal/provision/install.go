package provision

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/packaging"
)

// A file that is made in one of these folders gets the right SELinux label from it.
const (
	programName    = "os-collect-config"
	unitName       = programName + ".service"
	localBinary    = "/usr/local/bin/" + programName
	packagedBinary = "/usr/bin/" + programName
	certsDir       = "/etc/os-collect-config/certs"
	configFile     = "/etc/os-collect-config.conf"
	caRefreshFile  = configFile + ".d/50-ca-refresh.conf"
	localUnit      = "/etc/systemd/system/" + unitName
	presetName     = "system-preset/80-" + programName + ".preset"
	enablingLink   = "/etc/systemd/system/multi-user.target.wants/" + unitName
)

// unitHeader and the SHA-256 of the other lines tell a unit that Install may replace from one that somebody has
// written or edited.
const unitHeader = "# `os-collect-config install` wrote this file, and replaces it unless it is edited. SHA-256: "

// Install puts the file binary, its links, its config and its unit into the folder root, and enables the unit.
// It writes only below prefix and /etc. It runs nothing, so the root need not be a running system. It tells say of
// each change, and of each file of somebody else's that it leaves.
func Install(root string, prefix Prefix, binary string, say func(line string)) error {
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return fmt.Errorf("--root %s is not a folder", root)
	}

	in := &installer{tree: tree{root: textfile.Root(root), say: say}, prefix: prefix, source: binary}

	// The unit comes last, so that an installation that is cut short starts nothing.
	for _, step := range []func() error{in.checkConflicts, in.placeProgram, in.placeConfig, in.placeUnit} {
		if err := step(); err != nil {
			return withFix(err)
		}
	}

	if !in.changed {
		say("nothing to do: the agent is installed and enabled")
	}

	return nil
}

type installer struct {
	tree
	prefix Prefix
	source string
	// program is the binary that the unit is to run.
	program string
}

// checkConflicts finds, before anything is changed, what would have to be overwritten or hidden.
func (in *installer) checkConflicts() error {
	for _, name := range []string{in.prefix.binary(), localBinary, packagedBinary} {
		if in.isScript(name) {
			return problem.New(problem.SettingsInvalid, "%s is the Python agent or another script", name).
				WithFix("remove it, or install the deb or the rpm, which take its place")
		}
	}

	if in.linkTarget(localUnit) == "/dev/null" {
		return problem.New(problem.UnitDisabled, "%s is masked", unitName).WithFix("systemctl unmask %s", unitName)
	}

	return nil
}

func (in *installer) placeProgram() error {
	// A link from /usr/bin to the installed binary is not a packaged agent.
	if in.has(packagedBinary) && in.root.Resolve(packagedBinary) != in.root.Resolve(in.prefix.binary()) {
		in.program = packagedBinary
		in.say("kept " + packagedBinary + " as the agent; upgrade it in the way that it was installed")
		if in.has(localBinary) && in.root.Resolve(localBinary) != in.root.Resolve(packagedBinary) {
			in.say("warning: " + localBinary + " comes before it on PATH; remove that one")
		}

		return nil
	}

	in.program = in.prefix.binary()
	if err := in.write(in.program, durable.CopyOf(in.source), 0o755); err != nil {
		return err
	}

	return in.placeLinks()
}

func (in *installer) placeLinks() error {
	for _, link := range in.prefix.oldNameLinks() {
		if err := in.link(link.Path, link.Target); err != nil {
			return err
		}
	}

	for _, link := range in.prefix.cfnLinks() {
		// A link in /usr/local/bin would hide heat-cfntools' program.
		if theirs := "/usr/bin/" + path.Base(link.Path); theirs != link.Path && in.has(theirs) {
			in.say("kept " + theirs)

			continue
		}

		if err := in.link(link.Path, link.Target); err != nil {
			return err
		}
	}

	return nil
}

func (in *installer) placeConfig() error {
	for _, dir := range []string{configFile + ".d", certsDir} {
		if err := in.makeFolder(dir); err != nil {
			return err
		}
	}

	return in.writeIfMissing(configFile, packaging.Config())
}

// writeIfMissing writes a file that is the administrator's to edit.
func (in *installer) writeIfMissing(name, text string) error {
	// A dangling link is an administrator's choice too, and is kept.
	if !in.has(name) && in.linkTarget(name) == "" {
		return in.write(name, durable.Bytes([]byte(text)), 0o644)
	}

	if in.read(name) != text {
		in.say("kept " + name)
	}

	return nil
}

func (in *installer) placeUnit() error {
	unit := in.othersUnit()
	if unit == "" {
		unit = localUnit
		if err := in.write(unit, durable.Bytes([]byte(unitFor(in.program))), 0o644); err != nil {
			return err
		}
	} else {
		in.say("kept " + unit)
	}

	if !in.runsProgram(unit) {
		in.say("warning: " + unit + " does not name " + in.program + "; remove it and install again")
	}

	if err := in.writeIfMissing(in.preset(), packaging.Preset()); err != nil {
		return err
	}

	// systemd goes by the link's name, so one that is there already may lead to any copy of the unit.
	if in.has(enablingLink) {
		return nil
	}

	return in.link(enablingLink, unit)
}

// unitFor returns the unit that runs program.
func unitFor(program string) string {
	body := strings.ReplaceAll(packaging.Unit(), packagedBinary, program)

	return unitHeader + checksum(body) + "\n" + body
}

// preset returns the preset in force, or else the place for a new one.
func (in *installer) preset() string {
	for _, dir := range []string{"/etc/systemd/", "/usr/local/lib/systemd/", "/usr/lib/systemd/"} {
		if in.has(dir + presetName) {
			return dir + presetName
		}
	}

	return "/etc/systemd/" + presetName
}

// othersUnit returns the unit in force, if an administrator wrote or edited it, or if it was installed for the
// same binary.
func (in *installer) othersUnit() string {
	if isUnedited(in.read(localUnit)) {
		return ""
	}
	if in.has(localUnit) {
		return localUnit
	}

	units := []string{
		"/usr/local/lib/systemd/system/" + unitName,
		"/usr/lib/systemd/system/" + unitName,
		"/lib/systemd/system/" + unitName,
	}
	if first := slices.IndexFunc(units, in.has); first >= 0 && in.runsProgram(units[first]) {
		return units[first]
	}

	return ""
}

// isUnedited reports whether unit is just as Install wrote it.
func isUnedited(unit string) bool {
	header, body, _ := strings.Cut(unit, "\n")
	return header == unitHeader+checksum(body) || isFirstUnit(header, body)
}

func checksum(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func (in *installer) runsProgram(unit string) bool {
	return strings.Contains(in.read(unit), in.program)
}

// withFix adds the fix to an error of the file system's.
func withFix(err error) error {
	var fix string
	switch {
	case problem.FixOf(err) != "":
		return err
	case errors.Is(err, syscall.EROFS):
		fix = "give --prefix a writable folder, such as /opt; /etc must be writable too"
	case errors.Is(err, fs.ErrPermission):
		fix = "run it as root"
	case errors.Is(err, syscall.ENOSPC):
		fix = "make room there, and install again"
	default:
		fix = "mend that path, and install again"
	}

	return problem.New(problem.SettingsInvalid, "%w", err).WithFix("%s", fix)
}
