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
func (r Runner) managerFor(kind string) manager {
	switch kind {
	case "apt":
		r.Env = r.Env.With("DEBIAN_FRONTEND", "noninteractive")

		return &apt{runner: r}
	case "yum":
		if r.has("yum") {
			return yum{rpmDatabase: rpmDatabase{runner: r}}
		}

		return dnf{rpmDatabase: rpmDatabase{runner: r}}
	case "dnf":
		return dnf{rpmDatabase: rpmDatabase{runner: r}}
	case "zypper":
		return zypper{rpmDatabase: rpmDatabase{runner: r}}
	case "rubygems":
		return gem{runner: r}
	case "python":
		// The template asks for the system's Python to be changed, which newer systems want to be told.
		r.Env = r.Env.With("PIP_BREAK_SYSTEM_PACKAGES", "1")

		return pip{runner: r}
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

type apt struct {
	runner Runner
	// updated says that the lists of packages have been fetched.
	updated bool
}

func (m *apt) has(ctx context.Context, p pkg) (bool, error) {
	answer, _, err := m.runner.ask(ctx, "dpkg-query", "-W", `-f=${db:Status-Status} ${Version}\n`, "--", p.name)
	if p.version == "" {
		return strings.HasPrefix(answer, "installed "), err
	}

	return strings.HasPrefix(answer, "installed "+p.version+"\n"), err
}

func (m *apt) install(ctx context.Context, packages []pkg) error {
	// At boot another apt is often at work, and nobody is there to answer a question about a config file.
	args := []string{"apt-get", "-y", "-o", "DPkg::Lock::Timeout=600", "-o", "Dpkg::Options::=--force-confold"}
	if slices.ContainsFunc(packages, func(p pkg) bool { return p.version != "" }) {
		args = append(args, "--allow-downgrades")
	}
	args = withPackages(packages, "=", append(args, "install", "--")...)

	err := m.runner.call(ctx, args...)
	if err == nil || m.updated || ctx.Err() != nil || errors.Is(err, ErrNotInstalled) {
		return err
	}

	// An image's lists are empty or stale.
	m.updated = true
	m.runner.step("update apt's lists of packages, and try again")
	if err := m.runner.call(ctx, "apt-get", "update"); err != nil {
		m.runner.Log.Warn(err.Error())
	}

	return m.runner.call(ctx, args...)
}

// An rpmDatabase knows what yum, dnf and zypper have installed.
type rpmDatabase struct{ runner Runner }

func (d rpmDatabase) has(ctx context.Context, p pkg) (bool, error) {
	_, installed, err := d.runner.ask(ctx, "rpm", "-q", "--", p.joined("-"))
	if installed || err != nil || p.version != "" {
		return installed, err
	}

	// Old templates use names that other packages now provide, such as mysql.
	_, provided, err := d.runner.ask(ctx, "rpm", "-q", "--whatprovides", "--", p.name)

	return provided, err
}

type dnf struct{ rpmDatabase }

func (m dnf) install(ctx context.Context, packages []pkg) error {
	return m.runner.call(ctx, withPackages(packages, "-", "dnf", "-y", "--best", "install")...)
}

// yum is either the old program of that name, or dnf under it.
type yum struct{ rpmDatabase }

// install looks at the result, since the old yum exits 0 when it has skipped a package, and never goes back to
// an older version unless it is told to.
func (m yum) install(ctx context.Context, packages []pkg) error {
	if err := m.runner.call(ctx, withPackages(packages, "-", "yum", "-y", "install")...); err != nil {
		return err
	}

	for _, p := range packages {
		installed, err := m.has(ctx, p)
		isUnknownToRPM := strings.ContainsAny(p.joined("-"), "@*?[/:")

		switch {
		case err != nil:
			return err
		case installed || isUnknownToRPM:
		case p.version == "":
			return fmt.Errorf("yum has skipped %s", shown(p.name))
		default:
			if err := m.runner.call(ctx, "yum", "-y", "downgrade", p.joined("-")); err != nil {
				return err
			}
		}
	}

	return nil
}

type zypper struct{ rpmDatabase }

func (m zypper) install(ctx context.Context, packages []pkg) error {
	return m.runner.call(ctx, withPackages(packages, "=", "zypper", "-n", "install", "--oldpackage", "--")...)
}

type gem struct{ runner Runner }

func (m gem) has(ctx context.Context, p pkg) (bool, error) {
	args := []string{"gem", "list", "--installed", "^" + regexp.QuoteMeta(p.name) + "$"}
	if p.version != "" {
		args = append(args, "--version="+p.version)
	}

	_, installed, err := m.runner.ask(ctx, args...)

	return installed, err
}

// install has no "--" before the names, since gem hands what follows one to the compiler.
func (m gem) install(ctx context.Context, packages []pkg) error {
	return m.runner.call(ctx, withPackages(packages, ":", "gem", "install", "--no-document")...)
}

type pip struct{ runner Runner }

func (m pip) program() string {
	if m.runner.has("pip3") {
		return "pip3"
	}

	return "pip"
}

func (m pip) has(ctx context.Context, p pkg) (bool, error) {
	answer, installed, err := m.runner.ask(ctx, m.program(), "show", "--", p.name)

	return installed && (p.version == "" || strings.Contains(answer, "\nVersion: "+p.version+"\n")), err
}

func (m pip) install(ctx context.Context, packages []pkg) error {
	return m.runner.call(ctx, withPackages(packages, "==", m.program(), "install", "--")...)
}
