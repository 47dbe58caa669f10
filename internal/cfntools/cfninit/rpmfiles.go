package cfninit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// applyRPMFiles installs the packages under "rpm", each of which is a URL or a path, in one call.
func (r *run) applyRPMFiles(ctx context.Context, entries jsondoc.Value) error {
	if r.DryRun != nil {
		r.step("install with rpm, unless they are there: %s", strings.Join(keysOf(entries), ", "))

		return nil
	}
	if !r.has("rpm") {
		return r.continueAfter(ctx, errors.New("the packages under rpm are skipped: this machine has no rpm"))
	}

	dir, remove, err := durable.TempDir(r.TempDir, "cfn-init-")
	if err != nil {
		return r.continueAfter(ctx, fmt.Errorf("the packages under rpm: %w", err))
	}
	defer remove()

	var missing []rpmFile
	for _, file := range rpmFilesIn(entries, dir) {
		file.fullName, err = r.fetchRPM(ctx, file)
		if err != nil {
			if err := r.continueAfter(ctx, fmt.Errorf("the package %q: %w", shown(file.name), err)); err != nil {
				return err
			}
		} else if !r.hasRPMs(ctx, file) {
			missing = append(missing, file)
		}
	}
	if len(missing) == 0 {
		return nil
	}

	return r.continueAfter(ctx, r.installRPMFiles(ctx, missing))
}

// An rpmFile is one package under "rpm".
type rpmFile struct {
	name     string
	location string
	// path is where it is saved, and fullName is its name with its version, as the file gives them.
	path     string
	fullName string
}

// rpmFilesIn returns a file with no location for a name that has none.
func rpmFilesIn(entries jsondoc.Value, dir string) []rpmFile {
	var files []rpmFile
	add := func(name, location string) {
		path := filepath.Join(dir, fmt.Sprint(len(files), ".rpm"))
		files = append(files, rpmFile{name: name, location: location, path: path})
	}

	if entries.Kind() != jsondoc.Object {
		for _, location := range textsOf(entries) {
			add(shown(location), location)
		}
	}
	for name, locations := range entries.Members() {
		if isEmpty(locations) {
			add(name, "")
		}
		for _, location := range textsOf(locations) {
			add(name, location)
		}
	}

	return files
}

func (r *run) installRPMFiles(ctx context.Context, files []rpmFile) error {
	var names []string
	var items []item
	args := []string{"rpm", "-U", "--oldpackage", "--"}
	for _, file := range files {
		names = append(names, file.name)
		items = append(items, item{section: "rpm", name: file.name})
		args = append(args, file.path)
	}

	r.restarts.markFor(items...)
	r.step("install with rpm: %s", strings.Join(names, ", "))

	err := r.callManager(ctx, r.Env, args...)
	if err := r.unlessDone(ctx, err, func() bool { return r.hasRPMs(ctx, files...) }); err != nil {
		return fmt.Errorf("cannot install %s: %w", strings.Join(names, ", "), err)
	}

	return nil
}

// hasRPMs reports whether just these versions are installed.
func (r *run) hasRPMs(ctx context.Context, files ...rpmFile) bool {
	args := []string{"rpm", "-q", "--"}
	for _, file := range files {
		args = append(args, file.fullName)
	}
	_, hasAll, _ := r.ask(ctx, args...) // if rpm cannot run, the installation says so

	return hasAll
}

// fetchRPM saves a package, and returns its full name.
func (r *run) fetchRPM(ctx context.Context, wanted rpmFile) (string, error) {
	location := wanted.location
	if location == "" {
		return "", errors.New("under rpm, it needs a URL or a path")
	}
	if filepath.IsAbs(location) {
		location = "file://" + location
	}

	file, err := os.OpenFile(wanted.path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return "", err
	}
	defer file.Close()

	if err := r.fetchInto(ctx, location, "", file); err != nil {
		return "", err
	}

	const format = "--qf=%{NAME}-%{VERSION}-%{RELEASE}.%{ARCH}"
	fullName, isPackage, err := r.ask(ctx, "rpm", "-qp", format, "--", wanted.path)
	if err == nil && !isPackage {
		err = fmt.Errorf("%s is not an RPM package", shown(location))
	}

	return fullName, err
}
