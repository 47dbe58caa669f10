//go:build e2e

package e2e

import (
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAFailedStackIsMendedByHandAndUpdated(t *testing.T) {
	t.Parallel()

	const script = "#!/bin/sh -x\nenv >/dev/stderr; [ -e \"$HOME/mended\" ] || exit 7\n"

	for _, signal := range []string{"cfn", "heat", "request", "zaqar"} {
		t.Run(signal, func(t *testing.T) {
			web := deployment{name: "web", script: script, signal: signal, text: "hunter2"}
			web.options = "secret_inputs: [text]"
			s := create(t, server("cfn", "hello"), web.String())
			g := s.boot("os-collect-config refresh")
			g.Start()
			s.await("CREATE_FAILED")

			told := s.output("web", "deploy_stderr")
			testkit.Contains(t, told, "\ntext=***\n")
			testkit.Lacks(t, told, "hunter2", "Signature=", "temp_url_sig")
			if signal == "heat" || signal == "zaqar" {
				testkit.Contains(t, told, "\ndeploy_password=***\n")
			}

			g.Write("mended", "")
			testkit.Contains(t, g.Run(0, "deployments", "rerun", "web").Stdout, "status 0", "needs a stack update")
			testkit.Equal(t, "the stack", s.status(), "CREATE_FAILED")

			s.update(server("cfn", "hello"), web.String())
			s.await("UPDATE_COMPLETE")
			testkit.Contains(t, g.Run(0, "deployments").Stdout, "replaced", "signalled")

			// The result of this rerun must not answer for the update that follows it.
			g.Run(0, "deployments", "rerun", "web")
			testkit.Check(t, os.Remove(g.Path("mended")))
			web.text = "another"
			s.update(server("cfn", "hello"), web.String())
			s.await("UPDATE_FAILED")
		})
	}
}

func TestAPlaybookAndAManifestRunAsTheirUser(t *testing.T) {
	t.Parallel()

	const (
		playbook = `
- hosts: localhost
  connection: local
  gather_facts: false
  vars: {ansible_remote_tmp: "{{ heat_outputs_path }}.tmp"}
  tasks: [{shell: "id -un >{{ heat_outputs_path }}.result"}]
`
		manifest = `file { "${facts['heat_outputs_path']}.result": content => generate('/usr/bin/id', '-un') }`
	)

	// Ansible needs a home, and the user is only in the agent's own /etc.
	home, err := os.MkdirTemp("", "home")
	testkit.Check(t, err)
	t.Cleanup(func() { os.RemoveAll(home) })
	testkit.Check(t, os.Chown(home, 61234, 61234))
	addUser := deployment{name: "a_user", script: "echo app:x:61234:61234::" + home + ":/bin/sh >>/etc/passwd"}

	s := create(t, server("cfn", "hello"), addUser.String(),
		deployment{name: "play", group: "ansible", script: playbook, options: "user: app"}.String(),
		deployment{name: "apply", group: "puppet", script: manifest, options: "user: app"}.String())
	s.awaitListed(3)
	bootWithTools(s)

	s.await("CREATE_COMPLETE")
	testkit.Equal(t, "the playbook's user", s.output("play", "result"), "app\n")
	testkit.Equal(t, "the manifest's user", s.output("apply", "result"), "app\n")
}
