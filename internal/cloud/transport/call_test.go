package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A script is a simulated server that gives each status in turn, and then the last for ever.
type script struct {
	statuses []int
	header   http.Header
	delay    time.Duration

	began    time.Time
	times    []time.Duration
	requests []*http.Request
}

func (s *script) client(t *testing.T) *Client {
	s.began = time.Now()
	client := newClient(t, tlspolicy.Options{})
	client.opts.Network = s
	return client
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	status := s.statuses[min(len(s.times), len(s.statuses)-1)]
	s.times = append(s.times, time.Since(s.began))
	s.requests = append(s.requests, r)

	if !retry.Sleep(r.Context(), s.delay) {
		return nil, r.Context().Err()
	}
	return &http.Response{StatusCode: status, Header: s.header, Body: http.NoBody}, nil
}

func withRetries(t *testing.T, retries int) context.Context {
	return retry.With(t.Context(), retry.Policy{Retries: retries, MaxWait: 30 * time.Second})
}

func TestEachAttemptIsWholeAndSignedAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &script{statuses: []int{502, 503, 504, 200}}
		client := server.client(t)
		log, logged := testkit.Log()
		client.opts.Log = log
		client.opts.UserAgent = "agent/1"

		signatures := 0
		req := Request{
			Method: http.MethodPut,
			URL:    "http://heat.test:80" + query,
			Header: http.Header{"Accept": {"text/plain"}},
			Body:   []byte("result"),
			Sign: func(r *http.Request) error {
				signatures++
				r.URL.RawQuery += fmt.Sprint("&n=", signatures)
				r.Header.Add("Authorization", fmt.Sprint(signatures))
				return nil
			},
		}
		reply, err := client.Do(withRetries(t, 5), req)
		testkit.Check(t, err)
		testkit.Equal(t, "status", reply.Status, 200)
		testkit.Equal(t, "signatures", signatures, 4)

		for i, sent := range server.requests {
			body, err := io.ReadAll(sent.Body)
			testkit.Check(t, err)
			testkit.Equal(t, "request", sent.Method+" "+sent.Host+" "+string(body), "PUT heat.test result")
			testkit.Equal(t, "query", sent.URL.RequestURI(), fmt.Sprint(query, "&n=", i+1))
			testkit.Equal(t, "header", fmt.Sprint(sent.Header),
				fmt.Sprintf("map[Accept:[text/plain] Authorization:[%d] User-Agent:[agent/1]]", i+1))
		}
		testkit.Equal(t, "the caller's headers", len(req.Header), 1)
		testkit.Equal(t, "retries logged", strings.Count(logged.String(), "trying again"), 3)
		testkit.Lacks(t, logged.String(), "the-signature")
	})
}

func TestHowOftenARequestIsTried(t *testing.T) {
	tests := map[string]struct {
		status   int
		retries  int
		attempts int
		code     problem.Code
	}{
		"a refusal":         {status: 403, retries: 5, attempts: 1, code: problem.Forbidden},
		"a transient fault": {status: 503, retries: 2, attempts: 3, code: problem.Unavailable},
		"no retries":        {status: 503, retries: 0, attempts: 1, code: problem.Unavailable},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := &script{statuses: []int{test.status}}
				req := Request{URL: "http://heat.test" + query}
				reply, err := server.client(t).Do(withRetries(t, test.retries), req)

				testkit.Problem(t, err, test.code, "http://heat.test/?***: the server answered")
				testkit.Lacks(t, err.Error(), "the-signature", "giving up")
				testkit.Equal(t, "attempts", len(server.times), test.attempts)
				testkit.Equal(t, "status", reply.Status, test.status)
				testkit.Equal(t, "the error's reply", Failure(err), reply)
			})
		})
	}
}

func TestWaitsGrow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &script{statuses: []int{503}}
		_, err := server.client(t).Get(withRetries(t, 5), "http://heat.test")
		testkit.Problem(t, err, problem.Unavailable)

		testkit.Equal(t, "the first wait is under a second", server.times[1] < time.Second, true)
		testkit.Equal(t, "the fifth wait is long", server.times[5]-server.times[4] >= 4*time.Second, true)
	})
}

func TestRetryAfterIsObeyedWithinLimits(t *testing.T) {
	waits := map[string]time.Duration{
		"7":                    7 * time.Second,
		"86400":                30 * time.Second,
		"99999999999999999999": 30 * time.Second,
	}
	for asked, want := range waits {
		synctest.Test(t, func(t *testing.T) {
			server := &script{statuses: []int{503}, header: http.Header{"Retry-After": {asked}}}
			_, err := server.client(t).Get(withRetries(t, 1), "http://heat.test")

			testkit.Problem(t, err, problem.Unavailable, "503")
			testkit.Equal(t, "times after "+asked, fmt.Sprint(server.times), fmt.Sprint([]time.Duration{0, want}))
		})
	}
}

