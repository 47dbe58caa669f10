package signal

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const signalPath = "/v1/signal/arn%3Astack/resources/step"

// A renewal is a Heat that takes only what the server's own key has signed, and a guest with that key.
type renewal struct {
	*testing.T
	heat   *network
	sender Sender
	logged *testkit.Buffer
	key    Key
	// now is the time by Heat's clock.
	now time.Time
	// refusal answers the URL's own key, and verdict the server's.
	refusal int
	verdict int
}

func withRenewal(t *testing.T, name string, test func(*renewal)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := &renewal{T: t, now: time.Now(), refusal: http.StatusForbidden, verdict: http.StatusOK}
			r.key = Key{Access: "own", Secret: testkit.Secret, Endpoints: []string{"http://heat.test/v1/"}}
			r.heat = &network{answer: r.answer}
			r.sender = newSender(t, r.heat)
			r.sender.Log, r.logged = testkit.Log()
			r.sender.Key = func(context.Context) Key { return r.key }

			test(r)
		})
	})
}

func (r *renewal) answer(request received) (int, string) {
	if request.URL.Query().Get("AWSAccessKeyId") == "own" {
		return r.verdict, ""
	}

	return r.refusal, ""
}

// urlOfAge returns one that Heat signed so long ago.
func (r *renewal) urlOfAge(age time.Duration) string {
	signed := url.QueryEscape(r.now.Add(-age).UTC().Format(time.RFC3339))

	return "http://heat.test" + signalPath + "?AWSAccessKeyId=old&Signature=old-signature&Timestamp=" + signed
}

func (r *renewal) send(url string) error {
	r.heat.header = http.Header{"Date": {r.now.UTC().Format(http.TimeFormat)}}
	result := jsondoc.NewObject().With("a", jsondoc.NewInt(1))
	signal := Signal{Target: target("signal_id=" + url), Result: result}

	return r.sender.deliverOnly(r.Context(), signal)
}

func (r *renewal) wantRequests(want int) {
	r.Helper()
	testkit.Equal(r, "requests", len(r.heat.requests), want)
}

func TestAnExpiredURLIsSignedAfresh(t *testing.T) {
	for _, skew := range []time.Duration{0, 3 * time.Hour, -3 * time.Hour} {
		withRenewal(t, fmt.Sprint("with Heat's clock ahead by ", skew), func(r *renewal) {
			r.now = r.now.Add(skew)

			testkit.Check(r, r.send(r.urlOfAge(20*time.Minute)))

			r.wantRequests(2)
			renewed := r.heat.requests[1]
			testkit.Equal(r, "request", renewed.Method+" "+renewed.URL.EscapedPath(), "POST "+signalPath)
			testkit.Equal(r, "body", renewed.body, `{"a":1}`)

			signed, err := time.Parse(time.RFC3339, renewed.URL.Query().Get("Timestamp"))
			testkit.Check(r, err)
			testkit.Equal(r, "it is signed by Heat's clock", signed.Sub(r.now).Abs() <= time.Second, true)

			testkit.Contains(r, r.logged.String(), "signed afresh", "age=20m")
			testkit.Lacks(r, r.logged.String(), "old-signature", testkit.Secret)
		})
	}
}

func TestWithNoDateInTheReplyOurOwnClockCounts(t *testing.T) {
	withRenewal(t, "for the age and the signature", func(r *renewal) {
		signal := Signal{Target: target("signal_id=" + r.urlOfAge(time.Hour)), Result: jsondoc.NewObject()}

		testkit.Check(r, r.sender.deliverOnly(r.Context(), signal))

		testkit.Equal(r, "signed", r.heat.requests[1].URL.Query().Get("Timestamp"), r.now.UTC().Format(time.RFC3339))
	})
}

func TestWhichRefusalsAreAnsweredWithANewSignature(t *testing.T) {
	tests := map[string]struct {
		status int
		age    time.Duration
		skew   time.Duration
		want   bool
	}{
		"401":                        {status: 401, age: time.Hour, want: true},
		"400":                        {status: 400, age: time.Hour},
		"404":                        {status: 404, age: time.Hour},
		"500":                        {status: 500, age: time.Hour},
		"a minute old":               {status: 403, age: time.Minute, want: true},
		"younger":                    {status: 403, age: 59 * time.Second},
		"old only by our clock":      {status: 403, age: time.Second, skew: -time.Hour},
		"dated ahead of Heat's time": {status: 403, age: -time.Hour},
	}
	for name, test := range tests {
		withRenewal(t, name, func(r *renewal) {
			r.refusal = test.status
			r.now = r.now.Add(test.skew)

			err := r.send(r.urlOfAge(test.age))

			testkit.Equal(r, "delivered", err == nil, test.want)
			testkit.Equal(r, "sent again", len(r.heat.requests) > 1, test.want)
			testkit.Lacks(r, problem.Describe(err), "HEAT_SIGNAL")
		})
	}

	withRenewal(t, "a URL with no Timestamp", func(r *renewal) {
		r.sender.Key = func(context.Context) Key { panic("the key was asked for") }

		testkit.Equal(r, "refused", IsRefusal(r.send("http://heat.test/object?temp_url_sig=s")), true)
		r.wantRequests(1)
	})
}

