package cfninit

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// managerFor returns nil for a kind of package that is unknown.
func (r *run) managerFor(kind string) manager {
	switch kind {
	case "apt":
		return &apt{run: r}
	case "yum":
		if r.has("yum") {
			return yum{rpmDatabase: rpmDatabase{run: r}}
		}

		return dnf{rpmDatabase: rpmDatabase{run: r}}
	case "dnf":
		return dnf{rpmDatabase: rpmDatabase{run: r}}
	case "zypper":
		return zypper{rpmDatabase: rpmDatabase{run: r}}
	case "rubygems":
		return gem{run: r}
	case "python":
		return pip{run: r}
	}

	return nil
}

// withPackages returns args followed by the packages, with separator before each version.
func withPackages(packages []pkg, separator string, args ...string) []string {
	for _, p := range packages {
		args = append(args, p.joined(separator))
	}

	return args
}

// presenceIn returns the presence of each package, given the versions that are installed of each name.
func presenceIn(versions func(name string) []string, packages []pkg) map[pkg]presence {
	present := map[pkg]presence{}
	for _, p := range packages {
		known := versions(p.name)
		if len(known) > 0 && (p.version == "" || slices.Contains(known, p.version)) {
			present[p] = installed
		}
	}

	return present
}

type apt struct {
	*run
	// updated says that the lists of packages have been fetched.
	updated bool
}

func (m *apt) query(ctx context.Context, packages []pkg) (map[pkg]presence, error) {
	const format = `-f=${db:Status-Status} ${Package} ${Architecture} ${Version} ${Provides}\n`
	answer, _, err := m.ask(ctx, "dpkg-query", "-W", format)

	versions := map[string][]string{}
	isProvided := map[pkg]bool{}
	for line := range strings.Lines(answer) {
		fields := strings.Fields(line)
		if len(fields) < 4 || fields[0] != "installed" && fields[0] != "triggers-pending" {
			continue
		}

		for _, name := range []string{fields[1], fields[1] + ":" + fields[2]} {
			versions[name] = append(versions[name], fields[3])
		}
		for _, name := range fields[4:] {
			isProvided[pkg{name: strings.TrimSuffix(name, ",")}] = true
		}
	}

	present := presenceIn(func(name string) []string { return versions[name] }, packages)
	for _, p := range packages {
		if present[p] == absent && isProvided[p] {
			present[p] = provided
		}
	}

	return present, err
}

func (m *apt) install(ctx context.Context, packages []pkg) error {
	// Nobody is there to answer a question about a config file. Without Pattern-Only, apt would take an unknown
	// name such as php5.6 for a regular expression, and install whatever matches.
	args := []string{"apt-get", "-y", "-o", "Dpkg::Options::=--force-confold", "-o", "APT::Cmd::Pattern-Only=true"}
	if slices.ContainsFunc(packages, func(p pkg) bool { return p.version != "" }) {
		args = append(args, "--allow-downgrades")
	}
	args = withPackages(packages, "=", append(args, "install", "--")...)
	env := m.Env.With("DEBIAN_FRONTEND", "noninteractive")

	err := m.callManager(ctx, env, args...)
	if err == nil || m.updated || isFatal(ctx, err) {
		return err
	}

	// An image's lists are empty or stale.
	m.updated = true
	m.step("update apt's lists of packages, and try again")
	err = m.callManager(ctx, env, "apt-get", "update")
	if errors.Is(err, errLocked) {
		return err
	}
	if err != nil {
		m.Log.Warn(err.Error())
	}

	return m.callManager(ctx, env, args...)
}

// An rpmDatabase knows what yum, dnf and zypper have installed.
type rpmDatabase struct{ *run }

// query takes a name that another package provides for installed, as those managers do. Old templates use such
// names, like mysql.
func (d rpmDatabase) query(ctx context.Context, packages []pkg) (map[pkg]presence, error) {
	missing, err := d.lacking(ctx, packages, "package %s is not installed", "-q")
	if err != nil {
		return nil, err
	}

	unpinned := slices.DeleteFunc(slices.Clone(missing), func(p pkg) bool { return p.version != "" })
	unprovided, err := d.lacking(ctx, unpinned, "no package provides %s", "-q", "--whatprovides")

	present := map[pkg]presence{}
	for _, p := range packages {
		if !slices.Contains(unprovided, p) && (p.version == "" || !slices.Contains(missing, p)) {
			present[p] = installed
		}
	}

	return present, err
}

