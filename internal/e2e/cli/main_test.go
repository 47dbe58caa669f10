// Package cli runs the whole program as a process, against servers of its own on loopback. It needs no root, and
// the program is the test binary, so the race detector covers it.
package cli

import (
	"os"
	"os/exec"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/oscollectconfig/os-collect-config/internal/cli/entry"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// TestMain puts the program on PATH under each of its names.
func TestMain(m *testing.M) {
	main := func() { os.Exit(entry.Main("", "")) }

	testscript.Main(m, map[string]func(){
		"os-collect-config":  main,
		"heat-config-notify": main,
		"os-apply-config":    main,
		"os-refresh-config":  main,

		"cfn-init":                main,
		"cfn-signal":              main,
		"cfn-hup":                 main,
		"cfn-get-metadata":        main,
		"cfn-create-aws-symlinks": main,
	})
}

func program(t testing.TB) string {
	path, err := exec.LookPath("os-collect-config")
	testkit.Check(t, err)

	return path
}
