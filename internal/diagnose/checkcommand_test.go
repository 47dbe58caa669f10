package diagnose

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestIsJustDeploy(t *testing.T) {
	self, err := os.Executable()
	testkit.Check(t, err)

	for command, want := range map[string]bool{
		"os-collect-config deploy":                     true,
		" /usr/bin/os-collect-config deploy --debug\n": true,
		`exec env A=1 "/opt/os-collect-config" deploy`: true,
		"os-collect-config --debug deploy >>log 2>&1":  true,
		self + " deploy":                               true,

		"":                                  false,
		"exec":                              false,
		"os-collect-config":                 false,
		"os-collect-config status":          false,
		"other deploy":                      false,
		"os-refresh-config":                 false,
		"os-collect-config deploy ; other":  false,
		"os-collect-config deploy && other": false,
		"os-collect-config deploy | other":  false,
		"os-collect-config deploy\nother":   false,
		"os-collect-config deploy $(other)": false,
		"os-collect-config deploy `other`":  false,
	} {
		testkit.Equal(t, fmt.Sprintf("IsJustDeploy(%q)", command), isJustDeploy(command), want)
	}
}

func TestRunsRefresh(t *testing.T) {
	theirs := filepath.Dir(testkit.Write(t, t.TempDir()+"/os-refresh-config", "#!/bin/sh\n"))

	for _, c := range []struct {
		command, path string
		want          bool
	}{
		{command: "os-collect-config refresh", want: true},
		{command: "before && exec /usr/bin/os-collect-config refresh --timeout 9 2>&1; after", want: true},
		{command: "os-refresh-config --timeout 14400", want: true},
		{command: "os-refresh-config", path: theirs},
		{command: "/absent/os-refresh-config"},
		{command: "os-collect-config deploy"},
		{command: "other refresh"},
		{command: ""},
	} {
		env := process.Env{"PATH=/absent:" + c.path}
		testkit.Equal(t, fmt.Sprintf("RunsRefresh(%q)", c.command), runsRefresh(c.command, "", env), c.want)
	}
}
