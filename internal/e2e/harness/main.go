// Package harness has what the end-to-end suites share: the guard of their network namespace, stacks on the lab,
// and Debian roots.
package harness

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// PythonAgent is Debian's agent, which the lab installs.
const PythonAgent = "/usr/bin/os-collect-config"

// Main runs the tests of a suite, but only where no real metadata address can be reached.
func Main(m *testing.M) {
	if err := checkOnlyLoopback(); err != nil {
		fmt.Fprintf(os.Stderr,
			"these tests run only in a network namespace with nothing but loopback (%v); use the Makefile\n", err)
		os.Exit(1)
	}

	os.Exit(m.Run())
}

func checkOnlyLoopback() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}

	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("%s is up", i.Name)
		}
	}

	return nil
}

// Binary returns the path of what `make build` wrote.
func Binary(t testing.TB) string { return testkit.Repo(t, filepath.Join("bin", "os-collect-config")) }
