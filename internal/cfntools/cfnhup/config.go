package cfnhup

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// The triggers that are ever fired.
const (
	postUpdate       = "post.update"
	serviceRestarted = "service.restarted"
)

// Config is what cfn-hup's files say.
type Config struct {
	Stack          string
	CredentialFile string
	// URL is the cfn API's, or "".
	URL   string
	Hooks []Hook
}

// A Hook is an action, and when to take it.
type Hook struct {
	Name     string
	Triggers string
	Path     string
	RunAs    string
	Action   string
}

// ReadConfig reads cfn-hup.conf and hooks.conf in dir, and then the files in hooksDir. A later file adds to an
// earlier one's sections.
func ReadConfig(dir, hooksDir string) (Config, error) {
	mainFile := filepath.Join(dir, "cfn-hup.conf")
	hooksFile := filepath.Join(dir, "hooks.conf")

	paths := []string{mainFile}
	if _, err := os.Stat(hooksFile); !textfile.IsAbsent(err) {
		paths = append(paths, hooksFile)
	}
	more, err := filesIn(hooksDir)
	if err != nil {
		return Config{}, err
	}

	sections, err := readINI(append(paths, more...))
	if err != nil {
		return Config{}, err
	}

	var cfg Config
	for _, section := range sections {
		if err := cfg.add(section); err != nil {
			return Config{}, err
		}
	}

	switch {
	case cfg.Stack == "" || cfg.CredentialFile == "":
		return Config{}, problem.New(problem.SettingsIncomplete,
			"%s needs a section [main] with stack and credential-file", mainFile)
	case len(cfg.Hooks) == 0:
		return Config{}, problem.New(problem.SettingsIncomplete, "there is no hook in %s or %s", hooksFile, hooksDir)
	}

	return cfg, nil
}

// filesIn leaves out folders, hidden files and editors' backups.
func filesIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !textfile.IsAbsent(err) {
		return nil, err
	}

	var paths []string
	for _, entry := range entries {
		name := entry.Name()
		if !entry.IsDir() && !strings.HasPrefix(name, ".") && !strings.HasSuffix(name, "~") {
			paths = append(paths, filepath.Join(dir, name))
		}
	}

	return paths, nil
}

func (c *Config) add(s section) error {
	if strings.EqualFold(s.name, "main") {
		c.Stack = s.word("stack")
		c.CredentialFile = s.word("credential-file")
		c.URL = s.word("url")

		return nil
	}

	hook := Hook{
		Name:     s.name,
		Triggers: s.word("triggers"),
		Path:     s.word("path"),
		RunAs:    cmp.Or(s.word("runas"), "root"),
		Action:   s.text("action"),
	}
	if hook.Triggers == "" || hook.Action == "" {
		return problem.New(problem.SettingsIncomplete, "the hook %q needs triggers, path and action", s.name)
	}
	if hook.resource() == "" {
		return problem.New(problem.SettingsInvalid, "the path of the hook %q names no resource", s.name).
			WithFix("write it as Resources.NAME.Metadata, with any keys after that")
	}
	c.Hooks = append(c.Hooks, hook)

	return nil
}

// Resources returns the resources that the hooks name, without duplicates.
func (c Config) Resources() []string {
	var names []string
	for _, hook := range c.Hooks {
		if !slices.Contains(names, hook.resource()) {
			names = append(names, hook.resource())
		}
	}

	return names
}

func (h Hook) String() string { return fmt.Sprintf("the hook %q", h.Name) }

func (h Hook) resource() string {
	_, rest, _ := strings.Cut(h.Path, ".")
	name, _, _ := strings.Cut(rest, ".")

	return name
}

func (h Hook) wants(trigger, resource string) bool {
	return h.resource() == resource && strings.Contains(strings.ToLower(h.Triggers), trigger)
}

// valueIn returns the part of a resource's metadata that is under the hook's path.
func (h Hook) valueIn(metadata jsondoc.Value) jsondoc.Value {
	names := strings.Split(h.Path, ".")
	if len(names) < 3 || !strings.EqualFold(names[2], "Metadata") {
		return metadata
	}

	return follow(metadata, names[3:])
}

// follow looks up a path. It tries several names as one key, since a key such as /etc/my.cnf has dots of its own.
func follow(value jsondoc.Value, names []string) jsondoc.Value {
	if len(names) == 0 {
		return value
	}

	for n := 1; n <= len(names); n++ {
		inner := value.Get(strings.Join(names[:n], "."))
		if inner.Kind() == jsondoc.Absent {
			continue
		}
		if found := follow(inner, names[n:]); found.Kind() != jsondoc.Absent {
			return found
		}
	}

	return jsondoc.Value{}
}
