//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAFailedStackIsMendedByHandAndUpdated(t *testing.T) {
	const script = "#!/bin/sh -x\nenv >/dev/stderr; [ -e \"$HOME/mended\" ] || exit 7\n"

	for _, signal := range []string{"cfn", "heat", "request", "zaqar"} {
		t.Run(signal, func(t *testing.T) {
			web := deployment{name: "web", script: script, signal: signal, text: "hunter2", options: "secret_inputs: [text]"}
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

func TestAPlaybookRunsAsItsUser(t *testing.T) {
	const playbook = `- hosts: localhost
  connection: local
  gather_facts: false
  vars: {ansible_remote_tmp: "{{ heat_outputs_path }}.tmp"}
  tasks: [{shell: "id -un >{{ heat_outputs_path }}.result"}]
`
	// Ansible cannot work in the home of this user, which does not exist.
	const inOwnFolder = "#!/bin/sh\nHOME=$PWD exec ansible-playbook \"$@\"\n"

	s := create(t, server("cfn", "hello"),
		deployment{name: "step", group: "ansible", script: playbook, options: "user: nobody"}.String())
	g := s.boot("os-collect-config refresh")

	public, err := os.MkdirTemp("", "public")
	testkit.Check(t, err)
	t.Cleanup(func() { os.RemoveAll(public) })
	wrapper := testkit.Write(t, filepath.Join(public, "ansible"), inOwnFolder)
	testkit.Tool(t, "chmod", "-R", "a+rX", public)
	testkit.Tool(t, "chmod", "a+rx", wrapper)
	g.Env = append(g.Env, "HEAT_ANSIBLE_CMD="+wrapper, "LC_ALL=C.UTF-8")

	g.Start()
	s.await("CREATE_COMPLETE")
	testkit.Equal(t, "the user", s.output("step", "result"), "nobody\n")
}
