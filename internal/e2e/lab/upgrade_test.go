//go:build lab

package lab

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// novaStandIn takes the place of OS::Nova::Server, which the lab lacks.
const novaStandIn = `heat_template_version: 2018-08-31
parameters:
  image: {type: string}
  flavor: {type: string}
  networks: {type: json}
  user_data_format: {type: string}
  user_data: {type: string}
  user_data_update_policy: {type: string}
  software_config_transport: {type: string}
resources:
  server:
    type: OS::Heat::DeployedServer
    properties: {software_config_transport: {get_param: software_config_transport}}
outputs:
  OS::stack_id: {value: {get_resource: server}}
`

// readmeRequest returns the members of a request to create or update the README's stack.
func readmeRequest(t *testing.T, agentYAML, who string) string {
	quoted := func(text string) string { return jsondoc.NewString(text).Compact() }
	environment := testkit.Read(t, testkit.Repo(t, "examples/environment.yaml"))
	template := testkit.Read(t, testkit.Repo(t, "examples/stack.yaml"))
	template = strings.NewReplacer("OS::Nova::Server", "nova.yaml", "who: world", "who: "+who).Replace(template)

	return fmt.Sprintf(`"template": %s, "environment": %s, "files": {"agent.yaml": %s, "nova.yaml": %s},
		"parameters": {"image": "debian-12", "flavor": "m1.small", "network": "private"}`,
		quoted(template), quoted(environment), quoted(agentYAML), quoted(novaStandIn))
}

// createREADMEsStack returns the stack, and the user_data of its server.
func createREADMEsStack(t *testing.T, agentYAML string) (*harness.Stack, string) {
	s := harness.NewStack(t)
	created, _ := s.Call("POST", s.Orchestrator+"/stacks",
		fmt.Sprintf(`{"stack_name": %q, %s}`, s.Name, readmeRequest(t, agentYAML, "world")))
	s.ID = created.Get("stack", "id").Text()
	s.AwaitResource("server", "CREATE_COMPLETE")

	nova := *s
	nova.ID = s.API("GET", "/resources/server", "").Get("resource", "physical_resource_id").Text()
	listed, _ := s.Call("GET", s.Orchestrator+"/stacks?show_nested=true&id="+nova.ID, "")
	nova.Name = slices.Collect(listed.Get("stacks").Items())[0].Get("stack_name").Text()

	property := nova.API("GET", "", "").Get("stack", "parameters", "user_data").Text()

	return s, harness.HeatUserData(t, "SOFTWARE_CONFIG", nova.BootMetadata(), property)
}

func hashOf(contents string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(contents))) }

// agentYAMLFor hosts a file, and returns the agent.yaml that pins it.
func agentYAMLFor(t *testing.T, binary string, flags ...string) string {
	url := testkit.Serve(t, testkit.Answer(http.StatusOK, binary), nil)

	return harness.BootstrapFor(t, url, append(flags, "--sha256", hashOf(binary))...)
}

// diesAsAService is an agent that can poll and install itself, but no more.
const diesAsAService = `#!/bin/sh
case $1 in
  doctor) exec /root/real "$@" ;;
  install) cp "$0" /usr/local/bin/new && mv /usr/local/bin/new /usr/local/bin/os-collect-config ;;
  *) exit 1 ;;
esac
`

// killsHalfWay stands in for systemctl. Once, when the new binary is in place, it kills all but the service itself.
const killsHalfWay = `#!/bin/sh
if [ "$1" = daemon-reload ] && [ ! -e /root/killed ]; then
  touch /root/killed
  command=$(sed 's/.*"pid":\([0-9]*\).*/\1/' /var/lib/os-collect-config/.state/command.json)
  kill -KILL "-$command"
fi
exec /bin/systemctl "$@"
`

