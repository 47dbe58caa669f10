//go:build lab

package lab

import (
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// notifiesFirst signals its success itself in CREATE, and fails in any other action.
const notifiesFirst = `#!/bin/sh
[ $deploy_action = CREATE ] || exit 7
echo '{"deploy_status_code": 0}' | os-collect-config notify $HOME/deployed/*.json
`

func TestOverZaqarTheResultOfCreateSettlesNoLaterAction(t *testing.T) {
	t.Parallel()

	step := harness.Deployment{Name: "step", Signal: "zaqar", Script: notifiesFirst, Actions: "CREATE, UPDATE, DELETE"}
	updated := harness.Create(t, harness.Server("zaqar", "hello"), step.String())
	deleted := harness.Create(t, harness.Server("zaqar", "hello"), step.String())

	for _, s := range []*harness.Stack{updated, deleted} {
		agent := s.Boot(guest.Deploy).Start()
		s.Await("CREATE_COMPLETE")
		agent.Await("the command succeeded")
	}

	step.Text = "two"
	updated.Update(harness.Server("zaqar", "hello"), step.String())
	deleted.API("DELETE", "", "")

	testkit.Contains(t, updated.Await("UPDATE_FAILED"), "non-zero status code: 7")
	testkit.Contains(t, deleted.Await("DELETE_FAILED"), "non-zero status code: 7")
}

func TestASecondCopyIsTakenBackFromZaqar(t *testing.T) {
	t.Parallel()

	step := harness.Deployment{
		Name:   "step",
		Signal: "zaqar",
		Script: "#!/bin/sh\n[ $deploy_action = CREATE ] || exit 7\n",
	}
	s := harness.Create(t, harness.Server("heat", "hello"), step.String())
	g := s.Boot(guest.Deploy)
	agent := g.Start()
	s.Await("CREATE_COMPLETE")
	agent.Await("signalled deployment")
	agent.Stop(syscall.SIGTERM)

	// This is the record that a lost reply leaves.
	for listed := range testkit.JSON(t, g.Run(0, "deployments", "--json").Stdout).Items() {
		record := "deployed/.state/" + listed.Get("id").Text() + ".json"
		g.Write(record, strings.Replace(g.Read(record), `"signalled"`, `"unsent"`, 1))

		g.Start().Await("signalled deployment")
		s.Poll("the copy to be taken back", func() bool { return !strings.Contains(g.Read(record), "queued_for") })
	}

	step.Text = "two"
	s.Update(harness.Server("heat", "hello"), step.String())
	testkit.Contains(t, s.Await("UPDATE_FAILED"), "non-zero status code: 7")
}

func TestAnOldResourcesDeleteDoesNotSettleItsSuccessor(t *testing.T) {
	t.Parallel()

	script := "#!/bin/sh\ncase $deploy_action in CREATE) exit 0 ;; UPDATE) exit 7 ;; esac\n" + gate
	step := harness.Deployment{Name: "step", Signal: "cfn", Script: script, Actions: "CREATE, UPDATE, DELETE"}
	s := harness.Create(t, harness.Server("heat", "hello"), step.String())
	g := s.Boot(guest.Deploy)
	g.Start()
	s.Await("CREATE_COMPLETE")

	// Another transport makes another resource, and then the old one's DELETE waits at the gate.
	step.Signal = "heat"
	s.Update(harness.Server("heat", "hello"), step.String())
	g.AwaitFile("started", "")

	step.Text = "two"
	s.Update(harness.Server("heat", "hello"), step.String())
	g.AwaitFile("cache/.state/source-heat.json", `"two"`)
	g.Write("go", "")

	s.AwaitResource("step", "UPDATE_FAILED")
	testkit.Equal(t, "status", s.Output("step", "deploy_status_code"), "7")
}

func TestADeploymentUpgradesTheAgent(t *testing.T) {
	t.Parallel()

	installed := t.TempDir() + "/os-collect-config"
	testkit.Tool(t, "cp", testkit.Repo(t, ".tools/release-80ca1d1/bin/os-collect-config"), installed)

	upgrade := "#!/bin/sh\ninstall " + harness.Binary(t) + " " + installed + "\n" + gate + harness.Echo
	s := harness.Create(t, harness.Server("cfn", "hello"),
		harness.Deployment{Name: "before", Text: "x"}.String(),
		harness.Deployment{Name: "upgrade", Text: "{get_attr: [before, result]}", Script: upgrade}.String(),
		harness.Deployment{Name: "after", Text: "{get_attr: [upgrade, result]}"}.String())

	g := guest.New(t, installed, harness.LabPace+"command = os-collect-config refresh\n")
	g.Boot(harness.LabCA(t), s.BootMetadata().Compact())
	old := g.Start()

	// This is the restart that the script would ask systemd for. The unit lets the command outlive the agent.
	g.AwaitFile("started", "")
	old.Stop(syscall.SIGTERM)
	upgraded := g.Start()
	upgraded.Await("polling")
	g.Write("go", "")

	s.Await("CREATE_COMPLETE")
	testkit.Equal(t, "result", s.Output("after", "result"), "x+++")
	testkit.Equal(t, "runs", g.Read("ran"), "CREATE x\nCREATE x+\nCREATE x++\n")
	testkit.Lacks(t, upgraded.Log(), "version=0.0.1", "ERROR")
}
