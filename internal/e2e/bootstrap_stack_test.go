//go:build e2e || vm

package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// hostBinary serves the binary behind the lab's CA, and returns its URL. The first request fails.
func hostBinary(t *testing.T, server *httptest.Server) string {
	var requests atomic.Int32
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/"+runtime.GOARCH+"/agent":
			http.NotFound(w, r)
		case requests.Add(1) == 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			http.ServeFile(w, r, binary(t))
		}
	})

	identity, err := tls.LoadX509KeyPair(labFile("server.crt"), labFile("server.key"))
	testkit.Check(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{identity}}
	server.StartTLS()
	t.Cleanup(server.Close)

	return server.URL + "/{arch}/agent"
}

// bootstrapFor returns what `bootstrap` prints for url and the lab's CA.
func bootstrapFor(t *testing.T, url string, flags ...string) string {
	args := append([]string{"bootstrap", "--url", url, "--ca", labFile("ca.pem")}, flags...)

	return guest.New(t, binary(t), "").Run(0, args...).Stdout
}

// createWithAgentType creates a stack as the README says, in which agentType is Heat::InstallConfigAgent.
// It returns the stack and its server's property user_data.
func createWithAgentType(t *testing.T, agentType string, resources ...string) (*stack, string) {
	t.Helper()
	s := newStack(t)
	members := fmt.Sprintf(`"stack_name": %q, "timeout_mins": 60, "files": {"agent.yaml": %s},
		"environment": {"resource_registry": {"Heat::InstallConfigAgent": "agent.yaml"}}`,
		s.name, jsondoc.NewString(agentType).Compact())
	resources = append(resources, "  boot_config: {type: Heat::InstallConfigAgent}\n")

	created, _ := s.call("POST", s.orchestrator+"/stacks", stackRequest(members, resources))
	s.id = created.Get("stack", "id").Text()
	s.awaitResource("server", "CREATE_COMPLETE")
	s.awaitResource("boot_config", "CREATE_COMPLETE")

	return s, s.attribute("boot_config", "config")
}
