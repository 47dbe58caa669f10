//go:build lab

package lab

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// emulated stands for the program, which is the file arm64 beside it. The agent starts itself again by the path of its
// own file, and the kernel could run that only if the whole machine were given an interpreter for arm64. So QEMU runs a
// copy that has been deleted, and this script has taken its place by the time that the agent looks.
const emulated = `#!/bin/sh -e
here=$(dirname "$(readlink -f "$0")")
copy=$(mktemp -d "$here/run.XXXXXX")/os-collect-config
ln "$here/arm64" "$copy"
exec 3<"$copy"
ln -sf "$here/os-collect-config" "$copy"
: >"$copy (deleted)"
exec qemu-aarch64 -0 "$0" /proc/self/fd/3 "$@"
`

func TestTheARM64Binary(t *testing.T) {
	t.Parallel()

	dir := t.TempDir()
	testkit.Tool(t, "cp", harness.Dist(t, "*-linux-arm64"), dir+"/arm64")
	testkit.Contains(t, testkit.Tool(t, "file", dir+"/arm64"), "aarch64")

	s := harness.Create(
		t,
		harness.Server("cfn", "hello"),
		harness.Chain(2),
		harness.Deployment{Name: "login", Signal: "heat"}.String(),
	)
	g := guest.New(
		t,
		testkit.Write(t, dir+"/os-collect-config", emulated),
		harness.LabPace+"command = os-refresh-config\n",
	)
	g.Env = append(g.Env, "PATH="+dir+":/usr/bin:/bin")
	testkit.Tool(t, "ln", "-s", "os-collect-config", dir+"/os-refresh-config")
	g.Boot(harness.LabCA(t), s.BootMetadata().Compact())

	testkit.Contains(t, g.Run(0, "selftest").Stdout, "selftest passed")

	agent := g.Start()
	s.Await("CREATE_COMPLETE")
	testkit.Equal(t, "the sequence's result", s.Output("step2", "result"), "x++")
	testkit.Lacks(t, agent.Log(), "ERROR")
}
