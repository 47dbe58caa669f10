package signal

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const awsURL = "http://heat.test/?Signature=s"

// nativeHandle answers as Heat does for a native handle whose transport is CFN_SIGNAL.
func nativeHandle(r received) (int, string) {
	if strings.Contains(r.body, `"Status"`) {
		return http.StatusInternalServerError, "<ErrorResponse><Error><Code>InternalFailure</Code>" +
			"<Message>Metadata format invalid</Message></Error></ErrorResponse>"
	}

	return http.StatusOK, ""
}

func TestEachKindOfHandle(t *testing.T) {
	tests := []struct {
		wait Wait
		want string
	}{{
		wait: Wait{URL: "/?Signature=s", Success: true, Server: "web"},
		want: `PUT /?Signature=s  {"Data":"","Reason":"Configuration complete","Status":"SUCCESS","UniqueId":"web"}`,
	}, {
		wait: Wait{URL: "/?Signature=s", Success: true, Reason: "r", Data: "d", ID: "i", Server: "web"},
		want: `PUT /?Signature=s  {"Data":"d","Reason":"r","Status":"SUCCESS","UniqueId":"i"}`,
	}, {
		wait: Wait{URL: "/", Token: "t", Reason: "r", ID: "i", Data: "d"},
		want: `POST / t {"data":"d","id":"i","reason":"r","status":"FAILURE"}`,
	}, {
		wait: Wait{URL: "/?temp_url_sig=s", ID: "i"},
		want: `PUT /?temp_url_sig=s  {"data":"","id":"i","reason":"Configuration failed","status":"FAILURE"}`,
	}}
	for _, test := range tests {
		heat := &network{}
		test.wait.URL = "http://heat.test" + test.wait.URL

		testkit.Check(t, newSender(t, heat).Wait(t.Context(), test.wait))

		testkit.Equal(t, "requests", fmt.Sprint(heat.requests), "["+test.want+"]")
	}
}

func TestASignalWithNoIDGetsANewOneThatARetryKeeps(t *testing.T) {
	for name, wait := range map[string]Wait{
		"a native handle":     {URL: "http://heat.test/", Token: "t", Server: "web"},
		"a server with no id": {URL: awsURL},
	} {
		synctest.Test(t, func(t *testing.T) {
			heat := answering(http.StatusServiceUnavailable)
			sender := newSender(t, heat)
			ctx := retry.With(t.Context(), retry.Policy{Retries: 1, MaxWait: time.Second})

			testkit.Problem(t, sender.Wait(ctx, wait), problem.Unavailable)
			testkit.Problem(t, sender.Wait(ctx, wait), problem.Unavailable)

			if len(heat.requests) != 4 {
				t.Fatalf("%s: %d requests, want 4", name, len(heat.requests))
			}
			testkit.Equal(t, name+": the retry", heat.requests[1].body, heat.requests[0].body)
			testkit.Equal(t, name+": the next signal differs", heat.requests[2].body != heat.requests[0].body, true)
		})
	}
}

func TestANativeHandleAtAnAWSStyleURL(t *testing.T) {
	const want = `PUT /?Signature=s  {"data":"","id":"web","reason":"Configuration complete","status":"SUCCESS"}`

	for outage, requests := range map[int]int{0: 2, 2: 4} {
		synctest.Test(t, func(t *testing.T) {
			heat := &network{}
			heat.answer = func(r received) (int, string) {
				if len(heat.requests) <= outage {
					return http.StatusInternalServerError, "Heat is down"
				}

				return nativeHandle(r)
			}
			ctx := retry.With(t.Context(), retry.For(time.Minute, time.Second))
			began := time.Now()

			testkit.Check(t, newSender(t, heat).Wait(ctx, Wait{URL: awsURL, Success: true, Server: "web"}))

			testkit.Equal(t, "requests", len(heat.requests), requests)
			testkit.Equal(t, "last request", heat.requests[len(heat.requests)-1].String(), want)
			testkit.Equal(t, "it paused", time.Since(began) > 0, outage > 0)
		})
	}
}

func TestAWaitThatIsToldToStopDoesNotTryAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		heat := answering(http.StatusServiceUnavailable)
		ctx, cancel := context.WithTimeout(retry.With(t.Context(), retry.For(time.Hour, time.Minute)), time.Millisecond)
		defer cancel()

		testkit.Problem(t, newSender(t, heat).Wait(ctx, Wait{URL: awsURL}), problem.Unavailable)
		testkit.Equal(t, "requests", len(heat.requests), 1)
	})
}

func TestOnlyARefusalOfAnUnsignedURLAsksForTheToken(t *testing.T) {
	tests := map[string]struct {
		url    string
		status int
		want   bool
	}{
		"unsigned and refused": {url: "http://heat.test/", status: 401, want: true},
		"signed and refused":   {url: awsURL, status: 401},
		"unsigned, Heat down":  {url: "http://heat.test/", status: 503},
	}
	for name, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			heat := answering(test.status)
			ctx := retry.With(t.Context(), retry.Policy{Retries: 1, MaxWait: time.Second})

			err := newSender(t, heat).Wait(ctx, Wait{URL: test.url})

			testkit.Equal(t, name, strings.Contains(problem.FixOf(err), "--token-file"), test.want)
			testkit.Equal(t, name+": tried again", len(heat.requests) > 1, test.status == 503)
		})
	}
}
