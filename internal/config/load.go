package config

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	maxFileSize = 1 << 20
	maxWarnings = 50
	fileName    = "os-collect-config.conf"
)

// The names of the arguments that are not a setting.
const (
	ConfigFile = "config-file"
	ConfigDir  = "config-dir"
	Collector  = "collector"
)

// An Argument is one item of the command line. Their order matters: a later file beats a flag.
type Argument struct {
	// Name is a setting's, or ConfigFile, ConfigDir or Collector.
	Name  string
	Value string
	// Flag is how the user gave it.
	Flag string
}

// A Loader reads the settings, as often as asked.
type Loader struct {
	Args      []Argument
	LookupEnv func(string) (string, bool)
	// Root is where the files are.
	Root textfile.Root
	// Helper is for deploy, notify and signal. They take the agent's settings if it handed them over,
	// and are not held up by mistakes in settings that they do not use.
	Helper bool

	// streams keeps what was read from a pipe, which cannot be read again.
	streams map[string][]byte
}

type layer int

const (
	inFile layer = iota
	inFlag
	inEnvironment
	inMetadata
	inHandover
)

type assignment struct {
	text, origin string
	from         layer
	loose        bool // its key or section was not spelled exactly
}

// Layers is all that files, flags and the environment say, before it is checked.
type Layers struct {
	declared []*Setting
	assigned map[string][]assignment
	files    []string
	warnings []error
	helper   bool
}

func (l *Layers) add(name string, a assignment) { l.assigned[name] = append(l.assigned[name], a) }

func (l *Layers) warn(format string, args ...any) {
	if len(l.warnings) < maxWarnings {
		l.warnings = append(l.warnings, problem.New(problem.SettingsSuspect, format, args...))
	}
}

// Read reads the default file and folder, then the arguments from left to right, then the
// environment. A bad file is an error, but the Layers still hold the others.
func (ld *Loader) Read() (*Layers, error) {
	l := &Layers{declared: Declared(), assigned: map[string][]assignment{}, helper: ld.Helper}
	args := ld.Args
	if handed, _ := ld.LookupEnv(HandoverVariable); ld.Helper && handed != "" {
		if err := l.addHandover(handed); err != nil {
			return l, err
		}
	} else {
		args = append(ld.defaultArguments(), args...)
	}
	const collectors = Top + ".collectors"
	named := false
	var errs []error
	for _, arg := range args {
		var err error
		switch arg.Name {
		case ConfigFile:
			err = ld.readFile(l, ld.expandHome(arg.Value))
		case ConfigDir:
			err = ld.readDir(l, ld.expandHome(arg.Value))
		case Collector:
			if !named { // the first one replaces whatever came before
				named, l.assigned[collectors] = true, nil
			}
			l.add(collectors, assignment{text: arg.Value, origin: "command line", from: inFlag})
		default:
			l.add(arg.Name, assignment{text: arg.Value, origin: arg.Flag, from: inFlag})
		}
		errs = append(errs, err)
	}
	if dir, _ := ld.LookupEnv("HEAT_CONFIG_DEPLOYED"); dir != "" {
		l.addVariable("deploy.deployed_dir", "HEAT_CONFIG_DEPLOYED", dir)
	}
	for _, s := range l.declared {
		if value, ok := ld.LookupEnv(s.Variable()); ok {
			l.addVariable(s.Name(), s.Variable(), value)
		}
	}
	return l, errors.Join(errs...)
}

// addVariable applies a variable, which beats every file and loses to a flag.
func (l *Layers) addVariable(name, variable, value string) {
	l.assigned[name] = slices.DeleteFunc(l.assigned[name], func(a assignment) bool { return a.from != inFlag })
	if len(l.assigned[name]) == 0 {
		l.add(name, assignment{text: value, origin: variable, from: inEnvironment})
	}
}

func (ld *Loader) defaultArguments() (args []Argument) {
	places := []string{"/etc"}
	if home, _ := ld.LookupEnv("HOME"); home != "" {
		places = []string{home, "/etc"}
	} else if os.Geteuid() == 0 { // systemd sets no HOME, and Python then asks the password file
		places = []string{"/root", "/etc"}
	}
	for _, kind := range []Argument{{Name: ConfigFile, Value: fileName}, {Name: ConfigDir, Value: fileName + ".d"}} {
		if slices.ContainsFunc(ld.Args, func(a Argument) bool { return a.Name == kind.Name }) {
			continue
		}
		for _, place := range places {
			path := filepath.Join(place, kind.Value)
			if _, err := ld.Root.Stat(path); err == nil || place == "/etc" && !textfile.IsAbsent(err) {
				args = append(args, Argument{Name: kind.Name, Value: path})
				break
			}
		}
	}
	return args
}

func (ld *Loader) expandHome(path string) string {
	if home, _ := ld.LookupEnv("HOME"); home != "" && (path == "~" || strings.HasPrefix(path, "~/")) {
		return home + path[1:]
	}
	return path
}

func (ld *Loader) readDir(l *Layers, dir string) error {
	if info, err := ld.Root.Stat(dir); err == nil && !info.IsDir() {
		l.warn("%s is not a folder, and is ignored; did you mean --config-file?", dir)
		return nil
	}
	entries, err := os.ReadDir(ld.Root.Resolve(dir))
	if err != nil {
		return problem.New(problem.SettingsInvalid, "cannot read the config folder: %w", err)
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, ".conf") && name[0] != '.' {
			err = errors.Join(err, ld.readFile(l, filepath.Join(dir, name)))
		}
	}
	return err
}

func (ld *Loader) readFile(l *Layers, path string) error {
	data, kept := ld.streams[path]
	if !kept {
		var err error
		if data, err = ld.contents(path); err != nil {
			return problem.New(problem.SettingsInvalid, "cannot read the config file %s: %w", path, err)
		}
	}
	return l.addFile(path, data)
}

// contents also reads /dev/null and the pipe of a shell's <(...), as the Python agent does.
func (ld *Loader) contents(path string) ([]byte, error) {
	f, err := textfile.Open(ld.Root.Resolve(path))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer f.Close()
	_ = f.SetReadDeadline(time.Now().Add(10 * time.Second)) // only pipes have deadlines
	data, err := textfile.ReadAll(f, maxFileSize)
	if info, statErr := f.Stat(); err == nil && statErr == nil && !info.Mode().IsRegular() {
		if ld.streams == nil {
			ld.streams = map[string][]byte{}
		}
		ld.streams[path] = data
	}
	return data, err
}