func TestTheKeySignsOnlyForItsOwnOrigin(t *testing.T) {
	for endpoint, want := range map[string]bool{
		"http://HEAT.test:80/other": true,
		"https://heat.test/v1/":     false,
		"http://heat.test:8000/v1/": false,
		"http://other.test/v1/":     false,
		"http://a.heat.test/v1/":    false,
	} {
		withRenewal(t, endpoint, func(r *renewal) {
			r.key.Endpoints = []string{"", endpoint}

			err := r.send(r.urlOfAge(time.Hour))

			testkit.Equal(r, "delivered", err == nil, want)
			testkit.Equal(r, "sent again", len(r.heat.requests) > 1, want)
		})
	}

	withRenewal(t, "not where a redirect leads", func(r *renewal) {
		r.heat.answer = func(request received) (int, string) {
			r.heat.header.Set("Location", "http://other.test/")

			return r.answer(request)
		}
		r.verdict = http.StatusTemporaryRedirect

		_ = r.send(r.urlOfAge(time.Hour))

		for _, request := range r.heat.requests[1:] {
			isSigned := request.URL.Query().Has("Signature")
			testkit.Equal(r, "signed for "+request.URL.Host, isSigned, request.URL.Host == "heat.test")
		}
	})
}

func TestWithNoKeyTheExpiryIsNamed(t *testing.T) {
	for name, spoil := range map[string]func(*renewal){
		"no way to get one": func(r *renewal) { r.sender.Key = nil },
		"no access key":     func(r *renewal) { r.key.Access = "" },
		"no secret":         func(r *renewal) { r.key.Secret = "" },
	} {
		withRenewal(t, name, func(r *renewal) {
			spoil(r)

			err := r.send(r.urlOfAge(15 * time.Minute))

			testkit.Problem(r, err, problem.SignalExpired, "it is 15m0s old", "no [cfn] key", "HEAT_SIGNAL")
			testkit.Lacks(r, problem.Describe(err), "old-signature")
			testkit.Equal(r, "refused", IsRefusal(err), true)
			r.wantRequests(1)
		})
	}
}

func TestWhenTheNewSignatureFailsToo(t *testing.T) {
	tests := map[string]struct {
		age     time.Duration
		verdict int
		code    problem.Code
		says    []string
	}{
		"expired": {
			age: time.Hour, verdict: 403, code: problem.SignalExpired,
			says: []string{"although it was signed afresh", "HEAT_SIGNAL"},
		},
		"too young to have expired": {
			age: 15*time.Minute - time.Second, verdict: 401, code: problem.SignalRefused,
			says: []string{"14m59s old", "whether Keystone is working", "HEAT_SIGNAL"},
		},
		"Heat is down": {age: time.Hour, verdict: 503, code: problem.Unavailable},
	}
	for name, test := range tests {
		withRenewal(t, name, func(r *renewal) {
			r.verdict = test.verdict

			testkit.Problem(r, r.send(r.urlOfAge(test.age)), test.code, test.says...)
			r.wantRequests(2)
		})
	}
}

func TestAWaitConditionsURLIsSignedAfreshToo(t *testing.T) {
	withRenewal(t, "a native handle", func(r *renewal) {
		r.heat.answer = func(request received) (int, string) {
			if status, _ := r.answer(request); status != http.StatusOK {
				return status, ""
			}

			return nativeHandle(request)
		}

		testkit.Check(r, r.sender.Wait(r.Context(), Wait{URL: r.urlOfAge(time.Hour), ID: "i"}))

		r.wantRequests(4)
		testkit.Equal(r, "method", r.heat.requests[3].Method, http.MethodPut)
	})

	withRenewal(t, "and no secret of it is shown", func(r *renewal) {
		r.heat.answer = func(received) (int, string) {
			return http.StatusForbidden, `{"error": {"message": "saw the-token and ` + testkit.Secret + `"}}`
		}

		err := r.sender.Wait(r.Context(), Wait{URL: r.urlOfAge(time.Hour), Token: "the-token"})

		testkit.Problem(r, err, problem.SignalExpired, "saw ")
		testkit.Lacks(r, problem.Describe(err), "the-token", testkit.Secret)
	})
}

func TestAnExpiredResultGoesToHeatsAPIWithTheServersLogin(t *testing.T) {
	cloud := testkit.NewCloud(t)
	expired := testkit.Serve(t, testkit.Answer(http.StatusForbidden, ""), nil) + "/?Timestamp=2020-01-01T00%3A00%3A00Z"
	outgoing := Signal{
		Target: target("signal_id="+expired, "stack_id=name/uuid", "resource_name=step"),
		Result: jsondoc.NewObject().With("a", jsondoc.NewInt(1)),
	}

	var login openstack.Credentials
	sender := newSender(t, nil)
	sender.Login = func(context.Context) openstack.Credentials { return login }
	testkit.Problem(t, sender.deliverOnly(t.Context(), outgoing), problem.SignalExpired)

	login = loginTarget(cloud).Login
	testkit.Check(t, sender.deliverOnly(t.Context(), outgoing))
	state, _ := cloud.State()
	testkit.Contains(t, fmt.Sprint(state.Signals), `{"a":1}`)

	login.Password = "wrong"
	testkit.Problem(t, sender.deliverOnly(t.Context(), outgoing), problem.SignalExpired, "login is refused too")
}
