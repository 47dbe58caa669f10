//go:build lab

package lab

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// bootWithoutPython returns a guest that had heat-agents with all its hooks, and whose Python is gone.
func bootWithoutPython(s *harness.Stack) *guest.Guest {
	const python = "#!/usr/bin/python-that-is-gone\n"

	g := s.Boot("os-refresh-config")
	g.Env = append(g.Env, "PATH="+g.Path("usr-bin")+":/usr/bin:/bin")
	for _, name := range []string{
		"usr-bin/os-refresh-config", "usr-bin/os-apply-config", "usr-bin/heat-config-notify",
		"hooks/script", "hooks/apply-config", "hooks/docker-compose", "hooks/kubelet",
		"phases/configure.d/50-heat-config-docker-compose", "phases/configure.d/50-heat-config-kubelet",
		"phases/configure.d/55-heat-config",
	} {
		g.Write(name, python)
	}

	g.Write("phases/configure.d/20-os-apply-config", "#!/bin/bash\nset -ue\n\nexec os-apply-config\n")
	g.Write("templates"+g.Path("heat-config/heat-config"), "{{deployments}}\n")
	g.Write("templates"+g.Path("settings"), "{{colour}} {{size}}")

	return g
}

// usualShapes are an ungrouped map that takes an input, and a component.
const usualShapes = `  data_config:
    type: OS::Heat::StructuredConfig
    properties: {config: {size: {get_input: size}}}
  data:
    type: OS::Heat::StructuredDeployment
    properties: {config: {get_resource: data_config}, server: {get_resource: server}, input_values: {size: large}}
  parts_config:
    type: OS::Heat::SoftwareComponent
    properties:
      configs: [{actions: [CREATE], tool: script, config: "#!/bin/bash\necho made > $heat_outputs_path.last"}]
      outputs: [{name: last}]
  parts:
    type: OS::Heat::SoftwareDeployment
    properties: {config: {get_resource: parts_config}, server: {get_resource: server}, signal_transport: HEAT_SIGNAL}
`

func TestAnImageOfHeatAgentsThatHasLostItsPython(t *testing.T) {
	t.Parallel()

	render := harness.Deployment{Name: "render", Group: "apply-config"}
	s := harness.Create(
		t,
		harness.Server("heat", "hello"),
		harness.Chain(2),
		colourConfig("red", "CFN_SIGNAL"),
		usualShapes,
		render.String(),
	)
	g := bootWithoutPython(s)
	agent := g.Start()
	s.Await("CREATE_COMPLETE")

	testkit.Equal(t, "the sequence's result", s.Output("step2", "result"), "x++")
	testkit.Equal(t, "the component's", s.Output("parts", "last"), "made\n")
	testkit.Equal(t, "rendered", g.Read("settings"), "red large")
	testkit.Contains(t, s.Output("render", "deploy_stderr"), "writing "+g.Path("settings"))
	testkit.Lacks(t, agent.Log(), "ERROR")
}

func TestWhatAnImageWithoutPythonCannotApplyFailsWithItsReason(t *testing.T) {
	t.Parallel()

	reasons := map[string]string{
		"docker-compose":  "hooks/docker-compose cannot run",
		"Heat::Ungrouped": "add `group: script`",
	}
	for group, reason := range reasons {
		t.Run(group, func(t *testing.T) {
			s := harness.Create(
				t,
				harness.Server("cfn", "hello"),
				harness.Deployment{Name: "step", Group: fmt.Sprintf("%q", group)}.String(),
			)
			bootWithoutPython(s).Start()

			s.Await("CREATE_FAILED")
			testkit.Contains(t, s.Output("step", "deploy_stderr"), reason)
		})
	}
}

func TestARestartAndAOneShotRunInTheMiddleOfThePhases(t *testing.T) {
	t.Parallel()

	const slow = `#!/bin/sh
cd "$HOME"
mkdir inside || echo twice >> overlaps
echo began >> began
until [ -e go ]; do sleep 0.1; done
rmdir inside
`
	s := harness.Create(
		t,
		harness.Server("cfn", "hello"),
		harness.Deployment{Name: "step"}.String(),
		colourConfig("red", "CFN_SIGNAL"),
	)
	s.AwaitListed(2)

	g := s.Boot("os-collect-config refresh")
	g.Write("phases/configure.d/30-slow", slow)
	first := g.Start()
	g.AwaitFile("began", "began")

	first.Stop(syscall.SIGTERM)
	second := g.Start()
	oneShot := g.Start("collect", "--once")
	testkit.Eventually(t, "the one-shot run to wait", func() bool { return strings.Contains(oneShot.Log(), "waiting") })
	testkit.Contains(t, g.Try("doctor").Stdout, "configure.d/30-slow")
	g.Run(11, "refresh")

	g.Write("go", "")
	s.Await("CREATE_COMPLETE")
	testkit.Equal(t, "the one-shot run's exit code", oneShot.Wait().Code, 0)
	g.Run(0, "status", "--wait")

	testkit.Equal(t, "runs", g.Read("ran"), "CREATE x\n")
	testkit.Equal(t, "overlaps", g.Read("overlaps"), "")
	testkit.Lacks(t, second.Log(), "ERROR")
}
