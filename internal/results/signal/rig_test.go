package signal

import (
	"cmp"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// newSender returns one that reaches network or, if that is nil, servers on loopback.
func newSender(t *testing.T, network http.RoundTripper) Sender {
	log, _ := testkit.Log()
	client := transport.New(transport.Options{Timeout: time.Minute, MaxBody: 1 << 20, Log: log, Network: network})
	t.Cleanup(client.Close)

	return Sender{Client: client, QueueClient: client, HeatInterface: "public", ZaqarInterface: "public", Log: log}
}

// target returns that of a deployment with the given inputs, each as NAME=VALUE without "deploy_".
func target(pairs ...string) Target {
	var inputs []jsondoc.Value
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		inputs = append(inputs, jsondoc.NewObject(
			jsondoc.Member{Key: "name", Value: jsondoc.NewString("deploy_" + name)},
			jsondoc.Member{Key: "value", Value: jsondoc.NewString(value)},
		))
	}

	return TargetOf(deployment.New(jsondoc.NewObject().With("inputs", jsondoc.NewArray(inputs...))))
}

// loginTarget returns one that logs in to cloud, with further inputs.
func loginTarget(cloud *testkit.Cloud, pairs ...string) Target {
	login := []string{
		"auth_url=" + cloud.URL, "user_id=user", "password=" + testkit.Secret, "project_id=project",
		"region_name=One", "stack_id=name/uuid", "resource_name=step",
	}

	return target(append(login, pairs...)...)
}

// A network answers every request in memory, and so works in virtual time.
type network struct {
	// answer may be nil, for 200 to everything.
	answer func(received) (status int, body string)
	// header is that of every reply.
	header   http.Header
	requests []received
}

// A received is a request with its body read.
type received struct {
	*http.Request
	body string
}

// String returns the method, the path and query, the token and the body.
func (r received) String() string {
	return strings.Join([]string{r.Method, r.URL.RequestURI(), r.Header.Get("X-Auth-Token"), r.body}, " ")
}

func (n *network) RoundTrip(request *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(cmp.Or[io.ReadCloser](request.Body, http.NoBody))
	if err != nil {
		return nil, err
	}
	got := received{Request: request, body: string(body)}
	n.requests = append(n.requests, got)

	reply := httptest.NewRecorder()
	maps.Copy(reply.Header(), n.header)
	if n.answer != nil {
		testkit.Answer(n.answer(got))(reply, request)
	}

	response := reply.Result()
	response.Request = request

	return response, nil
}

func answering(status int) *network {
	return &network{answer: func(received) (int, string) { return status, "" }}
}

func (s Sender) deliverOnly(ctx context.Context, signal Signal) error {
	_, err := s.Deliver(ctx, signal)

	return err
}
