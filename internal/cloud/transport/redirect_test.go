package transport

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestOnlySafeRedirectsAreFollowed(t *testing.T) {
	var arrived atomic.Pointer[http.Request]
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		to := r.URL.Query().Get("to")
		if to == "" {
			arrived.Store(r)
			return
		}
		w.Header().Set("Location", to)
		w.WriteHeader(http.StatusFound)
	})
	ca, trust := newCA(t)
	first := testkit.Serve(t, handler, serverOf(t, ca))
	second := testkit.Serve(t, handler, serverOf(t, ca))
	plain := testkit.Serve(t, handler, nil)
	token := Request{Header: http.Header{"X-Auth-Token": {"token"}}, Secrets: []string{"token"}}
	post := Request{Method: http.MethodPost, Body: []byte("{}")}

	tests := map[string]struct {
		req     Request
		to      string
		refusal string
	}{
		"same origin":           {req: token, to: "/next"},
		"no credentials":        {to: second + "/next"},
		"a query of its own":    {to: second + "/next?page=2"},
		"a token elsewhere":     {req: token, to: second, refusal: "another origin"},
		"a signature elsewhere": {req: Request{Sign: signNothing}, to: second, refusal: "another origin"},
		"the query elsewhere":   {to: second + query, refusal: "another origin"},
		"a body elsewhere":      {req: post, to: second, refusal: "another origin"},
		"to http":               {to: plain, refusal: "https to http"},
		"to another scheme":     {to: "ftp://heat.test" + query, refusal: "not a URL"},
		"to nonsense":           {to: "http://heat.test:port" + query, refusal: "not a URL"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			arrived.Store(nil)
			// The space, which the header drops, keeps the target from being a value of the query.
			test.req.URL = first + query + "&to=" + url.QueryEscape(test.to+" ")

			_, err := newClient(t, trust).Do(t.Context(), test.req)
			if test.refusal != "" {
				testkit.Problem(t, err, problem.Redirected, test.refusal)
				testkit.Lacks(t, err.Error(), "the-signature")
				testkit.Equal(t, "followed", arrived.Load() != nil, false)
				return
			}

			testkit.Check(t, err)
			testkit.Equal(t, "Referer", arrived.Load().Referer(), "")
			testkit.Equal(t, "token", arrived.Load().Header.Get("X-Auth-Token"), test.req.Header.Get("X-Auth-Token"))
		})
	}
}

func TestARedirectedRequestKeepsItsMethodAndIsSignedAgain(t *testing.T) {
	server := &script{statuses: []int{301, 302, 303, 307, 308, 200}, header: http.Header{"Location": {"a/"}}}
	sign := func(r *http.Request) error {
		r.Header.Add("Authorization", r.URL.Path)
		return nil
	}

	req := Request{Method: http.MethodPut, URL: "http://heat.test/", Body: []byte("result"), Sign: sign}
	_, err := server.client(t).Do(t.Context(), req)
	testkit.Check(t, err)

	last := server.requests[5]
	body, err := io.ReadAll(last.Body)
	testkit.Check(t, err)
	testkit.Equal(t, "request", last.Method+" "+string(body), "PUT result")
	testkit.Equal(t, "signatures", fmt.Sprint(last.Header["Authorization"]), "[/a/a/a/a/a/]")
}

func TestWhatCountsAsARedirect(t *testing.T) {
	tests := []struct {
		status   int
		location string
		requests int
		code     problem.Code
	}{
		{status: 201, location: "/next", requests: 1},
		{status: 300, location: "/next", requests: 1, code: problem.NotFound},
		{status: 301, location: "/next", requests: 6, code: problem.Redirected},
		{status: 301, requests: 1, code: problem.Rejected},
		{status: 304, location: "/next", requests: 1},
		{status: 400, location: "/next", requests: 1, code: problem.Rejected},
	}
	for _, test := range tests {
		t.Run(fmt.Sprint(test.status, test.location), func(t *testing.T) {
			server := &script{statuses: []int{test.status}, header: http.Header{"Location": {test.location}}}
			reply, err := server.client(t).Do(t.Context(), Request{URL: "http://heat.test"})
			testkit.Equal(t, "requests", len(server.requests), test.requests)
			if test.code != "" {
				testkit.Problem(t, err, test.code)
				return
			}

			testkit.Check(t, err)
			testkit.Equal(t, "status", reply.Status, test.status)
		})
	}
}

func TestAnOriginIgnoresCaseAndADefaultPort(t *testing.T) {
	origins := map[string]string{
		"https://Heat.test:443/v1": "https://heat.test",
		"https://heat.test:80":     "https://heat.test:80",
		"http://heat.test:80":      "http://heat.test",
		"http://heat.test:443":     "http://heat.test:443",
		"https://[::1]:443":        "https://[::1]",
	}
	for address, want := range origins {
		u, err := ParseURL(address)
		testkit.Check(t, err)
		testkit.Equal(t, address, origin(u), want)
	}
}
