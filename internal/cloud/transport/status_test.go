package transport

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// answering returns a client whose server always gives the same reply.
func answering(t *testing.T, status int, body string) *Client {
	client := newClient(t, tlspolicy.Options{})
	client.opts.Network = roundTripper(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
	})
	return client
}

func cfnFault(code, message string) string {
	return "<ErrorResponse><Error><Code>" + code + "</Code><Message>" + message + "</Message></Error></ErrorResponse>"
}

func TestEachStatusHasItsCode(t *testing.T) {
	statuses := map[problem.Code][]int{
		problem.NotFound:           {300, 404, 410},
		problem.Rejected:           {400, 413, 499},
		problem.CredentialsRefused: {401},
		problem.Forbidden:          {403},
		problem.ProxyRefused:       {407},
		problem.Unavailable:        {408, 409, 429, 500, 503},
	}
	for code, list := range statuses {
		for _, status := range list {
			reply, err := answering(t, status, "").Do(t.Context(), Request{URL: "http://heat.test"})
			testkit.Problem(t, err, code, fmt.Sprint("answered ", status))
			testkit.Equal(t, "status", reply.Status, status)

			_, retryable := retry.IsRetryable(err)
			testkit.Equal(t, fmt.Sprint(status, " is retryable"), retryable, code == problem.Unavailable)
		}
	}
}

func TestThrottlingIsPassingWhateverItsStatus(t *testing.T) {
	_, err := answering(t, 400, cfnFault("Throttling", "")).Get(t.Context(), "http://heat.test")
	testkit.Problem(t, err, problem.Unavailable, "400 Throttling")
}

func TestAServicesOwnWordsAreRepeated(t *testing.T) {
	tests := map[string]struct {
		body      string
		errorCode string
		want      string
	}{
		"cfn":      {body: cfnFault("Odd", "No\n  way."), errorCode: "Odd", want: "400 Odd: No way"},
		"Heat":     {body: `{"error": {"type": "Odd", "message": "No"}}`, errorCode: "Odd", want: "400 Odd: No"},
		"Keystone": {body: `{"error": {"message": "No"}, "description": "Other"}`, want: "400 Bad Request: No"},
		"Zaqar":    {body: `{"description": "No"}`, want: "400 Bad Request: No"},
		"a number": {body: `{"error": {"type": "Odd", "message": 1}}`, want: "400 Bad Request"},
		"a page":   {body: "<html><Error><Message>No</Message></Error></html>", want: "400 Bad Request"},
		"long": {
			body:      cfnFault("Odd", strings.Repeat("x", 2000)),
			errorCode: "Odd",
			want:      "400 Odd: " + strings.Repeat("x", 391) + "..",
		},
	}
	for name, test := range tests {
		reply, err := answering(t, 400, test.body).Do(t.Context(), Request{URL: "http://heat.test"})
		testkit.Equal(t, name, fmt.Sprint(err), "http://heat.test: the server answered "+test.want)
		testkit.Equal(t, name+"'s code", reply.ErrorCode, test.errorCode)
		testkit.Equal(t, name+"'s body", string(reply.Body), test.body)
	}
}

func TestOnlyTheStartOfAnErrorIsRead(t *testing.T) {
	reply, err := answering(t, 500, strings.Repeat("x", 1<<20)).Do(t.Context(), Request{URL: "http://heat.test"})
	testkit.Problem(t, err, problem.Unavailable)
	testkit.Equal(t, "length", len(reply.Body), 64<<10)
}

func TestSecretsThatAServerRepeatsAreMasked(t *testing.T) {
	req := Request{
		URL:     "http://heat.test/?StackName=web-stack&bare-secret",
		Secrets: []string{"password"},
		Sign: func(r *http.Request) error {
			r.URL.RawQuery += "&Signature=in%2fquery"
			r.Header.Set("Authorization", "AWS4 Credential=key, Signature=in-header")
			return nil
		},
	}
	repeated := cfnFault("Odd", "web-stack bare-secret password in%2fquery in/query in-header")

	_, err := answering(t, 400, repeated).Do(t.Context(), req)
	testkit.Problem(t, err, problem.Rejected, "400 Odd: web-stack *** *** *** *** ***")
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		tests := map[string]struct {
			retryAfter string
			date       string
			want       time.Duration
		}{
			"none":                  {},
			"seconds":               {retryAfter: "7", want: 7 * time.Second},
			"negative":              {retryAfter: "-7"},
			"a date":                {retryAfter: in(time.Minute), want: time.Minute},
			"a date that has gone":  {retryAfter: in(-time.Minute)},
			"by the server's clock": {retryAfter: in(61 * time.Minute), date: in(time.Hour), want: time.Minute},
		}
		for name, test := range tests {
			header := http.Header{"Retry-After": {test.retryAfter}, "Date": {test.date}}
			testkit.Equal(t, name, retryAfter(header), test.want)
		}
	})
}
