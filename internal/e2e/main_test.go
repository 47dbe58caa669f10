//go:build e2e || stress || bench || vm

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// python is Debian's agent, which the lab installs.
const python = "/usr/bin/os-collect-config"

func TestMain(m *testing.M) {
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

func binary(t testing.TB) string { return testkit.Repo(t, filepath.Join("bin", "os-collect-config")) }
