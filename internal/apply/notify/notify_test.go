package notify

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/source/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

func newSender(t *testing.T) Sender {
	log, _ := testkit.Log()
	client := transport.New(transport.Options{Timeout: time.Minute, MaxBody: 1 << 20, Log: log})
	t.Cleanup(client.Close)

	return Sender{Client: client, QueueClient: client, HeatInterface: "public", ZaqarInterface: "public", Log: log}
}

func target(pairs ...string) Target {
	var inputs []jsondoc.Value
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		inputs = append(inputs, jsondoc.NewObject().With("name", jsondoc.NewString("deploy_"+name)).With("value", jsondoc.NewString(value)))
	}
	return TargetOf(deployment.New(jsondoc.NewObject().With("inputs", jsondoc.NewArray(inputs...))))
}

// recorder refuses a body of more than 300 KB.
func recorder(t *testing.T) (string, *testkit.Buffer) {
	var seen testkit.Buffer
	return testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if fmt.Fprintf(&seen, "%s %s %s %.200s\n", r.Method, r.RequestURI, r.Header.Get("X-Auth-Token"), body); len(body) > 300_000 {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
	}), nil), &seen
}

func TestEachKindOfSignal(t *testing.T) {
	const signed = "/v1/signal/arn%3Aa%2Fb?z=%7e&Signature=a%2Bb"
	url, seen := recorder(t)
	cloud, s, result := testkit.NewCloud(t), newSender(t), testkit.JSON(t, `{"a":1}`)
	login := []string{"auth_url=" + cloud.URL, "user_id=user", "password=" + testkit.Secret, "project_id=project", "stack_id=name/uuid", "resource_name=step"}
	for _, to := range []Target{
		target("signal_id=" + url + signed), target("signal_id="+url+signed, "signal_verb=PUT"),
		target(login...), target(append(login, "queue_id=q")...), target(append(login, "signal_transport=NO_SIGNAL")...), target(),
	} {
		testkit.Check(t, s.Send(t.Context(), Signal{Target: to, Result: result}))
	}
	testkit.Equal(t, "by URL", seen.String(), "POST "+signed+`  {"a":1}`+"\nPUT "+signed+`  {"a":1}`+"\n")
	state, _ := cloud.State()
	testkit.Equal(t, "by token", fmt.Sprint(state.Signals), `[{"a":1} {"messages":[{"ttl":3600,"body":{"a":1}}]}]`)
	testkit.Check(t, s.Send(t.Context(), Signal{Target: target("signal_id=" + url), Result: result.With("big", jsondoc.NewString(strings.Repeat("x", 500_000)))}))
}

func TestWhichFailuresAreRefusals(t *testing.T) {
	for url, want := range map[string]bool{
		testkit.Serve(t, testkit.Answer(403, ""), nil): true, testkit.Serve(t, testkit.Answer(404, ""), nil): true, "not a URL": false,
		testkit.Serve(t, testkit.Answer(400, testkit.Case(t, "replies/throttle.xml")), nil): false,
		testkit.Serve(t, testkit.Answer(503, ""), nil):                                      false,
		"http" + testkit.ClosedURL(t)[5:]:                                                   false,
	} {
		err := newSender(t).Send(t.Context(), Signal{Target: target("signal_id=" + url), Result: jsondoc.NewObject()})
		testkit.Equal(t, fmt.Sprint(err), err != nil && IsRefusal(err) == want, true)
	}
}

func TestWaitConditions(t *testing.T) {
	for _, c := range []struct {
		Wait
		want string
	}{
		{Wait{URL: "/?Signature=s", Success: true, Server: "web"}, `PUT /?Signature=s  {"Data":"","Reason":"Configuration complete","Status":"SUCCESS","UniqueId":"web"}`},
		{Wait{URL: "/", Token: "t", Reason: "r", ID: "i", Data: "d"}, `POST / t {"data":"d","id":"i","reason":"r","status":"FAILURE"}`},
		{Wait{URL: "/?temp_url_sig=s", ID: "i"}, `PUT /?temp_url_sig=s  {"data":"","id":"i","reason":"Configuration failed","status":"FAILURE"}`},
	} {
		url, seen := recorder(t)
		c.URL = url + c.URL
		testkit.Check(t, newSender(t).Wait(t.Context(), c.Wait))
		testkit.Equal(t, "request", seen.String(), c.want+"\n")
	}
}

func TestFitKeepsShortValuesAndTheLimit(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		result := jsondoc.NewObject().With("deploy_status_code", jsondoc.NewInt(7))
		for i, piece := range rapid.SliceOfN(rapid.String(), 1, 5).Draw(t, "pieces") {
			result = result.With(fmt.Sprint(i), jsondoc.NewString(strings.Repeat(piece, rapid.IntRange(0, 500).Draw(t, "times"))))
		}
		limit := rapid.IntRange(1000, 5000).Draw(t, "limit")
		if fitted := Fit(result, limit); len(fitted.Compact()) > limit || fitted.Get("deploy_status_code") != jsondoc.NewInt(7) {
			t.Fatalf("%d bytes: %s", len(fitted.Compact()), fitted.Compact())
		}
	})
}
