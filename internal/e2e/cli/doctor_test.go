package cli

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAScriptWithNoGroupIsNamed(t *testing.T) {
	s := newSite(t)
	s.listCase("no-group.json")
	agent := s.Start()

	waited := s.Run(1, "status", "--wait")
	testkit.Contains(t, waited.Stdout, "[deployment.no-group]", "add `group: script`")
	testkit.Contains(t, waited.Stderr, "deployment install will not finish")
	testkit.Contains(t, s.Run(0, "status", "--json").Stdout, `"code": "deployment.no-group"`)
	testkit.Contains(t, s.Run(3, "doctor").Stdout, "[deployment.no-group]", "add `group: script`")
	testkit.Equal(t, "warnings", strings.Count(agent.Log()+s.Run(0, "--force").Stderr, "add `group: script`"), 1)
	testkit.Equal(t, "signals", s.heard(), "")

	s.Run(0, "doctor", "--deploy-ignore-groups=Heat::Ungrouped")
}

func TestDoctorWithNoService(t *testing.T) {
	s := newSite(t)
	testkit.Contains(t, s.Run(0, "doctor").Stdout, "warning  service     [service.stopped]")

	s.list(s.config("a", "app", 1, "true"))
	testkit.Contains(
		t,
		s.Run(3, "doctor").Stdout,
		"error    service     [service.stopped]",
		"waiting for the deployment a",
	)

	s.Write("deployed", "a file in the way")
	testkit.Contains(t, s.Run(3, "doctor").Stdout, "[deployment.markers-unusable]")

	s.Run(0, "collect", "--once", "--deploy-deployed-dir=markers")
	s.Run(0, "doctor", "--deploy-deployed-dir=markers")

	s.Run(4, "collect", "--force", "-c", "false")
	testkit.Contains(t, s.Run(3, "doctor", "--deploy-deployed-dir=markers").Stdout, "[service.command-failed]")
}

func TestDoctorWithAServiceThatCannotFinish(t *testing.T) {
	for code, c := range map[string]struct {
		flags []string
		env   []string
	}{
		"service.command-failed": {flags: []string{"-c", "exit 127"}},
		"deployment.not-run":     {flags: []string{"-c", "true"}},
		"service.source-down":    {env: []string{"https_proxy=" + testkit.ClosedURL(t)}},
	} {
		t.Run(code, func(t *testing.T) {
			s := newSite(t)
			s.list(s.config("a", "app", 1, "true"))

			ours := s.Env
			s.Env = slices.Concat(c.env, ours)
			agent := s.Start(c.flags...)
			s.Env = ours
			testkit.Equal(t, "exit code", s.awaitOutput("["+code+"]", "doctor").Code, 3)

			agent.Stop(syscall.SIGTERM)
			s.Run(0, "collect", "--force")
			s.Start()
			s.Run(0, "status", "--wait")
			testkit.Contains(t, s.Run(0, "doctor").Stdout, "0 errors, 0 warnings")
		})
	}
}

func TestTheServiceFailsARunThatWasStartedByHandAndKilled(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "app", 1, "kill -KILL $PPID"))
	s.Start("-c", "true")
	s.Run(0, "status", "--wait")

	s.Try("deploy")
	s.awaitHeard("app=1")
}

func TestStatusDoesNotWaitForASourceThatNothingNeeds(t *testing.T) {
	s := newSite(t)
	s.Start("--ec2-metadata-url", testkit.ClosedURL(t), "ec2", "cfn", "request")

	testkit.Contains(t, s.Run(0, "status", "--wait").Stdout, "source ec2: last success never")
}

func TestNamingACollectorKeepsTheBootMetadatasSettings(t *testing.T) {
	s := newSite(t)
	s.Configure("[DEFAULT]\ncommand = " + justDeploy + "\n")
	s.Boot(s.heat.CA.PEM(), s.heat.BootMetadata(s.heat.URL))

	testkit.Contains(t, s.Run(0, "doctor", "cfn").Stdout, "credentials accepted")
	testkit.Contains(t, s.Run(0, "config", "cfn").Stdout, "stack_name = demo")
	testkit.Contains(t, s.Run(0, "collect", "--once", "cfn").Stderr, "cfn: ok")

	// So do the settings that Heat has sent since.
	s.heat.SetMetadata(`{"os-collect-config": {"splay": 7}}`)
	s.Run(0, "collect", "--once", "heat_local", "cfn")
	testkit.Contains(t, s.Run(0, "config", "cfn").Stdout, "splay = 7.0")
}
