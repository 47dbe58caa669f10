//go:build lab

package lab

import (
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAFailedStackIsMendedByHandAndUpdated(t *testing.T) {
	t.Parallel()

	const script = "#!/bin/sh -x\nenv >/dev/stderr; [ -e \"$HOME/mended\" ] || exit 7\n"

	for _, signal := range []string{"cfn", "heat", "request", "zaqar"} {
		t.Run(signal, func(t *testing.T) {
			web := harness.Deployment{Name: "web", Script: script, Signal: signal, Text: "hunter2"}
			web.Options = "secret_inputs: [text]"
			s := harness.Create(t, harness.Server("cfn", "hello"), web.String())
			g := s.Boot("os-collect-config refresh")
			g.Start()
			s.Await("CREATE_FAILED")

			told := s.Output("web", "deploy_stderr")
			testkit.Contains(t, told, "\ntext=***\n")
			testkit.Lacks(t, told, "hunter2", "Signature=", "temp_url_sig")
			if signal == "heat" || signal == "zaqar" {
				testkit.Contains(t, told, "\ndeploy_password=***\n")
			}

			g.Write("mended", "")
			testkit.Contains(t, g.Run(0, "deployments", "rerun", "web").Stdout, "status 0", "needs a stack update")
			testkit.Equal(t, "the stack", s.Status(), "CREATE_FAILED")

			s.Update(harness.Server("cfn", "hello"), web.String())
			s.Await("UPDATE_COMPLETE")
			testkit.Contains(t, g.Run(0, "deployments").Stdout, "replaced", "signalled")

			// The result of this rerun must not answer for the update that follows it.
			g.Run(0, "deployments", "rerun", "web")
			testkit.Check(t, os.Remove(g.Path("mended")))
			web.Text = "another"
			s.Update(harness.Server("cfn", "hello"), web.String())
			s.Await("UPDATE_FAILED")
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
	addUser := harness.Deployment{Name: "a_user", Script: "echo app:x:61234:61234::" + home + ":/bin/sh >>/etc/passwd"}

	s := harness.Create(t, harness.Server("cfn", "hello"), addUser.String(),
		harness.Deployment{Name: "play", Group: "ansible", Script: playbook, Options: "user: app"}.String(),
		harness.Deployment{Name: "apply", Group: "puppet", Script: manifest, Options: "user: app"}.String())
	s.AwaitListed(3)
	bootWithTools(s)

	s.Await("CREATE_COMPLETE")
	testkit.Equal(t, "the playbook's user", s.Output("play", "result"), "app\n")
	testkit.Equal(t, "the manifest's user", s.Output("apply", "result"), "app\n")
}
