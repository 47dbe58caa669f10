package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	fileName    = "os-collect-config.conf"
	maxFileSize = 1 << 20
	// pipeTimeout is how long a config file that is a pipe may take to end.
	pipeTimeout = 10 * time.Second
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

// Read reads the default file and folder, then the arguments from left to right, then the
// environment. A bad file is an error, but the Layers still hold the others.
func (ld *Loader) Read() (*Layers, error) {
	l := newLayers()
	l.helper = ld.Helper
	l.isUnit = process.IsUnit(ld.getenv)

	var defaults []Argument
	handover := ld.getenv(HandoverVariable)
	if ld.Helper && handover != "" {
		if err := ld.readHandover(l, handover); err != nil {
			return l, err
		}
	} else {
		defaults = ld.defaultArguments()
	}

	err := ld.readArguments(l, slices.Concat(defaults, ld.Args))
	ld.readEnvironment(l)

	return l, err
}

func (ld *Loader) getenv(name string) string {
	value, _ := ld.LookupEnv(name)
	return value
}

func (ld *Loader) readArguments(l *Layers, args []Argument) error {
	var errs []error
	collectorsNamed := false
	for _, arg := range args {
		switch arg.Name {
		case ConfigFile:
			errs = append(errs, ld.readFile(l, ld.expandHome(arg.Value)))

		case ConfigDir:
			errs = append(errs, ld.readDir(l, ld.expandHome(arg.Value)))

		case Collector:
			if !collectorsNamed { // the first one replaces whatever came before
				delete(l.assigned, collectorsSetting)
			}
			collectorsNamed = true
			l.add(collectorsSetting, assignment{text: arg.Value, origin: "command line", from: inFlag})

		default:
			l.add(arg.Name, assignment{text: arg.Value, origin: arg.Flag, from: inFlag})
		}
	}

	return errors.Join(errs...)
}

func (ld *Loader) readEnvironment(l *Layers) {
	// This is heat-agents' name for it. Our own comes later, and so wins.
	const deployedVariable = "HEAT_CONFIG_DEPLOYED"
	if dir := ld.getenv(deployedVariable); dir != "" {
		l.addVariable("deploy.deployed_dir", deployedVariable, dir)
	}

	for _, s := range l.declared {
		if value, ok := ld.LookupEnv(s.Variable()); ok {
			l.addVariable(s.Name(), s.Variable(), value)
		}
	}
}

// defaultArguments returns the file and the folder that are read unless the command line names others.
func (ld *Loader) defaultArguments() []Argument {
	var args []Argument
	for _, arg := range []Argument{{Name: ConfigFile, Value: fileName}, {Name: ConfigDir, Value: fileName + ".d"}} {
		if slices.ContainsFunc(ld.Args, func(given Argument) bool { return given.Name == arg.Name }) {
			continue
		}

		if path := ld.find(arg.Value); path != "" {
			args = append(args, Argument{Name: arg.Name, Value: path})
		}
	}

	return args
}

// find looks for name in the home folder and then in /etc. It returns "" if neither has it.
func (ld *Loader) find(name string) string {
	home := ld.getenv("HOME")
	if home == "" && os.Geteuid() == 0 { // systemd sets no HOME, and Python then asks the password file
		home = "/root"
	}

	if home != "" {
		path := filepath.Join(home, name)
		if _, err := ld.Root.Stat(path); err == nil {
			return path
		}
	}

	// Here, one that cannot be looked at is a fault, which reading it will report.
	path := filepath.Join("/etc", name)
	if _, err := ld.Root.Stat(path); textfile.IsAbsent(err) {
		return ""
	}

	return path
}

func (ld *Loader) expandHome(path string) string {
	home := ld.getenv("HOME")
	if home != "" && (path == "~" || strings.HasPrefix(path, "~/")) {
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

	var errs []error
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasSuffix(name, ".conf") && !strings.HasPrefix(name, ".") {
			errs = append(errs, ld.readFile(l, filepath.Join(dir, name)))
		}
	}

	return errors.Join(errs...)
}

func (ld *Loader) readFile(l *Layers, path string) error {
	data, err := ld.contents(path)

	// A file with the server's key is closed to a script that runs as another user. That script needs only the
	// agent's trust, which it has been given.
	const bundleVariable = "OS_CONFIG_CA_BUNDLE"
	if bundle := ld.getenv(bundleVariable); ld.Helper && bundle != "" && errors.Is(err, fs.ErrPermission) {
		l.addVariable("tls.ca_file", bundleVariable, bundle)

		return nil
	}

	if err != nil {
		return problem.New(problem.SettingsInvalid, "cannot read the config file %s: %w", path, err)
	}

	return l.addFile(path, data)
}

// contents also reads /dev/null and the pipe of a shell's <(...), as the Python agent does.
func (ld *Loader) contents(path string) ([]byte, error) {
	if data, kept := ld.streams[path]; kept {
		return data, nil
	}

	file, err := textfile.Open(ld.Root.Resolve(path))
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the path
	}
	defer file.Close()

	_ = file.SetReadDeadline(time.Now().Add(pipeTimeout)) // only pipes have deadlines
	data, err := textfile.ReadAll(file, maxFileSize)
	if err != nil {
		return nil, err
	}

	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		ld.keepStream(path, data)
	}

	return data, nil
}

func (ld *Loader) keepStream(path string, data []byte) {
	if ld.streams == nil {
		ld.streams = map[string][]byte{}
	}

	ld.streams[path] = data
}
