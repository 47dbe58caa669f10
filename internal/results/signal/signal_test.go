package signal

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestASignedURLIsSentAsItWasGiven(t *testing.T) {
	const signed = "/v1/signal/arn%3Aa%2Fb?z=%7e&Signature=a%2Bb"

	for verb, method := range map[string]string{"": "POST", "PUT": "PUT", "put": "PUT"} {
		var seen testkit.Buffer
		url := testkit.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(&seen, "%s %s %s%s %s",
				r.Method, r.RequestURI, r.Header.Get("Content-Type"), r.Header.Get("X-Auth-Token"), body)
		}), nil)
		to := target("signal_id="+url+signed, "signal_verb="+verb)
		signal := Signal{Target: to, Result: testkit.JSON(t, `{"a": 1}`)}

		testkit.Check(t, newSender(t, nil).deliverOnly(t.Context(), signal))

		testkit.Equal(t, "request", seen.String(), method+" "+signed+` application/json {"a":1}`)
	}
}

func TestSignalsThatLogIn(t *testing.T) {
	tests := map[string]struct {
		inputs []string
		// spoil breaks what this kind of signal must not use.
		spoil func(*Sender)
		want  string
	}{
		"to Heat": {
			spoil: func(s *Sender) {
				s.QueueClient = nil
				s.ZaqarInterface = "internal"
			},
			want: `[{"a":1}]`,
		},
		"to Zaqar": {
			inputs: []string{"queue_id=q"},
			spoil: func(s *Sender) {
				s.Client = nil
				s.HeatInterface = "internal"
			},
			want: `[{"messages":[{"ttl":120,"body":{"a":1}}]}]`,
		},
		"none is wanted":    {inputs: []string{"signal_transport=NO_SIGNAL"}, spoil: func(*Sender) {}, want: `[]`},
		"nowhere to log in": {inputs: []string{"auth_url="}, spoil: func(*Sender) {}, want: `[]`},
	}
	for name, test := range tests {
		cloud := testkit.NewCloud(t)
		sender := newSender(t, nil)
		test.spoil(&sender)

		signal := Signal{Target: loginTarget(cloud, test.inputs...), Result: testkit.JSON(t, `{"a": 1}`)}
		testkit.Check(t, sender.deliverOnly(t.Context(), signal))

		state, _ := cloud.State()
		testkit.Equal(t, name, fmt.Sprint(state.Signals), test.want)
	}
}

func TestALargeResultIsCutAgainIfItMayBeWhyItWasRefused(t *testing.T) {
	const (
		heatLimit  = 1024*1024 - 4096
		zaqarLimit = 256*1024 - 4096
	)

	tests := map[string]struct {
		size   int
		status int
		// want has the size of each request, to within a hundredth below.
		want []int
	}{
		"too long for Heat":      {size: 2 * heatLimit, status: 200, want: []int{heatLimit}},
		"refused by Zaqar":       {size: zaqarLimit + 1, status: 400, want: []int{zaqarLimit + 1, zaqarLimit}},
		"refused by a front end": {size: 500_000, status: 413, want: []int{500_000, zaqarLimit}},
		"small enough already":   {size: zaqarLimit, status: 400, want: []int{zaqarLimit}},
		"refused for its key":    {size: 500_000, status: 403, want: []int{500_000}},
	}
	for name, test := range tests {
		heat := &network{answer: func(r received) (int, string) {
			if len(r.body) < zaqarLimit {
				return http.StatusOK, ""
			}

			return test.status, "Message collection size is too large."
		}}
		log := strings.Repeat("x", test.size-len(`{"deploy_stdout":""}`))
		result := jsondoc.NewObject().With("deploy_stdout", jsondoc.NewString(log))
		signal := Signal{Target: target("signal_id=http://heat.test"), Result: result}

		err := newSender(t, heat).deliverOnly(t.Context(), signal)

		testkit.Equal(t, name+": delivered", err == nil, test.status == 200 || len(test.want) == 2)
		if len(heat.requests) != len(test.want) {
			t.Fatalf("%s: %d requests, want %d", name, len(heat.requests), len(test.want))
		}
		for i, want := range test.want {
			if got := len(heat.requests[i].body); got > want || got < want-want/100 {
				t.Errorf("%s: request %d has %d bytes, want about %d", name, i, got, want)
			}
		}
	}
}

