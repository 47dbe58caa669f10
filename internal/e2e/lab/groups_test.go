//go:build lab

package lab

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// confineTools gives the agent an /etc of its own, and empty folders where Puppet writes. There Facter,
// which Ansible runs too, is told to ask no cloud's metadata service.
const confineTools = `
mkdir layer
mount -t tmpfs none layer
mkdir layer/upper layer/work
mount -t overlay none -o "lowerdir=/etc,upperdir=$PWD/layer/upper,workdir=$PWD/layer/work" /etc
for dir in /run /var/cache/puppet /var/lib/puppet /var/log/puppet; do mount -t tmpfs none $dir; done

mkdir -p /etc/facter
echo 'facts: {blocklist: [EC2, GCE, az_metadata, cloud]}' >/etc/facter/facter.conf
ruby -rfacter -e 'abort "Facter is not confined" if Facter::Options[:blocked_facts].sort !=
  %w[az_metadata cloud ec2_metadata ec2_userdata gce]'
cp hiera.yaml /etc/puppet/
exec "$@"`

const hieraConfig = `version: 5
hierarchy:
  - {name: Heat, data_hash: json_data, datadir: hieradata, path: "heat_config_%{facts.deploy_config_name}.json"}
`

// bootWithTools starts the agent of a guest that has Debian's Ansible and Puppet, and no hook.
func bootWithTools(s *harness.Stack, args ...string) (*guest.Guest, *guest.Process) {
	g := s.Boot(guest.Deploy)
	g.Prefix = []string{"unshare", "--mount", "sh", "-ec", confineTools, "sh"}
	g.Env = append(g.Env, "ANSIBLE_REMOTE_TMP="+g.Path("ansible-tmp"))
	g.Write("hiera.yaml", hieraConfig)

	return g, g.Start(args...)
}

// awkward is text that a shell, Jinja, hiera and YAML would each make something else of.
const awkward = `$(echo) {{ 6 * 7 }} %{facts.kernel} 'a': "b" \ é 😀`

// toolStep returns a deployment with the inputs "text", "map" and "count", and the output "result".
func toolStep(name, group, options, config string) string {
	return fmt.Sprintf(`  %[1]s_config:
    type: OS::Heat::SoftwareConfig
    properties:
      group: %s
      options: %s
      config: %q
      inputs: [{name: text}, {name: map, type: Json}, {name: count, type: Number}]
      outputs: [{name: result}]
  %[1]s:
    type: OS::Heat::SoftwareDeployment
    properties:
      name: %[1]s
      config: {get_resource: %[1]s_config}
      server: {get_resource: server}
      input_values: {text: %[5]q, map: {list: [%[5]q, true, 1.0e+20]}, count: 41}
`, name, group, options, config, awkward)
}

const playbook = `
- hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - tags: wanted
      copy:
        dest: "{{ heat_outputs_path }}.result"
        content: "{{ text }}|{{ map.list[0] }}|{{ map.list[1] is true }}|{{ map.list[2] is float }}|{{ count + 1 }}"
    - {tags: [wanted, skipped], fail: {msg: skip_tags was ignored}}
    - fail: {msg: tags was ignored}
`

const manifest = `
$data = lookup('map')
file { "${facts['heat_outputs_path']}.result":
  tag     => 'wanted',
  content => "${facts['text']}|${data['list'][0]}|${data['list'][1] =~ Boolean}|${lookup('count') + 1}",
}
exec { '/bin/false': }
`

func TestRealAnsibleAndPuppet(t *testing.T) {
	t.Parallel()

	s := harness.Create(t, harness.Server("cfn", "hello"),
		toolStep("play", "ansible", `{tags: wanted, skip_tags: "--check,skipped", modulepath: /nowhere}`, playbook),
		toolStep("apply", "puppet", `{tags: wanted, enable_hiera: true, modulepath: "--noop"}`, manifest))
	g, _ := bootWithTools(s)
	s.Await("CREATE_COMPLETE")

	testkit.Equal(t, "the playbook's", s.Output("play", "result"), awkward+"|"+awkward+"|True|True|42")
	testkit.Equal(t, "the manifest's", s.Output("apply", "result"), awkward+"|"+awkward+"|true|42")

	countFiles := func() int {
		files, _ := filepath.Glob(g.Path("heat-config-*/*"))

		return len(files)
	}
	testkit.Equal(t, "files of the two configs", countFiles(), 3)

	s.Update(harness.Server("cfn", "hello"))
	s.Await("UPDATE_COMPLETE")
	testkit.Eventually(t, "the files to go", func() bool { return countFiles() == 0 })
}

func TestAFailingPlaybookOrManifestFailsTheStack(t *testing.T) {
	t.Parallel()

	cases := map[string]struct {
		config, code string
	}{
		"ansible": {
			config: "- {hosts: localhost, connection: local, gather_facts: false, tasks: [fail: {msg: no disk}]}",
			code:   "2",
		},
		"puppet": {
			config: `exec { 'check': command => '/bin/sh -c "echo no disk; exit 1"' }`,
			code:   "4",
		},
	}
	for group, c := range cases {
		t.Run(group, func(t *testing.T) {
			s := harness.Create(t, harness.Server("cfn", "hello"), toolStep("step", group, "{}", c.config))
			bootWithTools(s)

			testkit.Contains(t, s.Await("CREATE_FAILED"), "non-zero status code: "+c.code)
			testkit.Contains(t, s.Output("step", "deploy_stdout"), "no disk")
			testkit.Lacks(t, s.Output("step", "deploy_stderr"), "\x1b[")
		})
	}
}

// Older templates gather facts, paste an input into a shell line, and read inputs as top-scope variables.
func TestOlderPlaybooksAndManifestsUnderRefresh(t *testing.T) {
	t.Parallel()

	const playbook = `
- hosts: mine
  connection: local
  tasks: [shell: "printf {{ count }} > {{ heat_outputs_path }}.result"]
`
	const manifest = `file { "$::heat_outputs_path.result": mode => '0644', content => "$::count" }`

	inventory := testkit.Write(t, t.TempDir()+"/hosts", "[mine]\nlocalhost\n")
	s := harness.Create(t, harness.Server("cfn", "hello"),
		toolStep("play", "ansible", "{inventory: "+inventory+"}", playbook),
		toolStep("apply", "puppet", "{enable_debug: true}", manifest))
	_, agent := bootWithTools(s, "--debug", "-c", "os-collect-config refresh")
	s.Await("CREATE_COMPLETE")

	testkit.Equal(t, "the playbook's", s.Output("play", "result"), "41")
	testkit.Equal(t, "the manifest's", s.Output("apply", "result"), "41")
	testkit.Lacks(t, agent.Log(), "6 * 7")
}
