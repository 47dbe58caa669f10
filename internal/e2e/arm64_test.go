//go:build e2e

package e2e

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// emulateARM64 runs its arguments with qemu-user as the interpreter of every arm64 program, since the agent starts
// itself again. Since Linux 6.7 a user namespace has a table of interpreters of its own. An older kernel refuses the
// mount, so the machine's table is never changed.
const emulateARM64 = `#!/bin/sh -e
mount -t binfmt_misc none "$HOME/binfmt"
printf %s ':arm64:M:18:\xb7\x00::/usr/bin/qemu-aarch64:' >"$HOME/binfmt/register"
exec "$@"
`

func TestTheARM64Binary(t *testing.T) {
	program := t.TempDir() + "/os-collect-config"
	testkit.Tool(t, "cp", dist(t, "*-linux-arm64"), program)
	testkit.Contains(t, testkit.Tool(t, "file", program), "aarch64")

	s := create(t, server("cfn", "hello"), chain(2), deployment{name: "login", signal: "heat"}.String())
	g := guest.New(t, program, labPace+"command = os-collect-config refresh\n")
	g.Boot(labCA(t), s.bootMetadata().Compact())
	g.Write("binfmt/mount-point", "")
	g.Prefix = []string{"unshare", "--map-root-user", "--mount", "sh", "-e", g.Write("emulate", emulateARM64)}

	testkit.Contains(t, g.Run(0, "selftest").Stdout, "selftest passed")

	agent := g.Start()
	s.await("CREATE_COMPLETE")
	testkit.Equal(t, "the sequence's result", s.output("step2", "result"), "x++")
	testkit.Lacks(t, agent.Log(), "ERROR")
}