func TestWhichFailuresAreRefusals(t *testing.T) {
	serve := func(status int, body string) string { return testkit.Serve(t, testkit.Answer(status, body), nil) }

	tests := map[string]struct {
		url  string
		want bool
	}{
		"forbidden": {url: serve(403, ""), want: true},
		"not found": {url: serve(404, ""), want: true},
		"throttled": {url: serve(400, testkit.Case(t, "replies/throttle.xml"))},
		"down":      {url: serve(503, "")},
		"no server": {url: strings.Replace(testkit.ClosedURL(t), "https", "http", 1)},
		"not a URL": {url: "not a URL"},
	}
	for name, test := range tests {
		signal := Signal{Target: target("signal_id=" + test.url), Result: jsondoc.NewObject()}

		err := newSender(t, nil).deliverOnly(t.Context(), signal)

		testkit.Equal(t, name+": failed", err != nil, true)
		testkit.Equal(t, name+": refused", IsRefusal(err), test.want)
	}
}

func TestProbeAsksOnlyForTheRootAndTakesAnyAnswerOfTheServersOwn(t *testing.T) {
	for status, want := range map[int]bool{
		200: true, 300: true, 302: true, 403: true, 404: true, 501: true, 407: false, 502: false, 503: false,
	} {
		heat := answering(status)
		heat.header = http.Header{"Location": {"ftp://elsewhere.test/"}}

		err := newSender(t, heat).Probe(t.Context(), target("signal_id=http://heat.test:8000/v1/signal?Signature=s"))

		testkit.Equal(t, fmt.Sprint("reachable with ", status), err == nil, want)
		testkit.Equal(t, "requests", fmt.Sprint(heat.requests), "[GET /  ]")
		testkit.Equal(t, "host", heat.requests[0].URL.Host, "heat.test:8000")
	}
}

func TestProbeLogsInAndSendsNoSignal(t *testing.T) {
	cloud := testkit.NewCloud(t)
	sender := newSender(t, nil)

	testkit.Check(t, sender.Probe(t.Context(), loginTarget(cloud)))
	testkit.Check(t, sender.Probe(t.Context(), loginTarget(cloud, "queue_id=q")))

	state, _ := cloud.State()
	testkit.Equal(t, "logins", state.Logins, 2)
	testkit.Equal(t, "signals", len(state.Signals), 0)
}

func TestProbeFailsWhereASignalWould(t *testing.T) {
	cloud := testkit.NewCloud(t)
	closed := strings.Replace(testkit.ClosedURL(t), "https", "http", 1)

	tests := []struct {
		target Target
		code   problem.Code
		says   string
	}{
		{target: target("signal_id=" + closed), code: problem.ConnectionRefused},
		{target: target("signal_id=not a URL"), code: problem.SettingsInvalid},
		{target: loginTarget(cloud, "password=wrong"), code: problem.CredentialsRefused},
		{target: loginTarget(cloud, "region_name=Three"), code: problem.NoEndpoint, says: "for orchestration"},
		{
			target: loginTarget(cloud, "region_name=Three", "queue_id=q"),
			code:   problem.NoEndpoint,
			says:   "for messaging",
		},
	}
	for _, test := range tests {
		testkit.Problem(t, newSender(t, nil).Probe(t.Context(), test.target), test.code, test.says)
	}
}

func TestATargetsWayHoldsNoSecret(t *testing.T) {
	for want, to := range map[string]Target{
		"signal to https://heat.test:8000": target("signal_id=https://u:p@heat.test:8000/v1?Signature=s", "queue_id=q"),
		"signal by URL":                    target("signal_id=heat.test?Signature=s"),
		"signal by Zaqar":                  target("auth_url=https://keystone.test", "queue_id=q"),
		"signal by Heat's API":             target("auth_url=https://keystone.test"),
	} {
		testkit.Equal(t, "way", to.Way(), want)
		testkit.Equal(t, want+" is wanted", to.Wanted(), true)
	}

	testkit.Equal(t, "wanted with no inputs", target().Wanted(), false)
	testkit.Equal(t, "wanted with NO_SIGNAL", target("signal_transport=NO_SIGNAL", "signal_id=url").Wanted(), false)
}
