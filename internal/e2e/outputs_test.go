//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func TestAnOutputArrivesWholeOrFailsItsDeployment(t *testing.T) {
	t.Parallel()

	const fits = `seq 68500 >$heat_outputs_path.result; seq 170000; seq 170000 >&2`

	s := create(t, server("cfn", "hello"),
		deployment{name: "by_cfn", script: fits}.String(),
		deployment{name: "by_heat", script: fits, signal: "heat"}.String(),
		deployment{name: "by_swift", script: fits, signal: "request"}.String(),
		deployment{name: "by_zaqar", script: fits, signal: "zaqar"}.String(),
		deployment{name: "too_long", script: `seq 190000 >$heat_outputs_path.result`}.String())
	s.awaitListed(5)
	s.boot(guest.Deploy).Start()

	var want strings.Builder
	for i := range 68500 {
		fmt.Fprintln(&want, i+1)
	}

	for _, name := range []string{"by_cfn", "by_heat", "by_swift", "by_zaqar"} {
		s.awaitResource(name, "CREATE_COMPLETE")

		testkit.Equal(t, name+": 400 KB are whole", s.output(name, "result") == want.String(), true)
		testkit.Contains(t, s.output(name, "deploy_stdout"), "cut: too long", "\n170000\n")
	}

	s.awaitResource("too_long", "CREATE_FAILED")
	testkit.Contains(t, s.output("too_long", "deploy_stderr"), `the output "result" cannot be sent whole`)
}

func TestAnErrorOutputThatIsLongOrHasAnEmojiFailsTheStack(t *testing.T) {
	t.Parallel()

	failing := func(name, command string) string {
		step := deployment{name: name, script: command + " >$heat_outputs_path.result"}.String()

		return strings.Replace(step, "{name: result}", "{name: result, error_output: true}", 1)
	}

	s := create(t, server("cfn", "hello"),
		failing("emoji", `printf 'no disk \360\237\222\245'`),
		failing("long", "seq 20000"))
	s.awaitListed(2)
	s.boot(guest.Deploy).Start()

	s.awaitResource("emoji", "CREATE_FAILED")
	s.awaitResource("long", "CREATE_FAILED")

	testkit.Contains(t, s.await("CREATE_FAILED"), "Deployment to server failed: result : ")
	testkit.Equal(t, "the emoji", s.output("emoji", "result"), "no disk <U+1F4A5>")
	testkit.Contains(t, s.output("long", "result"), "1\n2\n", "cut: too long", "\n20000\n")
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

	s := create(t, server("cfn", "hello"),
		deployment{name: "a_play", group: "ansible", script: nowhere + local, options: "user: www-data"}.String(),
		deployment{name: "a_manifest", group: "puppet", script: manifest, options: "user: nobody"}.String(),
		deployment{name: "a_quiet_play", group: "ansible", script: local, options: "tags: none"}.String(),
		deployment{name: "no_host", group: "ansible", script: nowhere}.String(),
		deployment{name: "no_inventory", group: "ansible", script: local, options: "inventory: absent"}.String())
	s.awaitListed(5)

	g := s.boot(guest.Deploy)
	g.Prefix = []string{"unshare", "--mount", "sh", "-ec", puppetOffThePath + confineTools, "sh"}
	g.Write("hiera.yaml", hieraConfig)
	g.Start()

	for _, name := range []string{"a_play", "a_manifest", "a_quiet_play"} {
		s.awaitResource(name, "CREATE_COMPLETE")
	}
	testkit.Equal(t, "the playbook's user", s.output("a_play", "result"), "www-data\n")
	testkit.Equal(t, "the manifest's user", s.output("a_manifest", "result"), "nobody\n")

	s.awaitResource("no_host", "CREATE_FAILED")
	testkit.Contains(t, s.output("no_host", "deploy_stderr"), "no play of the playbook matches a host")

	s.awaitResource("no_inventory", "CREATE_FAILED")
	testkit.Contains(t, s.output("no_inventory", "deploy_stderr"), "absent", "inventory")
}

// puppetOffThePath leaves Puppet only where its makers' packages put it.
const puppetOffThePath = `
mount -t tmpfs none /opt
install -D /usr/bin/puppet /opt/puppetlabs/bin/puppet
mount --bind /dev/null /usr/bin/puppet
`
