package cli

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A pythonCase is what the Python agent made of some files, variables and arguments.
type pythonCase struct {
	Name  string
	Files map[string]string
	Env   map[string]string
	Args  []string
	Want  map[string]jsondoc.Value
	Error bool
}

// readSettings parses the case inside a root that holds nothing but its own files.
func (c pythonCase) readSettings(t *testing.T) (*config.Config, error) {
	root := t.TempDir()
	for name, text := range c.Files {
		testkit.Write(t, root+"/case/"+name, text)
	}

	var p Process
	for name, value := range c.Env {
		p.Env = append(p.Env, name+"="+value)
	}
	a := newInvocation(p)
	a.program.Loader.Root = textfile.Root(root)

	var cfg *config.Config
	cmd := a.root()
	cmd.RunE = func(*cobra.Command, []string) error {
		settings, err := a.program.ReadSettings()
		cfg = settings.Config

		return err
	}
	cmd.SetArgs(slices.Concat(c.Args, []string{"--"}))
	err := cmd.Execute()

	return cfg, err
}

// The cases were recorded from the Python agent. Most leave ec2 enabled, so they are only parsed.
func TestPythonConfigCases(t *testing.T) {
	recorded := strings.ReplaceAll(testkit.Case(t, "config-cases.json"), "@DIR@", "/case")
	var cases []pythonCase
	testkit.Check(t, json.Unmarshal([]byte(recorded), &cases))
	testkit.Equal(t, "number of cases", len(cases), 126)

	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			cfg, err := c.readSettings(t)
			if (err != nil) != c.Error {
				t.Fatalf("error = %v", err)
			}

			for name, want := range c.Want {
				got := cfg.Shown(cfg.Setting(name), true)
				bothEmpty := got.Text() == "" && want.Text() == ""
				if !jsondoc.Equal(got, want) && !bothEmpty {
					t.Errorf("%s = %s, want %s", name, got.Compact(), want.Compact())
				}
			}
		})
	}
}
