//go:build bench

package bench

import (
	"fmt"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func groupRows() []row {
	return []row{
		{name: "Group `script`", usual: 10, units: "commands", beside: "Floor: `sh`", prepare: scriptGroup},
		{name: "Group `component`", usual: 10, units: "commands", beside: "Floor: `sh`", prepare: componentGroup},
		{name: "Group `ansible`", usual: 2, units: "tasks", beside: "Floor: `ansible-playbook`", prepare: ansibleGroup},
		{name: "Group `puppet`", usual: 10, units: "files", beside: "Floor: `puppet apply`", prepare: puppetGroup},
		{name: "Group `cfn-init`", usual: 10, units: "files", beside: pythonInit, prepare: cfnInitGroup},
		{name: "Group `apply-config`", usual: 10, units: "templates", beside: pythonRender, prepare: applyConfigGroup},
	}
}

// deploying returns a contest between theirs and a deploy of config, which is JSON. Only deploy has to signal.
func deploying(s *scene, group, config, theirs, check string) contest {
	const deployments = `[{"id": "app", "name": "app", "group": %q, "config": %s, "inputs": [
		{"name": "deploy_action", "value": "CREATE"}, {"name": "deploy_signal_id", "value": "%sapp"}]}]`

	list := testkit.JSON(s.b, fmt.Sprintf(deployments, group, config, s.heat.URL+heatsim.SignalPath))
	s.heat.SetMetadata(testkit.JSON(s.b, inventory(3)).With("deployments", list).Line())

	return contest{
		before:      collectOnce,
		ours:        "os-collect-config deploy",
		theirs:      theirs,
		check:       signalledSuccess + check,
		checkTheirs: check,
	}
}

// asConfig writes text to the guest's file name, and returns text as JSON.
func (s *scene) asConfig(name, text string) string {
	s.Write(name, text)

	return jsondoc.NewString(text).Compact()
}

func scriptGroup(s *scene, n int) contest {
	return deploying(s, "script", s.asConfig("script", steps(n, s.Dir)), "sh script", ranEach)
}

func componentGroup(s *scene, n int) contest {
	const component = `{"configs": [{"actions": ["DELETE"], "tool": "script", "config": "exit 1"},
		{"actions": ["CREATE", "UPDATE"], "tool": "script", "config": %s}]}`

	config := fmt.Sprintf(component, s.asConfig("script", steps(n, s.Dir)))

	return deploying(s, "component", config, "sh script", ranEach)
}

func ansibleGroup(s *scene, n int) contest {
	const play = "- hosts: localhost\n  connection: local\n  gather_facts: false\n  tasks:\n"

	task := "    - copy: {dest: " + s.Path("out/~.conf") + ", content: host = db.example}\n"
	config := s.asConfig("play.yaml", play+repeat(n, task, ""))

	return deploying(s, "ansible", config, "ansible-playbook -i localhost, play.yaml", wroteEach)
}

// confineFacter tells Facter to ask no cloud's metadata service, and fails unless Facter has understood.
const confineFacter = `mkdir -p /etc/facter
echo 'facts: {blocklist: [EC2, GCE, az_metadata, cloud]}' >/etc/facter/facter.conf
ruby -rfacter -e 'abort "Facter is not confined" if Facter::Options[:blocked_facts].sort !=
  %w[az_metadata cloud ec2_metadata ec2_userdata gce]'`

func puppetGroup(s *scene, n int) contest {
	s.shell(confineFacter)

	resource := "file { '" + s.Path("out/~.conf") + "': content => 'host = db.example' }\n"
	config := s.asConfig("site.pp", repeat(n, resource, ""))

	return deploying(s, "puppet", config, "puppet apply site.pp", wroteEach)
}

func cfnInitGroup(s *scene, n int) contest {
	c := initFiles(s, n)

	return deploying(s, "cfn-init", `{"config": {`+filesSection(s, n)+`}}`, c.theirs, c.check)
}

func applyConfigGroup(s *scene, n int) contest {
	// The group writes under /, so the templates' paths lead back into the guest.
	s.writeEach(n, "templates"+s.Path("out/~.conf"), serviceTemplate)
	c := rendering(s, 3, "", wroteEach)

	// The group would otherwise prefer this machine's Python program.
	s.shell(`ln -s "$(command -v os-collect-config)" os-apply-config`)
	s.Env = append(s.Env, "HEAT_APPLY_CONFIG_CMD="+s.Path("os-apply-config"))
	s.Env = append(s.Env, "OS_CONFIG_FILES="+s.Path("cache/cfn.json"))

	return deploying(s, "apply-config", "{}", c.theirs, c.check)
}
