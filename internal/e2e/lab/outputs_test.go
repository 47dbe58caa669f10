//go:build lab

package lab

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func TestAnOutputArrivesWholeOrFailsItsDeployment(t *testing.T) {
	t.Parallel()

	const fits = `seq 68500 >$heat_outputs_path.result; seq 170000; seq 170000 >&2`

	s := harness.Create(t, harness.Server("cfn", "hello"),
		harness.Deployment{Name: "by_cfn", Script: fits}.String(),
		harness.Deployment{Name: "by_heat", Script: fits, Signal: "heat"}.String(),
		harness.Deployment{Name: "by_swift", Script: fits, Signal: "request"}.String(),
		harness.Deployment{Name: "by_zaqar", Script: fits, Signal: "zaqar"}.String(),
		harness.Deployment{Name: "too_long", Script: `seq 190000 >$heat_outputs_path.result`}.String())
	s.AwaitListed(5)
	s.Boot(guest.Deploy).Start()

	var want strings.Builder
	for i := range 68500 {
		fmt.Fprintln(&want, i+1)
	}

	for _, name := range []string{"by_cfn", "by_heat", "by_swift", "by_zaqar"} {
		s.AwaitResource(name, "CREATE_COMPLETE")

		testkit.Equal(t, name+": 400 KB are whole", s.Output(name, "result") == want.String(), true)
		testkit.Contains(t, s.Output(name, "deploy_stdout"), "cut: too long", "\n170000\n")
	}

	s.AwaitResource("too_long", "CREATE_FAILED")
	testkit.Contains(t, s.Output("too_long", "deploy_stderr"), `the output "result" cannot be sent whole`)
}

func TestAnErrorOutputThatIsLongOrHasAnEmojiFailsTheStack(t *testing.T) {
	t.Parallel()

	failing := func(name, command string) string {
		step := harness.Deployment{Name: name, Script: command + " >$heat_outputs_path.result"}.String()

		return strings.Replace(step, "{name: result}", "{name: result, error_output: true}", 1)
	}

	s := harness.Create(t, harness.Server("cfn", "hello"),
		failing("emoji", `printf 'no disk \360\237\222\245'`),
		failing("long", "seq 20000"))
	s.AwaitListed(2)
	s.Boot(guest.Deploy).Start()

	s.AwaitResource("emoji", "CREATE_FAILED")
	s.AwaitResource("long", "CREATE_FAILED")

	testkit.Contains(t, s.Await("CREATE_FAILED"), "Deployment to server failed: result : ")
	testkit.Equal(t, "the emoji", s.Output("emoji", "result"), "no disk <U+1F4A5>")
	testkit.Contains(t, s.Output("long", "result"), "1\n2\n", "cut: too long", "\n20000\n")
}

func TestAnsibleAndPuppetDoTheWorkOrFail(t *testing.T) {
	t.Parallel()

	const (
		play = "- {hosts: %s, connection: local, gather_facts: false, " +
			"tasks: [shell: 'id -un >{{ heat_outputs_path }}.result']}\n"
		manifest = `file { "${facts['heat_outputs_path']}.result": content => generate('/usr/bin/id', '-un') }`
	)
	local := fmt.Sprintf(play, "localhost")
	nowhere := fmt.Sprintf(play, "databases")

	s := harness.Create(
		t,
		harness.Server("cfn", "hello"),
		harness.Deployment{
			Name:    "a_play",
			Group:   "ansible",
			Script:  nowhere + local,
			Options: "user: www-data",
		}.String(),
		harness.Deployment{Name: "a_manifest", Group: "puppet", Script: manifest, Options: "user: nobody"}.String(),
		harness.Deployment{Name: "a_quiet_play", Group: "ansible", Script: local, Options: "tags: none"}.String(),
		harness.Deployment{Name: "no_host", Group: "ansible", Script: nowhere}.String(),
		harness.Deployment{
			Name:    "no_inventory",
			Group:   "ansible",
			Script:  local,
			Options: "inventory: absent",
		}.String(),
	)
	s.AwaitListed(5)

	g := s.Boot(guest.Deploy)
	g.Prefix = []string{"unshare", "--mount", "sh", "-ec", puppetOffThePath + confineTools, "sh"}
	g.Write("hiera.yaml", hieraConfig)
	g.Start()

	for _, name := range []string{"a_play", "a_manifest", "a_quiet_play"} {
		s.AwaitResource(name, "CREATE_COMPLETE")
	}
	testkit.Equal(t, "the playbook's user", s.Output("a_play", "result"), "www-data\n")
	testkit.Equal(t, "the manifest's user", s.Output("a_manifest", "result"), "nobody\n")

	s.AwaitResource("no_host", "CREATE_FAILED")
	testkit.Contains(t, s.Output("no_host", "deploy_stderr"), "no play of the playbook matches a host")

	s.AwaitResource("no_inventory", "CREATE_FAILED")
	testkit.Contains(t, s.Output("no_inventory", "deploy_stderr"), "absent", "inventory")
}

// puppetOffThePath leaves Puppet only where its makers' packages put it.
const puppetOffThePath = `
mount -t tmpfs none /opt
install -D /usr/bin/puppet /opt/puppetlabs/bin/puppet
mount --bind /dev/null /usr/bin/puppet
`
