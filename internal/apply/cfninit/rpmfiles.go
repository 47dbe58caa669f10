package cfninit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// applyRPMFiles installs the packages under "rpm", each of which is a URL or a path, in one call.
func (r *run) applyRPMFiles(ctx context.Context, entries jsondoc.Value) error {
	if r.DryRun != nil {
		r.step("install with rpm, unless they are there: %s", strings.Join(keysOf(entries), ", "))

		return nil
	}
	// The Python program ignores these packages, so this is a failure that it goes on after.
	if !r.has("rpm") {
		return errors.New("the packages under rpm are skipped: this machine has no rpm")
	}

	dir, err := os.MkdirTemp(r.TempDir, "cfn-init-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	var names, files []string
	for name, locations := range entries.Members() {
		for _, location := range textsOf(locations) {
			file := filepath.Join(dir, fmt.Sprint(len(files), ".rpm"))

			installed, err := r.fetchRPM(ctx, location, file)
			if err != nil {
				return fmt.Errorf("the package %q: %w", name, err)
			}
			if !installed {
				names = append(names, name)
				files = append(files, file)
			}
		}
	}
	if len(files) == 0 {
		return nil
	}

	r.step("install with rpm: %s", strings.Join(names, ", "))
	if err := r.call(ctx, append([]string{"rpm", "-U", "--oldpackage", "--"}, files...)...); err != nil {
		return fmt.Errorf("cannot install %s: %w", strings.Join(names, ", "), err)
	}

	for _, name := range names {
		r.changed[item{section: "rpm", name: name}] = true
	}

	return nil
}

// fetchRPM saves a package at path, and reports whether just that version is installed.
func (r *run) fetchRPM(ctx context.Context, location, path string) (bool, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return false, err
	}
	defer file.Close()

	if filepath.IsAbs(location) {
		location = "file://" + location
	}
	if err := r.fetchInto(ctx, location, file); err != nil {
		return false, err
	}

	fullName, isPackage, err := r.ask(ctx, "rpm", "-qp", "--qf=%{NAME}-%{VERSION}-%{RELEASE}.%{ARCH}", "--", path)
	if err != nil {
		return false, err
	}
	if !isPackage {
		return false, fmt.Errorf("%s is not an RPM package", shown(location))
	}

	_, installed, err := r.ask(ctx, "rpm", "-q", "--", fullName)

	return installed, err
}