func TestADeadlineDoesNotHideTheFailureBeforeIt(t *testing.T) {
	// It comes during a wait, and during the second attempt.
	for _, delay := range []time.Duration{0, 40 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(withRetries(t, 1000), time.Minute)
			defer cancel()

			server := &script{statuses: []int{503}, delay: delay}
			reply, err := server.client(t).Do(ctx, Request{URL: "http://heat.test"})
			testkit.Problem(t, err, problem.Unavailable, "503")
			testkit.Equal(t, "status", reply.Status, 503)
			testkit.Equal(t, "time taken", time.Since(server.began), time.Minute)
		})
	}
}

func TestAOneShotRunTriesUntilItsWindowEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &script{statuses: []int{503}}
		ctx := retry.With(t.Context(), retry.For(time.Minute, time.Hour))
		_, err := server.client(t).Get(ctx, "http://heat.test")

		testkit.Problem(t, err, problem.Unavailable, "503")
		testkit.Equal(t, "last attempt", server.times[len(server.times)-1], time.Minute)
	})
}

func TestALongTimeoutIsHonoured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &script{statuses: []int{200}, delay: 9 * time.Minute}
		client := server.client(t)
		client.timeout = newAdaptiveTimeout(Options{Timeout: 10 * time.Minute})

		_, err := client.Get(t.Context(), "http://heat.test")
		testkit.Check(t, err)
	})
}

func TestCancellingIsNoFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(withRetries(t, 5))
		time.AfterFunc(time.Second, cancel)

		server := &script{statuses: []int{200}, delay: time.Hour}
		_, err := server.client(t).Get(ctx, "http://heat.test"+query)
		testkit.Equal(t, "cancelled", errors.Is(err, context.Canceled), true)
		testkit.Equal(t, "error", err.Error(), "http://heat.test/?***: context canceled")
		testkit.Equal(t, "attempts", len(server.times), 1)
	})
}

func TestACutBodyIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bodies := []io.Reader{
			io.MultiReader(strings.NewReader("who"), iotest.ErrReader(io.ErrUnexpectedEOF)),
			strings.NewReader("whole"),
		}
		client := newClient(t, tlspolicy.Options{})
		client.opts.Network = roundTripper(func(*http.Request) (*http.Response, error) {
			body := bodies[0]
			bodies = bodies[1:]
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body)}, nil
		})

		body, err := client.Get(withRetries(t, 1), "http://heat.test")
		testkit.Check(t, err)
		testkit.Equal(t, "body", string(body), "whole")
	})
}

func TestARequestThatCannotBeSignedIsNotSent(t *testing.T) {
	noKey := errors.New("no key")
	for _, signable := range []int{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			server := &script{statuses: []int{503}}
			sign := func(*http.Request) error {
				if len(server.requests) == signable {
					return noKey
				}
				return nil
			}

			reply, err := server.client(t).Do(withRetries(t, 5), Request{URL: "http://heat.test", Sign: sign})
			testkit.Equal(t, "the signer's error", errors.Is(err, noKey), true)
			testkit.Equal(t, "reply", reply, nil)
			testkit.Equal(t, "requests", len(server.requests), signable)
		})
	}
}

func TestAUserInTheURL(t *testing.T) {
	tests := map[string]struct {
		req  Request
		want string
	}{
		"with a password": {req: Request{URL: "http://u:hunter2@heat.test"}, want: "Basic dTpodW50ZXIy"},
		"with none":       {req: Request{URL: "http://u@heat.test"}},
		"when signing":    {req: Request{URL: "http://u:hunter2@heat.test", Sign: signNothing}},
	}
	for name, test := range tests {
		server := &script{statuses: []int{200}}
		_, err := server.client(t).Do(t.Context(), test.req)
		testkit.Check(t, err)
		testkit.Equal(t, name, server.requests[0].Header.Get("Authorization"), test.want)
	}
}

func signNothing(*http.Request) error { return nil }

func TestABadRequestIsNotSent(t *testing.T) {
	tests := []struct {
		req  Request
		says string
	}{
		{req: Request{URL: "ftp://heat.test" + query}, says: `"ftp://heat.test/?***" is not an http:// or https://`},
		{req: Request{URL: "http://" + query}, says: "is not an http://"},
		{req: Request{URL: "http://heat.test:port" + query}, says: "is not an http://"},
		{req: Request{URL: "http://heat.test" + query, Method: "P T"}, says: `"P T" is not an HTTP method`},
	}
	for _, test := range tests {
		server := &script{statuses: []int{200}}
		_, err := server.client(t).Do(t.Context(), test.req)

		testkit.Problem(t, err, problem.SettingsInvalid, test.says)
		testkit.Lacks(t, err.Error(), "the-signature")
		testkit.Equal(t, "the error's reply", Failure(err), nil)
		testkit.Equal(t, "requests", len(server.requests), 0)
	}
}
