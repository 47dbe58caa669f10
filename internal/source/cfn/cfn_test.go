package cfn

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/sourcetest"
)

// A rig is a Source whose requests are answered in memory, so any host name will do and none is contacted.
type rig struct {
	*Source
	handler  http.Handler
	requests []*http.Request
	logged   *testkit.Buffer
}

func (r *rig) RoundTrip(request *http.Request) (*http.Response, error) {
	r.requests = append(r.requests, request)
	w := httptest.NewRecorder()
	r.handler.ServeHTTP(w, request)

	return w.Result(), nil
}

// newRig returns a rig whose opts a test may change before the first fetch.
func newRig(handler http.Handler) *rig {
	log, logged := testkit.Log()
	r := &rig{handler: handler, logged: logged}
	client := transport.New(transport.Options{
		Trust:   tlspolicy.New(tlspolicy.Options{Log: sourcetest.Quiet()}),
		Timeout: time.Minute,
		MaxBody: 1 << 20,
		Log:     log,
		Network: r,
	})
	r.Source = New(Options{
		URL:              "https://heat.test:8000/v1/",
		Stack:            heatsim.Stack,
		Paths:            []string{"server.Metadata"},
		AccessKey:        heatsim.AccessKey,
		SecretKey:        testkit.Secret,
		SignatureVersion: "auto",
		Client:           client,
		Log:              log,
	})

	return r
}

func newHeat(metadata string) *heatsim.Heat {
	heat := &heatsim.Heat{SecretKey: testkit.Secret}
	heat.SetMetadata(metadata)

	return heat
}

func TestPathsAreMergedFromOneRequest(t *testing.T) {
	r := newRig(newHeat(`{"a": {"x": 1, "y": {"z": "<&>"}}, "b": {"x": 2}}`))
	r.opts.Paths = []string{"server.Metadata.a", "server.Metadata.b", "server.Metadata.a.y"}

	sourcetest.Gives(t, r, `cfn={"x":2,"y":{"z":"<&>"},"z":"<&>"}`)

	testkit.Equal(t, "requests", len(r.requests), 1)
}

func TestTwoFieldsAreReadFromOneReply(t *testing.T) {
	reply := replyWith(t, `{"a": "&lt;&lt;&lt;"}</Metadata><Extra>{"b": "&amp;"}</Extra><Metadata>`)
	r := newRig(testkit.Answer(http.StatusOK, reply))
	r.opts.Paths = []string{"server.Metadata", "server.Extra"}

	sourcetest.Gives(t, r, `cfn={"a":"<<<","b":"&"}`)
}

func TestPathsThatLeadNowhere(t *testing.T) {
	tests := []struct {
		path string
		code problem.Code
		says string
	}{
		{path: "server.Metadata.c", code: problem.NotFound, says: `no key "c"`},
		{path: "server.Metadata.n", code: problem.Malformed, says: "a number, not a JSON object"},
		{path: "other.Metadata", code: problem.Forbidden, says: "not for this resource"},
	}
	for _, test := range tests {
		r := newRig(newHeat(`{"n": 3}`))
		r.opts.Paths = []string{test.path}

		sourcetest.Fails(t, r, test.code, test.says)
	}
}

func TestAChangeInAnyResourceIsFollowedAndNothingElseIsParsed(t *testing.T) {
	metadata := map[string]string{"a": `{"a":1}`, "b": `{"b":1}`}
	r := newRig(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		resource := request.URL.Query().Get("LogicalResourceId")
		testkit.Answer(http.StatusOK, replyWith(t, metadata[resource]))(w, request)
	}))
	r.opts.Paths = []string{"a.Metadata", "b.Metadata"}

	first := sourcetest.Gives(t, r, `cfn={"a":1,"b":1}`)
	second := sourcetest.Gives(t, r, `cfn={"a":1,"b":1}`)
	testkit.Equal(t, "parsed again", &first.Documents[0] != &second.Documents[0], false)

	metadata["a"] = `{"a":2}`
	sourcetest.Gives(t, r, `cfn={"a":2,"b":1}`)

	metadata["b"] = `{"b":2}`
	sourcetest.Gives(t, r, `cfn={"a":2,"b":2}`)
}

func TestHintFile(t *testing.T) {
	hint := t.TempDir() + "/hint"
	r := newRig(newHeat("{}"))
	r.opts.URL = ""
	r.opts.HintFile = hint
	sourcetest.Fails(t, r, problem.SettingsIncomplete, hint)

	testkit.Write(t, hint, "h.test:1")
	sourcetest.Fails(t, r, problem.SettingsIncomplete, hint, "not an http:// or https:// URL")

	forms := []string{
		"https://h.test:1\n", "https://h.test:1/", "https://h.test:1/v1", "\ufeffhttps://h.test:1/v1/\r\n",
	}
	for i, text := range forms {
		testkit.Write(t, hint, text)
		sourcetest.Gives(t, r, "cfn={}")
		testkit.Contains(t, r.requests[i].URL.String(), "https://h.test:1/v1/?")
	}
}

func TestSeenAsShowsARewrittenHost(t *testing.T) {
	const versions = `{"versions": [{"links": [{"href": "?"}, {"href": "http://inside.test:80/v1/"}]}]}`
	r := newRig(testkit.Answer(http.StatusMultipleChoices, versions))
	r.opts.URL = "https://heat.test:443/front/v1/"
	sourcetest.Fails(t, r, problem.NotFound)

	seen, signed, err := r.SeenAs(t.Context())
	testkit.Check(t, err)
	testkit.Equal(t, "hosts", strings.Join([]string{seen, signed}, " "), "inside.test heat.test")
	testkit.Equal(t, "asked", r.requests[1].URL.RequestURI(), "/front/")

	r.handler = testkit.Answer(http.StatusOK, "<html>")
	_, _, err = r.SeenAs(t.Context())
	testkit.Problem(t, err, problem.Other, "does not list its versions")
}
