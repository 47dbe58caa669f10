//go:build lab

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// colourConfig returns an os-apply-config deployment called "settings", which sets the key "colour". With
// no name of its own, each of its configs gets a random one, and so a file of its own.
func colourConfig(colour, signal string) string {
	return fmt.Sprintf(`  settings_config:
    type: OS::Heat::StructuredConfig
    properties: {group: os-apply-config, config: {colour: %s}}
  settings:
    type: OS::Heat::StructuredDeployment
    properties:
      config: {get_resource: settings_config}
      server: {get_resource: server}
      signal_transport: %s
`, colour, signal)
}

// The root holds only busybox, our files, the image's own template and scripts, and user_data.
func TestRefreshWithoutPython(t *testing.T) {
	t.Parallel()

	for _, c := range []struct {
		transport, signal string
		isPackaged        bool
	}{
		{transport: "cfn", signal: "CFN_SIGNAL"},
		{transport: "heat", signal: "HEAT_SIGNAL", isPackaged: true},
	} {
		t.Run(c.transport, func(t *testing.T) {
			step := harness.Deployment{Name: "step", Signal: c.transport}
			s := harness.Create(t, harness.Server(c.transport, "hello"), step.String(), colourConfig("red", c.signal))

			root := busyboxRoot(t)
			if c.isPackaged {
				testkit.Check(t, os.MkdirAll(root+"/usr/libexec/os-collect-config", 0o755))
				for _, name := range []string{"heat-config-notify", "os-apply-config", "os-refresh-config"} {
					link := root + "/usr/libexec/os-collect-config/" + name
					testkit.Check(t, os.Symlink("../../bin/os-collect-config", link))
				}
			}

			const phases = "/usr/libexec/os-refresh-config/"
			for path, contents := range map[string]string{
				"/etc/os-collect-config.conf":                       "[DEFAULT]\ncommand = os-refresh-config\n",
				"/var/lib/cloud/instance/user-data.txt":             userData(t, s),
				"/usr/libexec/os-apply-config/templates/etc/colour": "colour = {{colour}}\n",
				phases + "environment.d/10-site.bash":               "export SITE=north\n",
				phases + "post-configure.d/50-own": "#!/bin/sh\n" +
					`echo "$SITE $(os-apply-config --key colour --key-default none) $(cat /etc/colour)" > /root/seen`,
				// What removing Python and bash has left behind.
				phases + "configure.d/20-os-apply-config":        "#!/bin/bash\nexec os-apply-config\n",
				phases + "configure.d/55-heat-config":            "#!/usr/bin/env python3\n",
				phases + "post-configure.d/99-refresh-completed": "#!/bin/bash\n",
			} {
				testkit.Write(t, root+path, contents)
			}

			cmd := exec.Command("/usr/bin/os-collect-config")
			cmd.Dir = "/"
			cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root}
			cmd.Env = []string{"PATH=/usr/bin:/bin", "OS_EC2__METADATA_URL=" + guest.New(t, "", "").EC2}
			agent := guest.Launch(t, cmd)
			s.Await("CREATE_COMPLETE")

			testkit.Equal(t, "result", s.Output("step", "result"), "x+")
			testkit.Equal(t, "runs", testkit.Read(t, root+"/root/ran"), "CREATE x\n")
			testkit.Equal(t, "rendered", testkit.Read(t, root+"/etc/colour"), "colour = red\n")
			testkit.Eventually(t, "the phase script's file", func() bool {
				return testkit.Read(t, root+"/root/seen") == "north red colour = red\n"
			})
			testkit.Contains(t, agent.Log(), `55-heat-config needs "python3"`)
			testkit.Lacks(t, agent.Log(), "ERROR")
		})
	}
}

// busyboxRoot returns a folder with busybox and our binary.
func busyboxRoot(t *testing.T) string {
	root := t.TempDir()
	testkit.Check(t, os.Mkdir(root+"/root", 0o700))
	testkit.Tool(t, "install", "-D", harness.Binary(t), root+"/usr/bin/os-collect-config")
	testkit.Tool(t, "install", "-D", "/bin/busybox", root+"/bin/busybox")

	for _, applet := range []string{"/bin/sh", "/bin/cat", "/usr/bin/env"} {
		testkit.Check(t, os.Symlink("/bin/busybox", root+applet))
	}

	return root
}

