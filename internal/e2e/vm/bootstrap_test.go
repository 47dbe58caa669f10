//go:build vm

package vm

import (
	"fmt"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAStockImageCompletesAStackThroughBootstrap(t *testing.T) {
	t.Parallel()
	// The machine reaches the lab's range of ports, and no other.
	listener, err := net.Listen("tcp", "127.0.0.1:28990")
	testkit.Check(t, err)
	host := httptest.NewUnstartedServer(nil)
	host.Listener.Close()
	host.Listener = listener
	url := harness.HostBinary(t, host)

	greet := step("greet", `echo "$deploy_signal_id"; printf 'hello from %s' "$(id -un)" >"$heat_outputs_path.result"`)
	plain := harness.Deployment{Name: "plain", Options: "user: nobody", Script: `id -un >"$heat_outputs_path.result"
cat /var/lib/heat-config/deployed/*.json /run/heat-config/heat-config /var/lib/os-collect-config/cfn.json
curl -sS -o /dev/null https://127.0.0.1:28000/`}

	s, property := createWithAgentType(t, harness.BootstrapFor(t, url), resourcesOf(greet, plain)...)
	m := newVM(t, stockDisk(t), s.UserData(property))
	m.powerOn(t)

	m.awaitStack(t, s, "CREATE_COMPLETE")
	testkit.Equal(t, "the result", s.Output("greet", "result"), "hello from root")
	testkit.Equal(t, "the other user", s.Output("plain", "result"), "nobody\n")
	testkit.Equal(t, "what it could read", s.Output("plain", "deploy_stdout"), "")
	testkit.Lacks(t, m.faults(t), "os-collect-config: ")
	testkit.Contains(t, m.run(t, "os-collect-config doctor"), "0 errors")

	// The day after.
	testkit.Contains(t, m.run(t, "os-collect-config deployments"), "signalled", "CREATE", "greet")
	testkit.Contains(t, m.run(t, "os-collect-config deployments rerun greet"), "--- stdout\n***\n", "stack update")
	m.run(t, `rm "$(grep -l 'hello from' /var/lib/heat-config/deployed/*[0-9a-f].json)"`)
	m.await(t, "the third run", func() bool { return m.events(t) == "boot greet greet greet" })

	// A binary that is not the pinned one is refused on the console, and the installed one comes up after a reboot.
	wrongPin := harness.BootstrapFor(t, url, "--format=script", "--sha256="+strings.Repeat("0", 64))
	m.write(t, "/run/wrong-pin", wrongPin)
	m.run(t, "! sh /run/wrong-pin")
	testkit.Contains(t, m.awaitLine(t, "[bootstrap.checksum]"), "--sha256")

	m.run(t, "systemctl --no-block reboot")
	m.awaitBoot(t)
	m.run(t, "os-collect-config status --wait")
	testkit.Equal(t, "events", m.events(t), "boot greet greet greet boot")

	// Its files are its own, until it is to become an image.
	m.run(t, "os-collect-config check --strict")
	secret := s.BootMetadata().Get("os-collect-config", "cfn", "secret_access_key").Text()
	findKey := "grep -rlF -e '" + secret + "' /etc /var || true"
	leftovers := m.run(t, "! os-collect-config check --strict --root /")
	for file := range strings.FieldsSeq(m.run(t, findKey)) {
		if !strings.HasPrefix(file, "/var/lib/os-collect-config/") {
			testkit.Contains(t, leftovers, file+" is left")
		}
	}

	_, rest, _ := strings.Cut(testkit.Read(t, testkit.Repo(t, "docs/images.md")), "```sh\nsystemctl stop")
	cleanUp, _, _ := strings.Cut("systemctl stop"+rest, "```")
	m.run(t, "until [ -e /run/cloud-init/result.json ]; do sleep 2; done\n"+cleanUp)
	m.run(t, "os-collect-config check --strict --root /")
	testkit.Equal(t, "files with the key", m.run(t, findKey), "")
}

// createWithAgentType creates a stack as the README says, in which agentType is Heat::InstallConfigAgent.
// It returns the stack and its server's property user_data.
func createWithAgentType(t *testing.T, agentType string, resources ...string) (*harness.Stack, string) {
	t.Helper()
	s := harness.NewStack(t)
	members := fmt.Sprintf(`"stack_name": %q, "timeout_mins": 60, "files": {"agent.yaml": %s},
		"environment": {"resource_registry": {"Heat::InstallConfigAgent": "agent.yaml"}}`,
		s.Name, jsondoc.NewString(agentType).Compact())
	resources = append(resources, "  boot_config: {type: Heat::InstallConfigAgent}\n")

	created, _ := s.Call("POST", s.Orchestrator+"/stacks", harness.StackRequest(members, resources))
	s.ID = created.Get("stack", "id").Text()
	s.AwaitResource("server", "CREATE_COMPLETE")
	s.AwaitResource("boot_config", "CREATE_COMPLETE")

	return s, s.Attribute("boot_config", "config")
}
