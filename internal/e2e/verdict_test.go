//go:build e2e

package e2e

import (
	"strings"
	"syscall"
	"testing"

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

	step := deployment{name: "step", signal: "zaqar", script: notifiesFirst, actions: "CREATE, UPDATE, DELETE"}
	updated := create(t, server("zaqar", "hello"), step.String())
	deleted := create(t, server("zaqar", "hello"), step.String())

	for _, s := range []*stack{updated, deleted} {
		agent := s.boot(guest.Deploy).Start()
		s.await("CREATE_COMPLETE")
		agent.Await("the command succeeded")
	}

	step.text = "two"
	updated.update(server("zaqar", "hello"), step.String())
	deleted.api("DELETE", "", "")

	testkit.Contains(t, updated.await("UPDATE_FAILED"), "non-zero status code: 7")
	testkit.Contains(t, deleted.await("DELETE_FAILED"), "non-zero status code: 7")
}

func TestASecondCopyIsTakenBackFromZaqar(t *testing.T) {
	t.Parallel()

	step := deployment{name: "step", signal: "zaqar", script: "#!/bin/sh\n[ $deploy_action = CREATE ] || exit 7\n"}
	s := create(t, server("heat", "hello"), step.String())
	g := s.boot(guest.Deploy)
	agent := g.Start()
	s.await("CREATE_COMPLETE")
	agent.Await("signalled deployment")
	agent.Stop(syscall.SIGTERM)

	// This is the record that a lost reply leaves.
	for listed := range testkit.JSON(t, g.Run(0, "deployments", "--json").Stdout).Items() {
		record := "deployed/.state/" + listed.Get("id").Text() + ".json"
		g.Write(record, strings.Replace(g.Read(record), `"signalled"`, `"unsent"`, 1))

		g.Start().Await("signalled deployment")
		s.poll("the copy to be taken back", func() bool { return !strings.Contains(g.Read(record), "queued_for") })
	}

	step.text = "two"
	s.update(server("heat", "hello"), step.String())
	testkit.Contains(t, s.await("UPDATE_FAILED"), "non-zero status code: 7")
}

func TestAnOldResourcesDeleteDoesNotSettleItsSuccessor(t *testing.T) {
	t.Parallel()

	script := "#!/bin/sh\ncase $deploy_action in CREATE) exit 0 ;; UPDATE) exit 7 ;; esac\n" + gate
	step := deployment{name: "step", signal: "cfn", script: script, actions: "CREATE, UPDATE, DELETE"}
	s := create(t, server("heat", "hello"), step.String())
	g := s.boot(guest.Deploy)
	g.Start()
	s.await("CREATE_COMPLETE")

	// Another transport makes another resource, and then the old one's DELETE waits at the gate.
	step.signal = "heat"
	s.update(server("heat", "hello"), step.String())
	g.AwaitFile("started", "")

	step.text = "two"
	s.update(server("heat", "hello"), step.String())
	g.AwaitFile("cache/.state/source-heat.json", `"two"`)
	g.Write("go", "")

	s.awaitResource("step", "UPDATE_FAILED")
	testkit.Equal(t, "status", s.output("step", "deploy_status_code"), "7")
}

func TestADeploymentUpgradesTheAgent(t *testing.T) {
	t.Parallel()

	source := checkOut(t, "80ca1d1")
	testkit.Tool(t, "make", "-C", source, "build", "VERSION=0.0.1", "COMMIT=80ca1d1")
	installed := source + "/bin/os-collect-config"

	upgrade := "#!/bin/sh\ninstall " + binary(t) + " " + installed + "\n" + gate + echo
	s := create(t, server("cfn", "hello"),
		deployment{name: "before", text: "x"}.String(),
		deployment{name: "upgrade", text: "{get_attr: [before, result]}", script: upgrade}.String(),
		deployment{name: "after", text: "{get_attr: [upgrade, result]}"}.String())

	g := guest.New(t, installed, labPace+"command = os-collect-config refresh\n")
	g.Boot(labCA(t), s.bootMetadata().Compact())
	old := g.Start()

	// This is the restart that the script would ask systemd for. The unit lets the command outlive the agent.
	g.AwaitFile("started", "")
	old.Stop(syscall.SIGTERM)
	upgraded := g.Start()
	upgraded.Await("polling")
	g.Write("go", "")

	s.await("CREATE_COMPLETE")
	testkit.Equal(t, "result", s.output("after", "result"), "x+++")
	testkit.Equal(t, "runs", g.Read("ran"), "CREATE x\nCREATE x+\nCREATE x++\n")
	testkit.Lacks(t, upgraded.Log(), "version=0.0.1", "ERROR")
}
