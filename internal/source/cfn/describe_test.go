package cfn

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/sourcetest"
)

func TestWhatIsSignedIsWhatIsSent(t *testing.T) {
	urlIn := func(name string) string {
		_, rest, _ := strings.Cut(testkit.Case(t, "config/"+name+".conf"), "metadata_url = ")
		return strings.Fields(rest)[0]
	}
	wants := map[string]string{
		urlIn("default-port"):            "cloud.example.test/v1/",
		urlIn("ipv6"):                    "[2001:db8::10]:8000/v1/",
		urlIn("path-prefix"):             "cloud.example.test/heat-api-cfn/v1/",
		"https://[2001:db8::10]:443/v1/": "[2001:db8::10]/v1/",
		"http://Heat.test:443/a%20b/v1/": "Heat.test:443/a%20b/v1/",
	}
	for url, want := range wants {
		for _, version := range []string{"4", "2"} {
			r := newRig(newHeat("{}"))
			r.opts.URL = url
			r.opts.SignatureVersion = version

			sourcetest.Gives(t, r, "cfn={}")

			sent := r.requests[0]
			testkit.Equal(t, url, sent.Host+sent.URL.EscapedPath(), want)
			testkit.Equal(t, "signed in the query", sent.URL.Query().Has("Signature"), version == "2")
		}
	}
}

func TestAWrongClockAndADroppedHeaderAreLearnedOnce(t *testing.T) {
	heat := newHeat("{}")
	heat.Skew = 3 * time.Hour
	r := newRig(heat)
	sourcetest.Gives(t, r, "cfn={}")
	sourcetest.Gives(t, r, "cfn={}")
	testkit.Equal(t, "requests with a wrong clock", len(r.requests), 3)
	testkit.Contains(t, r.logged.String(), "clock")

	dropping := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		request.Header.Del("Authorization")
		heat.ServeHTTP(w, request)
	})
	r = newRig(dropping)
	sourcetest.Gives(t, r, "cfn={}")
	sourcetest.Gives(t, r, "cfn={}")
	testkit.Equal(t, "requests with both faults", len(r.requests), 4)
	testkit.Equal(t, "warnings", strings.Count(r.logged.String(), "signature version 2"), 1)
	testkit.Equal(t, "has a Timestamp", r.requests[3].URL.Query().Has("Timestamp"), true)
	testkit.Lacks(t, r.logged.String(), "Signature=")

	r = newRig(dropping)
	r.opts.SignatureVersion = "4"
	sourcetest.Fails(t, r, problem.HeaderDropped, "WSGIPassAuthorization")
}

func TestWhichRefusalsAreWorthASecondRequest(t *testing.T) {
	tests := []struct {
		name   string
		status int
		body   string
		skew   time.Duration
		// want counts the requests of two polls.
		want int
	}{
		{name: "a minute ahead", status: 403, skew: time.Minute, want: 2},
		{name: "further ahead", status: 403, skew: 61 * time.Second, want: 3},
		{name: "further behind", status: 403, skew: -61 * time.Second, want: 3},
		{name: "an outage", status: 500, skew: time.Hour, want: 2},
		{name: "no signature arrives", status: 400, body: fault("IncompleteSignature"), want: 3},
		{name: "no key arrives", status: 403, body: fault("MissingAuthenticationToken"), want: 3},
	}
	for _, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				w.Header().Set("Date", time.Now().Add(test.skew).UTC().Format(http.TimeFormat))
				testkit.Answer(test.status, test.body)(w, request)
			}))

			for range 2 {
				_, err := r.Fetch(t.Context())
				testkit.Equal(t, "refused", err != nil, true)
			}

			testkit.Equal(t, test.name, len(r.requests), test.want)
		})
	}
}
