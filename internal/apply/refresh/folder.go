package refresh

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// The folders that may hold the phases.
const (
	DefaultBase = "/usr/libexec/os-refresh-config"
	OldBase     = "/opt/stack/os-config-refresh"
	// BaseVariable overrides both.
	BaseVariable = "OS_REFRESH_CONFIG_BASE_DIR"
)

// The names of the built-in steps, which replace heat-agents' two scripts and TripleO's one.
const (
	RenderStep = "configure.d/20-os-apply-config"
	DeployStep = "configure.d/55-heat-config"
	ReportStep = "post-configure.d/99-refresh-completed"
)

// companionPrefix starts the name of a script that prepares for a hook. The hook's group follows.
const companionPrefix = "configure.d/50-heat-config-"

// errorPhase runs after a step has failed.
const errorPhase = "error"

// Phases returns the names of the phases, in order.
func Phases() []string { return []string{"pre-configure", "configure", "post-configure", "migration"} }

func builtInNames() []string { return []string{RenderStep, DeployStep, ReportStep} }

// A Folder holds an image's phases. It need not exist.
type Folder struct {
	// Root is the image, and Base the folder's path in it.
	Root textfile.Root
	Base string
	// Env has the PATH on which interpreters are found.
	Env process.Env
}

// Find returns the Folder that os-refresh-config would use.
func Find(root textfile.Root, env process.Env) Folder {
	f := Folder{Root: root, Base: DefaultBase, Env: env}

	if base, isSet := env.Lookup(BaseVariable); isSet {
		f.Base = base
	} else if f.isDir(OldBase) && !f.isDir(DefaultBase) {
		f.Base = OldBase
	}

	return f
}

func (f Folder) isDir(path string) bool {
	info, err := f.Root.Stat(path)

	return err == nil && info.IsDir()
}

// A Step is one thing that a phase does.
type Step struct {
	// Name is the step's path below the Folder, such as DeployStep.
	Name string
	// Script is the file that is installed there, or "".
	Script string
	// Missing, if not "", is the program that Script needs and the image lacks.
	Missing string
}

// IsBuiltIn reports whether the built-in step runs, because no working script has its name.
func (s Step) IsBuiltIn() bool {
	return s.hasBuiltIn() && (s.Script == "" || s.Missing != "")
}

// IsSkipped reports whether s only prepares for one of heat-agents' hooks, and lacks its interpreter. That hook is
// then broken too and fails its own deployments, so the other deployments need not fail.
func (s Step) IsSkipped() bool {
	group, isCompanion := strings.CutPrefix(s.Name, companionPrefix)

	return isCompanion && s.Missing != "" && slices.Contains([]string{"docker-cmd", "docker-compose", "kubelet"}, group)
}

func (s Step) hasBuiltIn() bool { return slices.Contains(builtInNames(), s.Name) }

// Steps returns the steps of a phase, in order. With an error, it returns only the built-in steps.
func (f Folder) Steps(phase string) ([]Step, error) {
	dir := phase + ".d"
	names, err := f.scriptsIn(filepath.Join(f.Base, dir))

	var steps []Step
	for _, name := range names {
		step := Step{Name: dir + "/" + name, Script: filepath.Join(f.Base, dir, name)}
		step.Missing = f.missingFor(step)
		steps = append(steps, step)
	}

	for _, stepName := range builtInNames() {
		if filepath.Dir(stepName) == dir && !slices.Contains(names, filepath.Base(stepName)) {
			steps = append(steps, Step{Name: stepName})
		}
	}

	slices.SortFunc(steps, func(a, b Step) int { return compareNames(filepath.Base(a.Name), filepath.Base(b.Name)) })

	return steps, err
}

// scriptsIn returns the names of the executables in dir that are to run.
func (f Folder) scriptsIn(dir string) ([]string, error) {
	names, err := f.filesIn(dir, 0o111)
	if err != nil || len(names) == 0 {
		return nil, err
	}

	const variable = "RUN_PARTS_REGEX"
	allowed, err := regexp.Compile(cmp.Or(f.Env.Get(variable), "^[0-9A-Za-z_-]+$"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}

	return slices.DeleteFunc(names, func(name string) bool { return !allowed.MatchString(name) }), nil
}

// filesIn returns the sorted names of the files in dir that have one of the bits of mode, if it has any.
func (f Folder) filesIn(dir string, mode os.FileMode) ([]string, error) {
	if _, err := f.Root.Stat(dir); textfile.IsAbsent(err) {
		return nil, nil
	}

	entries, err := os.ReadDir(f.Root.Resolve(dir))
	if err != nil {
		return nil, err
	}

	var names []string
	for _, entry := range entries {
		info, err := f.Root.Stat(filepath.Join(dir, entry.Name()))
		if err == nil && info.Mode().IsRegular() && (mode == 0 || info.Mode()&mode != 0) {
			names = append(names, entry.Name())
		}
	}

	return names, nil
}

// compareNames orders names as `sort -n` does: by the number at their start, and then byte by byte.
func compareNames(a, b string) int {
	return cmp.Or(cmp.Compare(numberOf(a), numberOf(b)), cmp.Compare(a, b))
}

// numberOf returns the number that name starts with, or 0.
func numberOf(name string) float64 {
	const digits = "0123456789"

	rest := strings.TrimLeft(strings.TrimPrefix(name, "-"), digits)
	if fraction, ok := strings.CutPrefix(rest, "."); ok {
		rest = strings.TrimLeft(fraction, digits)
	}

	number, _ := strconv.ParseFloat(strings.TrimSuffix(name, rest), 64)

	return number
}

// A Plan is the steps of all the phases.
type Plan []Step

// Plan returns what would run now. A folder that cannot be read counts as empty.
func (f Folder) Plan() Plan {
	var plan Plan
	for _, phase := range Phases() {
		steps, _ := f.Steps(phase)
		plan = append(plan, steps...)
	}

	return plan
}

// Replacement returns the script that runs instead of the built-in step called stepName, or "".
func (p Plan) Replacement(stepName string) string {
	for _, step := range p {
		if step.Name == stepName && !step.IsBuiltIn() {
			return step.Script
		}
	}

	return ""
}

// HasOwnScripts reports whether there is any script besides the known ones of heat-agents and TripleO.
func (p Plan) HasOwnScripts() bool {
	return slices.ContainsFunc(p, func(step Step) bool {
		isCompanion := strings.HasPrefix(step.Name, companionPrefix)

		return !step.hasBuiltIn() && !isCompanion
	})
}
