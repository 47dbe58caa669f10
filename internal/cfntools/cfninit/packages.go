package cfninit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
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

// A presence is how far a package is on this machine.
type presence int

const (
	absent presence = iota
	// provided says that another package stands in for the name, as for a virtual package.
	provided
	installed
)

// A manager installs packages of one kind.
type manager interface {
	// query returns the presence of each package, with as few processes as it can.
	query(ctx context.Context, packages []pkg) (map[pkg]presence, error)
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
		return r.applyRPMFiles(ctx, entries)
	}

	m := r.managerFor(kind)
	if m == nil {
		return r.continueAfter(ctx, fmt.Errorf(
			"the packages under %q are skipped: use apt, yum, dnf, zypper, rpm, rubygems or python", kind))
	}

	var packages []pkg
	for _, p := range packagesIn(kind, entries) {
		if err := checkPackage(p); err == nil {
			packages = append(packages, p)
		} else if err := r.continueAfter(ctx, fmt.Errorf("a package of %s: %w", kind, err)); err != nil {
			return err
		}
	}
	if len(packages) == 0 {
		return nil
	}

	present, err := m.query(ctx, packages)
	if err != nil && r.DryRun == nil {
		return r.continueAfter(ctx, fmt.Errorf("the packages of %s: %w", kind, err))
	}

	missing := slices.DeleteFunc(slices.Clone(packages), func(p pkg) bool { return present[p] == installed })
	if len(missing) == 0 {
		return nil
	}

	job := &installation{run: r, kind: kind, manager: m, packages: packages, present: present}
	if err := job.install(ctx, missing); err != nil {
		return err
	}

	return r.continueAfter(ctx, job.checkNoneRemoved())
}

// An installation is the work on one config's packages of one kind.
type installation struct {
	*run
	kind     string
	manager  manager
	packages []pkg
	// present is the result of the last query. removed lists the packages that were present in an earlier query and
	// are now absent.
	present map[pkg]presence
	removed []pkg
}

// install installs the missing packages in one call. If that fails, it tries each alone, since one name that is
// not available must not keep out the others.
func (in *installation) install(ctx context.Context, missing []pkg) error {
	err := in.attempt(ctx, missing)

	left := slices.DeleteFunc(slices.Clone(missing), func(p pkg) bool { return in.present[p] != absent })
	if in.unlessDone(ctx, err, func() bool { return len(left) == 0 }) == nil {
		return nil
	}

	if len(missing) == 1 || in.Strict || isFatal(ctx, err) {
		names := cmp.Or(describe(left), describe(missing))

		return in.continueAfter(ctx, fmt.Errorf("cannot install %s: %w", names, err))
	}

	in.Log.Warn("they cannot be installed together, so each is tried alone")
	for _, p := range left {
		if err := in.install(ctx, []pkg{p}); err != nil {
			return err
		}
	}

	return nil
}

// isFatal reports whether a package manager failed in a way that another attempt would not mend.
func isFatal(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, child.ErrNotInstalled) || errors.Is(err, errLocked)
}

// attempt calls the manager once, and then asks it what has changed.
func (in *installation) attempt(ctx context.Context, missing []pkg) error {
	confirm := in.restarts.markFor(in.items(missing)...)
	if !in.step("install with %s: %s", in.kind, describe(missing)) {
		return nil
	}

	failure := in.manager.install(ctx, missing)
	after, err := in.manager.query(ctx, in.packages)
	if err != nil {
		return cmp.Or(failure, err)
	}

	// A group or a pattern is absent even after it has been installed.
	changed := slices.DeleteFunc(slices.Clone(missing), func(p pkg) bool {
		return after[p] == in.present[p] && (after[p] == provided || failure != nil)
	})
	confirm(in.items(changed)...)

	in.removed = slices.DeleteFunc(slices.Clone(in.packages), func(p pkg) bool {
		return after[p] != absent || in.present[p] == absent && !slices.Contains(in.removed, p)
	})
	in.present = after

	return failure
}

func (in *installation) items(packages []pkg) []item {
	var items []item
	for _, p := range packages {
		items = append(items, item{section: in.kind, name: p.name})
	}

	return items
}

// checkNoneRemoved is needed because apt resolves a conflict by removing a package, and exits 0.
func (in *installation) checkNoneRemoved() error {
	if len(in.removed) == 0 {
		return nil
	}

	return fmt.Errorf("%s has removed %s to install another of the packages", in.kind, describe(in.removed))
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
