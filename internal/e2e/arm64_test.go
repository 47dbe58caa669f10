//go:build e2e

package e2e

import (
	"testing"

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
	testkit.Tool(t, "cp", dist(t, "*-linux-arm64"), dir+"/arm64")
	testkit.Contains(t, testkit.Tool(t, "file", dir+"/arm64"), "aarch64")

	s := create(t, server("cfn", "hello"), chain(2), deployment{name: "login", signal: "heat"}.String())
	g := guest.New(t, testkit.Write(t, dir+"/os-collect-config", emulated), labPace+"command = os-refresh-config\n")
	g.Env = append(g.Env, "PATH="+dir+":/usr/bin:/bin")
	testkit.Tool(t, "ln", "-s", "os-collect-config", dir+"/os-refresh-config")
	g.Boot(labCA(t), s.bootMetadata().Compact())

	testkit.Contains(t, g.Run(0, "selftest").Stdout, "selftest passed")

	agent := g.Start()
	s.await("CREATE_COMPLETE")
	testkit.Equal(t, "the sequence's result", s.output("step2", "result"), "x++")
	testkit.Lacks(t, agent.Log(), "ERROR")
}
