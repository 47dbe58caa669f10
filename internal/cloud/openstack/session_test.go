package openstack

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestOneLoginServesManyRequests(t *testing.T) {
	cloud := newCloud()
	cloud.service = testkit.Answer(200, "metadata")
	session := cloud.session()
	for range 2 {
		reply, err := poll(t, session)
		testkit.Check(t, err)
		testkit.Equal(t, "body", string(reply.Body), "metadata")
	}

	testkit.Equal(t, "logins", len(cloud.logins), 1)
	testkit.Equal(t, "login", cloud.logins[0].line, "POST http://keystone.test/v3/auth/tokens")
	auth := testkit.JSON(t, cloud.logins[0].body).Get("auth")
	testkit.Equal(t, "user", auth.Get("identity", "password", "user", "id").Text(), "user")
	testkit.Equal(t, "password", auth.Get("identity", "password", "user", "password").Text(), password)
	testkit.Equal(t, "project", auth.Get("scope", "project", "id").Text(), "project")

	testkit.Equal(t, "requests", len(cloud.requests), 2)
	last := cloud.requests[1]
	testkit.Equal(t, "request", last.line, "GET http://heat.test/v1/stacks/name/uuid/resources/server/metadata")
	testkit.Equal(t, "token", last.header.Get("X-Auth-Token"), "token-1")
}

func TestACallersHeadersWin(t *testing.T) {
	cloud := newCloud()
	req := transport.Request{Header: http.Header{"Accept": {"text/plain"}}}
	_, err := cloud.session().Do(t.Context(), HeatService, Resource{}.Locate("signal"), req)
	testkit.Check(t, err)

	testkit.Equal(t, "Accept", cloud.requests[0].header.Get("Accept"), "text/plain")
	testkit.Equal(t, "Content-Type", cloud.requests[0].header.Get("Content-Type"), "application/json")
	testkit.Equal(t, "the caller's headers", len(req.Header), 1)
}

func TestARefusedTokenIsReplacedOnce(t *testing.T) {
	cloud := newCloud()
	session := cloud.session()
	cloud.service = func(w http.ResponseWriter, r *http.Request) {
		token := r.Header.Get("X-Auth-Token")
		if token != "token-2" {
			testkit.Answer(401, `{"error": {"message": "not `+token+` or `+password+`"}}`)(w, r)
		}
	}

	_, err := poll(t, session)
	testkit.Check(t, err)
	testkit.Equal(t, "logins", len(cloud.logins), 2)

	session.Forget()
	reply, err := poll(t, session)
	testkit.Problem(t, err, problem.CredentialsRefused, "not *** or ***")
	testkit.Equal(t, "status", reply.Status, 401)
	testkit.Equal(t, "logins when every token is refused", len(cloud.logins), 4)

	token, _, err := session.Endpoint(t.Context(), HeatService)
	testkit.Check(t, err)
	testkit.Equal(t, "the token after a refused one", token, "token-5")
}

func TestOtherRefusalsKeepTheToken(t *testing.T) {
	cloud := newCloud()
	cloud.service = testkit.Answer(403, "")
	session := cloud.session()
	for range 2 {
		_, err := poll(t, session)
		testkit.Problem(t, err, problem.Forbidden)
	}

	testkit.Equal(t, "logins", len(cloud.logins), 1)
	testkit.Equal(t, "requests", len(cloud.requests), 2)
}

func TestATokenIsRenewedBeforeItExpires(t *testing.T) {
	tests := map[string]struct {
		times   string
		renewed time.Duration
	}{
		"a short one": {times: lasting(10 * time.Minute), renewed: 9 * time.Minute},
		"a long one":  {times: lasting(2 * time.Hour), renewed: 115 * time.Minute},
		// Virtual time starts at midnight on this day.
		"with no issued_at": {times: `"expires_at": "2000-01-01T00:20:00Z"`, renewed: 18 * time.Minute},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud := newCloud()
				cloud.times = test.times
				session := cloud.session()
				token := func() string {
					token, _, err := session.Endpoint(t.Context(), HeatService)
					testkit.Check(t, err)
					return token
				}

				testkit.Equal(t, "at first", token(), "token-1")
				time.Sleep(test.renewed - time.Second)
				testkit.Equal(t, "just before", token(), "token-1")
				time.Sleep(time.Second)
				testkit.Equal(t, "then", token(), "token-2")
			})
		})
	}
}

func TestAServiceThatIsAddedLaterIsFound(t *testing.T) {
	cloud := newCloud()
	session := cloud.session()
	_, _, err := session.Endpoint(t.Context(), "new")
	testkit.Problem(t, err, problem.NoEndpoint)

	cloud.catalog = entry("new", "http://new.test/")
	_, endpoint, err := session.Endpoint(t.Context(), "new")
	testkit.Check(t, err)
	testkit.Equal(t, "endpoint", endpoint, "http://new.test")
}

func TestLoginFaults(t *testing.T) {
	withToken := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Subject-Token", "token")
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "<html>"+password)
	}

	tests := map[string]struct {
		keystone  http.HandlerFunc
		code      problem.Code
		says      string
		retryable bool
	}{
		"refused": {
			keystone: testkit.Answer(401, `{"error": {"message": "not `+password+`"}}`),
			code:     problem.CredentialsRefused,
			says:     "not ***. Fix: compare user_id",
		},
		"down":     {keystone: testkit.Answer(503, ""), code: problem.Unavailable, says: "503", retryable: true},
		"a page":   {keystone: testkit.Answer(200, "<html>"+password), code: problem.Malformed, says: "auth_url"},
		"no token": {keystone: testkit.Answer(201, `{"token": {}}`), code: problem.Malformed, says: "auth_url"},
		"no JSON":  {keystone: withToken, code: problem.Malformed, says: "http://keystone.test/v3/ did not answer"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			cloud := newCloud()
			cloud.keystone = test.keystone

			_, err := poll(t, cloud.session())
			testkit.Problem(t, err, test.code, "log in to Keystone: ", test.says)
			testkit.Lacks(t, problem.Describe(err), password)
			_, retryable := retry.IsRetryable(err)
			testkit.Equal(t, "retryable", retryable, test.retryable)
			testkit.Equal(t, "logins", len(cloud.logins), 1)
			testkit.Equal(t, "requests", len(cloud.requests), 0)
		})
	}
}

func TestEveryFormOfAuthURLLeadsToVersion3(t *testing.T) {
	endings := []string{"", "/", "/v2", "/v2.0", "/v3", "/v3/", "/v3/v3", "//v3", "/v3.14", "/v3/auth/tokens"}
	for _, base := range []string{"https://v3:5000", "https://cloud.test/v3/identity"} {
		for _, ending := range endings {
			testkit.Equal(t, base+ending, identityURL(base+ending), base+"/v3/")
		}
	}
}
