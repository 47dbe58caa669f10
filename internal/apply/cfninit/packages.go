package cfninit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// A pkg is a package, with the version that is wanted or "" for any.
type pkg struct {
	name    string
	version string
}

// joined returns the package as a manager writes it.
func (p pkg) joined(separator string) string {
	if p.version == "" {
		return p.name
	}

	return p.name + separator + p.version
}

func describe(packages []pkg) string {
	var names []string
	for _, p := range packages {
		names = append(names, shown(p.joined(" ")))
	}

	return strings.Join(names, ", ")
}

// A manager installs packages of one kind.
type manager interface {
	has(ctx context.Context, p pkg) (bool, error)
	install(ctx context.Context, packages []pkg) error
}

func (r *run) applyPackages(ctx context.Context, section jsondoc.Value) error {
	kinds := keysOf(section)
	slices.SortStableFunc(kinds, compareKinds)

	for _, kind := range kinds {
		if err := r.applyKind(ctx, kind, section.Get(kind)); err != nil {
			return err
		}
	}

	return nil
}

// compareKinds puts the system's managers first, since they may install the others.
func compareKinds(a, b string) int {
	rank := func(kind string) int { return -slices.Index([]string{"zypper", "dnf", "yum", "apt", "rpm"}, kind) }

	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}

func (r *run) applyKind(ctx context.Context, kind string, entries jsondoc.Value) error {
	if isEmpty(entries) {
		return nil
	}
	if kind == "rpm" {
		return r.tolerate(ctx, r.applyRPMFiles(ctx, entries))
	}

	m := r.managerFor(kind)
	if m == nil {
		return r.tolerate(ctx, fmt.Errorf(
			"the packages under %q are skipped: use apt, yum, dnf, zypper, rpm, rubygems or python", kind))
	}

	var missing []pkg
	for _, p := range packagesIn(kind, entries) {
		if err := checkPackage(p); err != nil {
			if err := r.tolerate(ctx, fmt.Errorf("a package of %s: %w", kind, err)); err != nil {
				return err
			}

			continue
		}

		installed, err := m.has(ctx, p)
		if err != nil && r.DryRun == nil {
			return fmt.Errorf("the packages of %s: %w", kind, err)
		}
		if !installed {
			missing = append(missing, p)
		}
	}

	return r.installPackages(ctx, kind, m, missing)
}

// installPackages installs them in one call. If that fails, it tries each alone, since one name that is not
// available must not keep out the others.
func (r *run) installPackages(ctx context.Context, kind string, m manager, packages []pkg) error {
	if len(packages) == 0 {
		return nil
	}

	var err error
	if r.step("install with %s: %s", kind, describe(packages)) {
		err = m.install(ctx, packages)
	}
	if err == nil {
		for _, p := range packages {
			r.changed[item{section: kind, name: p.name}] = true
		}

		return nil
	}

	err = fmt.Errorf("cannot install %s: %w", describe(packages), err)
	if len(packages) == 1 || r.Strict || ctx.Err() != nil || errors.Is(err, ErrNotInstalled) {
		return r.tolerate(ctx, err)
	}

	r.Log.Warn("they cannot be installed together, so each is tried alone")
	for _, p := range packages {
		if err := r.installPackages(ctx, kind, m, []pkg{p}); err != nil {
			return err
		}
	}

	return nil
}

// packagesIn reads a map of names to versions, or a list of names. Gems can be installed in several versions;
// of another package, the newest that is listed is wanted.
func packagesIn(kind string, entries jsondoc.Value) []pkg {
	var packages []pkg
	if entries.Kind() != jsondoc.Object {
		for _, name := range textsOf(entries) {
			packages = append(packages, pkg{name: name})
		}
	}

	for name, listed := range entries.Members() {
		versions := textsOf(listed)
		if len(versions) == 0 {
			versions = []string{""}
		}
		if kind != "rubygems" {
			versions = []string{slices.MaxFunc(versions, compareVersions)}
		}

		for _, version := range versions {
			packages = append(packages, pkg{name: name, version: version})
		}
	}

	return packages
}

func checkPackage(p pkg) error {
	if strings.HasSuffix(p.joined("="), "-") {
		return fmt.Errorf("%.100q ends in a dash, which would ask apt to remove it", shown(p.joined("=")))
	}

	return checkName(p.joined("="))
}

// compareVersions compares runs of digits as numbers, and the rest as text.
func compareVersions(a, b string) int {
	for a != "" && b != "" {
		restA := strings.TrimLeft(a, "0123456789")
		restB := strings.TrimLeft(b, "0123456789")
		numberA := strings.TrimLeft(a[:len(a)-len(restA)], "0")
		numberB := strings.TrimLeft(b[:len(b)-len(restB)], "0")

		if order := cmp.Or(cmp.Compare(len(numberA), len(numberB)), cmp.Compare(numberA, numberB)); order != 0 {
			return order
		}
		if restA == "" || restB == "" || restA[0] != restB[0] {
			return cmp.Compare(restA, restB)
		}

		a = restA[1:]
		b = restB[1:]
	}

	return cmp.Compare(a, b)
}
