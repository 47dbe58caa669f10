// Package sourcetest holds what the tests of every collector need.
package sourcetest

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// Quiet returns a logger that writes nothing.
func Quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

// Log returns the agent's own logger, which leaves out a repeated logging.WarnOnce, and what it writes to.
func Log() (*slog.Logger, *testkit.Buffer) {
	out := &testkit.Buffer{}
	log := logging.New(out)
	log.SetLevel(slog.LevelDebug)

	return log.Logger(), out
}

// Client returns a client for plain HTTP that uses no proxy.
func Client(t testing.TB) *transport.Client {
	client := transport.New(transport.Options{Timeout: time.Minute, MaxBody: 1 << 20, Log: Quiet()})
	t.Cleanup(client.Close)

	return client
}

// Credentials returns those of cloud's user.
func Credentials(cloud *testkit.Cloud) openstack.Credentials {
	return openstack.Credentials{
		AuthURL:   cloud.URL,
		UserID:    "user",
		Password:  testkit.Secret,
		ProjectID: "project",
		Interface: "public",
	}
}

// Gives fetches from s, as an agent that holds nothing yet. want has each document as name=value.
func Gives(t testing.TB, s source.Source, want string) source.Result {
	t.Helper()
	result, err := s.Fetch(t.Context())
	testkit.Check(t, err)

	documents := result.Documents
	if result.Merge != nil {
		documents = result.Merge(source.Snapshot{}).Documents
	}

	var got []string
	for _, doc := range documents {
		got = append(got, doc.Name+"="+doc.Value.Compact())
	}
	testkit.Equal(t, "documents", strings.Join(got, " "), want)

	return result
}

// Fails checks that a fetch from s fails with code, in words that hold each of says and no secret.
func Fails(t testing.TB, s source.Source, code problem.Code, says ...string) {
	t.Helper()
	_, err := s.Fetch(t.Context())

	testkit.Problem(t, err, code, says...)
	testkit.Lacks(t, problem.Describe(err), testkit.Secret, "secret-token", "the-signature")
}
