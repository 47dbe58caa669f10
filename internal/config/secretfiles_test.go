package config

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAnotherUsersHelperNeedsOnlyTheAgentsTrust(t *testing.T) {
	closed := testkit.Write(t, t.TempDir()+"/closed.conf", "")
	testkit.Check(t, os.Chmod(closed, 0))

	// Root can read anything. This thread ends with the test, and its user with it.
	runtime.LockOSThread()
	testkit.Check(t, unix.Setfsuid(65534))
	defer unix.Setfsuid(os.Geteuid()) //nolint:errcheck // the call cannot fail

	read := func(env ...string) (*Layers, error) {
		loader := Loader{Helper: true, LookupEnv: process.Env(env).Lookup}
		loader.Args = []Argument{{Name: ConfigFile, Value: closed}, {Name: ConfigDir, Value: os.DevNull}}

		return loader.Read()
	}

	_, err := read()
	testkit.Contains(t, fmt.Sprint(err), "permission denied")

	layers, err := read("OS_CONFIG_CA_BUNDLE=/bundle.pem")
	testkit.Check(t, err)
	cfg, err := layers.Resolve()
	testkit.Check(t, err)
	testkit.Equal(t, "the only CA", cfg.TLS.CAFile, "/bundle.pem")
}
