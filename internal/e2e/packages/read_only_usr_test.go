//go:build packages

package packages

import (
	"os/exec"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func TestInstallEnablesABinaryInAReadOnlyUsr(t *testing.T) {
	t.Parallel()

	root := t.TempDir()
	testkit.Tool(t, "install", "-D", harness.Binary(t), root+"/usr/bin/os-collect-config")
	testkit.Tool(t, "install", "-D", "/bin/busybox", root+"/bin/sh")
	harness.MakeUsrReadOnly(t, root)

	g := guest.New(t, harness.Binary(t), "")
	g.Run(0, "install", "--root", root)
	testkit.Contains(t, g.Run(0, "check", "--strict", "--root", root).Stdout, "0 errors")
}

func TestTheCommandFindsABinaryThatIsOffPATH(t *testing.T) {
	t.Parallel()

	for name, other := range map[string]string{"alone": "bin/unrelated", "beside another": "bin/os-collect-config"} {
		t.Run(name, func(t *testing.T) {
			g := guest.New(t, harness.Binary(t), "[DEFAULT]\ncommand = os-collect-config --version >$HOME/version\n")
			g.Write(other, "#!/bin/sh\necho another agent\n")
			g.Write("local-data/some.json", `{"a": 1}`)
			g.Env = append(g.Env, "PATH="+g.Path("bin"))

			g.Run(0, "collect", "--once", "local")

			version, err := exec.Command(harness.Binary(t), "--version").Output()
			testkit.Check(t, err)
			testkit.Equal(t, "the version", g.Read("version"), string(version))
		})
	}
}
