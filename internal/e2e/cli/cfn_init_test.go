package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// bootedWith returns a guest whose boot metadata has block, and whose services all run.
func bootedWith(t *testing.T, block string) *guest.Guest {
	g, _ := templateServer(t)
	g.Env = append(g.Env, "PATH="+g.Path("bin")+":/usr/bin:/bin", "SELF="+g.Binary)
	g.Write("systemd/system/x", "")
	g.Write("bin/systemctl", "#!/bin/sh\n[ $1 = is-active ] || echo $1 >> systemctl.log\n")
	g.Write("heat-cfntools/cfn-init-data", `{"AWS::CloudFormation::Init": `+block+`}`)

	return g
}

func TestAKilledCFNInitStillOwesItsRestart(t *testing.T) {
	g := bootedWith(t, `{"config": {
		"files": {"conf": {"content": "x"}},
		"commands": {"a": {"command": "test -e killed || { : > killed; kill -9 $PPID; }"}},
		"services": {"systemd": {"site": {"files": ["conf"]}}}}}`)

	g.Try("cfn", "init")
	testkit.Equal(t, "it was killed", g.Has("killed") && !g.Has("systemctl.log"), true)
	g.Run(0, "cfn", "init")
	g.Run(0, "cfn", "init")

	testkit.Equal(t, "systemctl's changes", g.Read("systemctl.log"), "restart\n")
}

func TestACFNInitWaitsForAnother(t *testing.T) {
	g := bootedWith(t, `{"config": {"commands": {"a":
		{"command": "echo began >> order; until [ -e go ]; do sleep 0.02; done; echo ended >> order"}}}}`)

	first := g.Start("cfn", "init")
	g.AwaitFile("order", "began")
	second := g.Start("cfn", "init")
	second.Await("wait for another cfn-init")
	g.Write("go", "")
	first.Wait()
	second.Wait()

	testkit.Equal(t, "the order", g.Read("order"), "began\nended\nbegan\nended\n")
}

func TestACFNInitThatACFNInitCallsWorks(t *testing.T) {
	const inner = "$SELF cfn init -c inner"

	for _, command := range []string{
		inner,
		"env -u CFN_INIT_CALLER " + inner,
		"(setsid " + inner + " &); until grep -q inner cfn-cache/cfn-init.json; do sleep 0.02; done",
	} {
		g := bootedWith(t, fmt.Sprintf(`{"configSets": {"default": ["outer"], "inner": ["inner"]},
			"inner": {"files": {"conf": {"content": "x"}}},
			"outer": {"commands": {"a": {"command": %q}, "b": {"command": "cp cfn-cache/cfn-init.json during"}},
				"services": {"systemd": {"site": {"files": ["conf"]}}}}}`, command))

		g.Run(0, "cfn", "init")

		testkit.Equal(t, "systemctl's changes", g.Read("systemctl.log"), "restart\n")
		testkit.Contains(t, g.Read("during"), `"ended":false`)
		testkit.Contains(t, g.Read("cfn-cache/cfn-init.json"), `"configs":["inner","outer"],"ended":true`)
	}
}

func TestCFNHupBacksOffFromACFNInitThatKeepsFailing(t *testing.T) {
	g, heat := templateServer(t)
	g.Run(0, "cfn", "init")
	g.Write("cfn/hooks.conf", "[h]\ntriggers=post.update\npath=Resources.server\naction=os-collect-config cfn init"+
		"\nrunas="+strings.TrimSpace(testkit.Tool(t, "id", "-un")))

	heat.SetMetadata(`{"AWS::CloudFormation::Init": {"config": {"commands": {"a":
		{"command": "echo >> runs; exit 1"}}}}}`)
	for range 4 {
		g.Try("cfn", "hup", "-f")
	}
	testkit.Equal(t, "runs", g.Read("runs"), "\n\n")

	heat.SetMetadata(pageBlock("mended"))
	g.Run(0, "cfn", "hup", "-f")
	testkit.Equal(t, "the page", g.Read("page"), "mended")
}

func TestASnapshotsCFNHupRefusesTheKeysThatItsOriginalLeft(t *testing.T) {
	g, heat := templateServer(t)
	g.Run(0, "cfn", "init")
	g.Run(0, "cfn", "hup")
	polls := heat.Polls()

	g.Write("instance-id", "i-copy")
	g.Write("heat-cfntools/cfn-init-data", `{"AWS::CloudFormation::Init": {"config": {}}}`)
	g.Run(0, "cfn", "init")

	testkit.Contains(t, g.Run(1, "cfn", "hup").Stderr, "a snapshot of")
	testkit.Equal(t, "polls", heat.Polls(), polls)
}