func TestAFailingPhaseScriptFailsTheStackUntilAnUpdateMendsIt(t *testing.T) {
	t.Parallel()

	const check = `#!/bin/sh
colour=$(cat "$HOME/colour")
echo "checking $colour"
[ "$colour" != mauve ] || { echo "no such colour" >&2; exit 7; }
`
	step := harness.Deployment{Name: "step"}
	s := harness.Create(t, harness.Server("cfn", "hello"), step.String(), colourConfig("mauve", "CFN_SIGNAL"))
	s.AwaitListed(2)

	g := s.Boot("os-collect-config refresh")
	g.Write("templates"+g.Path("colour"), "{{colour}}")
	g.Write("phases/configure.d/30-check", check)
	g.Start()

	testkit.Contains(t, s.Await("CREATE_FAILED"), "non-zero status code: 7")
	for _, resource := range []string{"settings", "step"} {
		s.AwaitResource(resource, "CREATE_FAILED")
		testkit.Equal(t, "output", s.Output(resource, "deploy_stdout"), "checking mauve\n")
		testkit.Contains(t, s.Output(resource, "deploy_stderr"), "no such colour", "configure.d/30-check")
	}
	testkit.Equal(t, "runs", g.Read("ran"), "")

	// Heat may list the script's new config before the settings that mend the phases.
	s.Update(harness.Server("cfn", "hello"), step.String(), colourConfig("green", "CFN_SIGNAL"))
	s.Await("UPDATE_COMPLETE")
	testkit.Equal(t, "rendered", g.Read("colour"), "green")
	testkit.Equal(t, "runs", g.Read("ran"), "CREATE x\n")
	g.Run(0, "status", "--wait")
}

// As with heat-agents' docker-compose, the companion sees the whole list and prepares what the hook runs.
func TestAnInstalledHookWithACompanion(t *testing.T) {
	t.Parallel()

	const companion = `#!/usr/bin/python3
import json, os
os.chdir(os.environ["HOME"])
listed = json.load(open("heat-config/heat-config"))
json.dump({d["name"]: d["config"] for d in listed if d["group"] == "compose"}, open("projects", "w"))
`
	const hook = `#!/usr/bin/python3
import json, os, sys
projects = json.load(open(os.environ["HOME"] + "/projects"))
json.dump({"result": "up: " + projects[json.load(sys.stdin)["name"]], "deploy_status_code": 0}, sys.stdout)
`
	s := harness.Create(
		t,
		harness.Server("cfn", "hello"),
		harness.Deployment{Name: "web", Group: "compose", Script: "nginx"}.String(),
	)
	g := s.Boot("os-collect-config refresh")
	g.Write("phases/configure.d/50-heat-config-compose", companion)
	g.Write("hooks/compose", hook)
	agent := g.Start()
	s.Await("CREATE_COMPLETE")
	testkit.Equal(t, "result", s.Output("web", "result"), "up: nginx")

	s.Update(harness.Server("cfn", "hello"))
	s.Await("UPDATE_COMPLETE")
	g.AwaitFile("projects", "{}")
	testkit.Lacks(t, agent.Log(), "ERROR")
}

func TestThePhasesAreReportedBySwiftAndZaqar(t *testing.T) {
	t.Parallel()

	s := harness.Create(t, harness.Server("cfn", "hello"),
		strings.ReplaceAll(colourConfig("red", "TEMP_URL_SIGNAL"), "settings", "swift"),
		strings.ReplaceAll(colourConfig("red", "ZAQAR_SIGNAL"), "settings", "queue"))
	s.Boot("os-collect-config refresh").Start()

	s.Await("CREATE_COMPLETE")
	testkit.Equal(t, "output", s.Output("queue", "deploy_stdout"), "the phases have run\n")
}
