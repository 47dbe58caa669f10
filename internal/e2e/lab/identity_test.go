//go:build lab

package lab

import (
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

func TestAWrongAddressFromHeatIsCorrected(t *testing.T) {
	t.Parallel()

	s := harness.Create(t, harness.Server("cfn", "hello"))
	right := s.BootMetadata().Get("os-collect-config", "cfn", "metadata_url").Text()
	wrong := testkit.ClosedURL(t) + "/v1/"

	g := s.Boot(guest.Deploy)
	agent := g.Start()
	g.Run(0, "status", "--wait")

	s.Update(s.PointedAt(wrong))
	s.Await("UPDATE_COMPLETE")
	testkit.Equal(t, "Heat's address", s.BootMetadata().Get("os-collect-config", "cfn", "metadata_url").Text(), wrong)
	g.AwaitFile("cache/.state/settings.json", wrong)

	agent.Stop(syscall.SIGKILL)
	g.Start().Await("cfn keeps those that last did")
	testkit.Contains(t, g.Run(0, "status", "--wait").Stdout, "[settings.unproven]")

	s.Update(s.PointedAt(right), harness.Deployment{Name: "step"}.String())
	s.Await("UPDATE_COMPLETE")
	testkit.Equal(t, "result", s.Output("step", "result"), "x+")
	testkit.Lacks(t, g.Run(0, "status", "--wait").Stdout, "[settings.unproven]")
}

func TestASnapshotLeavesItsOriginalsDeploymentAlone(t *testing.T) {
	t.Parallel()

	first := harness.Deployment{Name: "first", Text: "one"}.String()
	s := harness.Create(t, harness.Server("cfn", "hello"), first)

	original := s.Boot(guest.Deploy)
	original.Write("cfn-init-data", s.BootMetadata().Compact())
	original.Write("certs/ca.pem", harness.LabCA(t))
	original.Write("instance-id", "i-original\n")
	agent := original.Start()
	s.Await("CREATE_COMPLETE")
	original.Run(0, "status", "--wait")
	agent.Stop(syscall.SIGTERM)

	snapshot := s.Boot(guest.Deploy)
	for _, name := range []string{"cache", "deployed", "certs", "cfn-init-data"} {
		testkit.Tool(t, "cp", "-a", original.Path(name), snapshot.Dir)
	}
	snapshot.Write("os-collect-config.conf.d/rendered.conf", s.Section("cfn"))
	snapshot.Write("instance-id", "i-copy\n")
	snapshot.Write("user-data", "#cloud-config\n")

	s.Update(harness.Server("cfn", "hello"), first, harness.Deployment{Name: "next", Text: "two"}.String())
	s.AwaitListed(2)

	testkit.Contains(t, snapshot.Run(3, "collect", "--once").Stderr, "were given to instance i-original")
	snapshot.Start().Await("were given to instance i-original")
	snapshot.Try("deploy")
	testkit.Contains(t, snapshot.Run(3, "doctor").Stdout, "[settings.other-instance]")

	next := s.API("GET", "/resources/next", "").Get("resource", "resource_status").Text()
	testkit.Equal(t, "the next deployment", next, "CREATE_IN_PROGRESS")

	original.Start()
	s.Await("UPDATE_COMPLETE")
	testkit.Equal(t, "the original's runs", original.Read("ran"), "CREATE one\nCREATE two\n")
	testkit.Equal(t, "the snapshot's runs", snapshot.Read("ran"), "")
}