// lacking returns the packages for which rpm prints the line that format describes. If rpm fails in another way,
// all of them are lacking.
func (d rpmDatabase) lacking(ctx context.Context, packages []pkg, format string, flags ...string) ([]pkg, error) {
	if len(packages) == 0 {
		return nil, nil
	}

	args := withPackages(packages, "-", slices.Concat([]string{"rpm"}, flags, []string{"--"})...)
	result, err := Program{Args: args, Env: inEnglish(d.Env), Quiet: true}.Run(ctx)
	if err != nil || result.Status == 0 {
		return nil, err
	}

	lines := strings.Split(result.Output, "\n")
	named := slices.DeleteFunc(slices.Clone(packages), func(p pkg) bool {
		return !slices.Contains(lines, fmt.Sprintf(format, p.joined("-")))
	})
	if len(named) != result.Status { // the status counts the names that were not found
		return packages, nil
	}

	return named, nil
}

// failOnLock makes yum and dnf leave the waiting to callManager. They would wait for ever.
const failOnLock = "--setopt=exit_on_lock=True"

type dnf struct{ rpmDatabase }

func (m dnf) install(ctx context.Context, packages []pkg) error {
	return m.callManager(ctx, m.Env, withPackages(packages, "-", "dnf", "-y", failOnLock, "--best", "install")...)
}

// yum is either the old program of that name, or dnf under it.
type yum struct{ rpmDatabase }

// install looks at the result, since the old yum exits 0 when it has skipped a package, and never goes back to
// an older version unless it is told to.
func (m yum) install(ctx context.Context, packages []pkg) error {
	skipped, err := m.apply(ctx, "install", packages)
	if err == nil && len(skipped) > 0 && !slices.ContainsFunc(skipped, func(p pkg) bool { return p.version == "" }) {
		skipped, err = m.apply(ctx, "downgrade", skipped)
	}
	if err == nil && len(skipped) > 0 {
		return fmt.Errorf("yum has skipped %s", describe(skipped))
	}

	return err
}

// apply runs one of yum's commands, and returns the packages that are still missing.
func (m yum) apply(ctx context.Context, command string, packages []pkg) ([]pkg, error) {
	if err := m.callManager(ctx, m.Env, withPackages(packages, "-", "yum", "-y", failOnLock, command)...); err != nil {
		return nil, err
	}

	present, err := m.query(ctx, packages)

	return slices.DeleteFunc(slices.Clone(packages), func(p pkg) bool {
		isUnknownToRPM := strings.ContainsAny(p.joined("-"), "@*?[/:")

		return present[p] != absent || isUnknownToRPM
	}), err
}

type zypper struct{ rpmDatabase }

func (m zypper) install(ctx context.Context, packages []pkg) error {
	return m.callManager(ctx, m.Env, withPackages(packages, "=", "zypper", "-n", "install", "--oldpackage", "--")...)
}

type gem struct{ *run }

// query reads lines such as "json (2.7.1 x86_64-linux, default: 2.6.1)".
func (m gem) query(ctx context.Context, packages []pkg) (map[pkg]presence, error) {
	answer, _, err := m.ask(ctx, "gem", "list", "--local")

	versions := map[string][]string{}
	for line := range strings.Lines(answer) {
		name, listed, _ := strings.Cut(line, " (")
		versions[name] = strings.FieldsFunc(listed, func(c rune) bool { return strings.ContainsRune(", )\n", c) })
	}

	present := presenceIn(func(name string) []string { return versions[name] }, packages)
	for _, p := range packages {
		if present[p] != absent || len(versions[p.name]) == 0 {
			continue
		}

		// Only gem can tell whether a requirement such as "~> 2.6" is met.
		pattern := "^" + regexp.QuoteMeta(p.name) + "$"
		if _, isMet, _ := m.ask(ctx, "gem", "list", "--installed", pattern, "--version="+p.version); isMet {
			present[p] = installed
		}
	}

	return present, err
}

// install has no "--" before the names, since gem hands what follows one to the compiler.
func (m gem) install(ctx context.Context, packages []pkg) error {
	return m.call(ctx, withPackages(packages, ":", "gem", "install", "--no-document")...)
}

type pip struct{ *run }

func (m pip) program() string {
	if m.has("pip3") {
		return "pip3"
	}

	return "pip"
}

func (m pip) query(ctx context.Context, packages []pkg) (map[pkg]presence, error) {
	answer, _, err := m.ask(ctx, m.program(), "list", "--format=freeze", "--disable-pip-version-check")

	// To pip, names that differ only in case and in these marks are the same.
	marks := strings.NewReplacer("_", "-", ".", "-")
	normal := func(name string) string { return marks.Replace(strings.ToLower(name)) }

	versions := map[string][]string{}
	for line := range strings.Lines(answer) {
		name, version, _ := strings.Cut(strings.TrimSpace(line), "==")
		versions[normal(name)] = []string{version}
	}

	return presenceIn(func(name string) []string { return versions[normal(name)] }, packages), err
}

func (m pip) install(ctx context.Context, packages []pkg) error {
	// The template asks for the system's Python to be changed, which newer systems want to be told.
	machine := m.Machine
	machine.Env = machine.Env.With("PIP_BREAK_SYSTEM_PACKAGES", "1")

	return machine.call(ctx, withPackages(packages, "==", m.program(), "install", "--")...)
}