func TestTheREADMEsStackIsUpgradedInPlace(t *testing.T) {
	t.Parallel()

	first := testkit.Read(t, harness.Binary(t))
	url := harness.HostBinary(t, httptest.NewUnstartedServer(nil))
	s, userData := createREADMEsStack(t, harness.BootstrapFor(t, url))
	testkit.Contains(t, userData, "text/x-shellscript", harness.BootstrapFor(t, url, "--format=script"))

	root := stockRoot(t, userData)
	testkit.Check(t, os.Remove(root+"/config-drive/openstack/latest/vendor_data.json"))
	testkit.Write(t, root+"/etc/os-collect-config.conf.d/pace.conf", harness.LabPace)
	testkit.Tool(t, "cp", harness.Binary(t), root+"/root/real")

	machine := harness.BootSystemd(t, root)
	s.Await("CREATE_COMPLETE")
	testkit.Equal(t, "the greeting", s.Output("deployment", "greeting"), "hello, world")
	testkit.Contains(t, s.Output("upgrade", "deploy_stdout"), "already")

	m := harness.Enter(t, machine)
	updates := 0
	update := func(agentYAML, status, running string) {
		t.Helper()
		updates++

		// The stack's other deployment is queued beside the upgrade, and must come through.
		s.API("PUT", "", "{"+readmeRequest(t, agentYAML, fmt.Sprint("n", updates))+"}")
		s.Poll("the update to begin", func() bool { return strings.HasSuffix(s.Status(), "IN_PROGRESS") })
		s.Await(status)
		if status == "UPDATE_COMPLETE" {
			testkit.Equal(t, "the greeting", s.Output("deployment", "greeting"), fmt.Sprint("hello, n", updates))
		}

		hashes := m.Run("sha256sum /usr/local/bin/os-collect-config /proc/" + m.Show("MainPID") + "/exe")
		testkit.Equal(t, "the running and the installed binary", strings.Count(hashes, hashOf(running)), 2)
	}

	// Bytes at its end make another file of the same program.
	second := first + "second"
	nextCA := testkit.Write(t, t.TempDir()+"/next.pem", testkit.Issue(t, pki.CA("next"), nil).PEM())
	withCAs := agentYAMLFor(t, second, "--ca", nextCA, "--ca-refresh-url", "https://127.0.0.1:9/$x")
	update(withCAs, "UPDATE_COMPLETE", second)
	testkit.Contains(t, m.Run("/root/real config --show-secrets"), "https://127.0.0.1:9/$x")

	for says, broken := range map[string]string{
		"it does not run as the agent": "#!/bin/sh\n",
		"tls.unknown-ca":               "#!/bin/sh\nexec /root/real \"$@\" --tls-trust=system\n",
		"the old agent is back":        diesAsAService,
	} {
		update(agentYAMLFor(t, broken), "UPDATE_FAILED", second)
		testkit.Contains(t, s.Output("upgrade", "deploy_stderr"), "[bootstrap.upgrade]", says)
	}

	testkit.Check(t, os.Chmod(testkit.Write(t, root+"/usr/local/sbin/systemctl", killsHalfWay), 0o755))
	update(harness.BootstrapFor(t, url), "UPDATE_COMPLETE", first)
	m.Run("test -e /root/killed; /root/real status --wait --check")

	cas, _ := filepath.Glob(root + "/etc/os-collect-config/certs/*")
	testkit.Equal(t, "CAs", len(cas), 2)
}

func TestAPackagedAgentIsNotUpgraded(t *testing.T) {
	t.Parallel()

	var template struct {
		Resources map[string]struct{ Properties struct{ Config string } }
	}
	testkit.Check(t, yaml.Unmarshal([]byte(agentYAMLFor(t, "another")), &template))
	script := template.Resources["upgrade_config_agent"].Properties.Config

	s := harness.Create(t, harness.Server("cfn", "hello"), harness.Deployment{Name: "upgrade", Script: script}.String())
	harness.BootSystemd(t, packagedRoot(t, s))

	s.Await("CREATE_FAILED")
	testkit.Contains(t, s.Output("upgrade", "deploy_stderr"), "/usr/bin/os-collect-config came from a package")
}
