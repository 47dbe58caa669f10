//go:build e2e

package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// pointedAt returns s's server with a template that tells its agent to poll url. On an update, Heat lets
// such a section replace its own.
func (s *stack) pointedAt(url string) string {
	section := s.bootMetadata().Get("os-collect-config", "cfn").With("metadata_url", jsondoc.NewString(url))
	metadata := "metadata: {os-collect-config: {cfn: " + section.Line() + "}, "

	return strings.Replace(server("cfn", "hello"), "metadata: {", metadata, 1)
}

func TestAWrongAddressFromHeatIsCorrected(t *testing.T) {
	t.Parallel()

	s := create(t, server("cfn", "hello"))
	right := s.bootMetadata().Get("os-collect-config", "cfn", "metadata_url").Text()
	wrong := testkit.ClosedURL(t) + "/v1/"

	g := s.boot(guest.Deploy)
	agent := g.Start()
	g.Run(0, "status", "--wait")

	s.update(s.pointedAt(wrong))
	s.await("UPDATE_COMPLETE")
	testkit.Equal(t, "Heat's address", s.bootMetadata().Get("os-collect-config", "cfn", "metadata_url").Text(), wrong)
	g.AwaitFile("cache/.state/settings.json", wrong)

	agent.Stop(syscall.SIGKILL)
	g.Start().Await("cfn keeps those that last did")
	testkit.Contains(t, g.Run(0, "status", "--wait").Stdout, "[settings.unproven]")

	s.update(s.pointedAt(right), deployment{name: "step"}.String())
	s.await("UPDATE_COMPLETE")
	testkit.Equal(t, "result", s.output("step", "result"), "x+")
	testkit.Lacks(t, g.Run(0, "status", "--wait").Stdout, "[settings.unproven]")
}

func TestASnapshotLeavesItsOriginalsDeploymentAlone(t *testing.T) {
	t.Parallel()

	first := deployment{name: "first", text: "one"}.String()
	s := create(t, server("cfn", "hello"), first)

	original := s.boot(guest.Deploy)
	original.Write("cfn-init-data", s.bootMetadata().Compact())
	original.Write("certs/ca.pem", labCA(t))
	original.Write("instance-id", "i-original\n")
	agent := original.Start()
	s.await("CREATE_COMPLETE")
	original.Run(0, "status", "--wait")
	agent.Stop(syscall.SIGTERM)

	snapshot := s.boot(guest.Deploy)
	for _, name := range []string{"cache", "deployed", "certs", "cfn-init-data"} {
		testkit.Tool(t, "cp", "-a", original.Path(name), snapshot.Dir)
	}
	snapshot.Write("os-collect-config.conf.d/rendered.conf", s.section("cfn"))
	snapshot.Write("instance-id", "i-copy\n")
	snapshot.Write("user-data", "#cloud-config\n")

	s.update(server("cfn", "hello"), first, deployment{name: "next", text: "two"}.String())
	s.awaitListed(2)

	testkit.Contains(t, snapshot.Run(3, "collect", "--once").Stderr, "were given to instance i-original")
	snapshot.Start().Await("were given to instance i-original")
	snapshot.Try("deploy")
	testkit.Contains(t, snapshot.Run(3, "doctor").Stdout, "[settings.other-instance]")

	next := s.api("GET", "/resources/next", "").Get("resource", "resource_status").Text()
	testkit.Equal(t, "the next deployment", next, "CREATE_IN_PROGRESS")

	original.Start()
	s.await("UPDATE_COMPLETE")
	testkit.Equal(t, "the original's runs", original.Read("ran"), "CREATE one\nCREATE two\n")
	testkit.Equal(t, "the snapshot's runs", snapshot.Read("ran"), "")
}
