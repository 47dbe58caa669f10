package config

import (
	"os"
	"strconv"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestTheConsoleIsOnOnlyForWhatSystemdStarted(t *testing.T) {
	unit := "SYSTEMD_EXEC_PID=" + strconv.Itoa(os.Getpid())

	for _, c := range []struct {
		name string
		env  process.Env
		want string
	}{
		{name: "by hand"},
		{name: "the unit", env: process.Env{unit}, want: "/dev/console"},
		{name: "a child of some unit", env: process.Env{"SYSTEMD_EXEC_PID=1", "INVOCATION_ID=a"}},
		{name: "turned off", env: process.Env{unit, "OS_DEFAULT__CONSOLE=none"}},
		{name: "empty", env: process.Env{unit, "OS_DEFAULT__CONSOLE="}, want: "/dev/console"},
		{name: "another device", env: process.Env{unit, "OS_DEFAULT__CONSOLE=/dev/ttyS1"}, want: "/dev/ttyS1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			args := []Argument{{Name: ConfigFile, Value: os.DevNull}, {Name: ConfigDir, Value: t.TempDir()}}
			agent := resolveWith(t, &Loader{Args: args, LookupEnv: c.env.Lookup})
			testkit.Equal(t, "the agent's", agent.Console, c.want)

			handed := process.Env{HandoverVariable + "=" + agent.Handover()}
			command := resolveWith(t, &Loader{LookupEnv: handed.Lookup, Helper: true})
			testkit.Equal(t, "its command's", command.Console, c.want)
		})
	}
}

func resolveWith(t *testing.T, loader *Loader) *Config {
	layers, err := loader.Read()
	testkit.Check(t, err)
	cfg, err := layers.Resolve()
	testkit.Check(t, err)

	return cfg
}
