package config

import (
	"errors"
	"flag"
	"os"
	"regexp"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite os-collect-config.conf.example")

func TestExampleHoldsTheRealDefaults(t *testing.T) {
	path := testkit.Repo(t, "os-collect-config.conf.example")
	if *update {
		testkit.Check(t, os.WriteFile(path, []byte(Example()), 0o644))
	}

	example := testkit.Read(t, path)
	if example != Example() {
		t.Error("the example is out of date; run `go test ./internal/config -update`")
	}

	defaults, err := read(t, "")
	testkit.Check(t, err)

	uncommented := regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(example, "$1")
	spelled, err := read(t, uncommented)
	testkit.Check(t, err)
	testkit.Check(t, errors.Join(spelled.Warnings...))

	for _, s := range defaults.Settings() {
		testkit.Equal(t, s.Name(), spelled.Shown(spelled.Setting(s.Name()), true), defaults.Shown(s, true))
		testkit.Equal(t, s.Name()+" is in the example", spelled.IsSet(s.Name()), len(s.Defaults) > 0)
	}
}
