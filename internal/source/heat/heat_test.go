package heat

import (
	"net/http"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/sourcetest"
)

func newSource(t *testing.T, credentials openstack.Credentials) *Source {
	session := openstack.New(credentials, sourcetest.Client(t))

	return New(session, openstack.Resource{Stack: "name/uuid", Name: "server"})
}

func TestTheTokenIsKeptUntilItMustNot(t *testing.T) {
	cloud := testkit.NewCloud(t)
	s := newSource(t, sourcetest.Credentials(cloud))
	pollAndCountLogins := func(want int) {
		t.Helper()
		sourcetest.Gives(t, s, "heat={}")
		state, _ := cloud.State()
		testkit.Equal(t, "logins", state.Logins, want)
	}

	pollAndCountLogins(1)
	pollAndCountLogins(1)

	cloud.With(func(s *testkit.CloudState) {
		s.Token = "revoked"
		s.Lifetime = 0
	})
	pollAndCountLogins(2)
	pollAndCountLogins(3) // the last token expired at once
}

func TestChangesAreFollowedAndBadRepliesAreNotRemembered(t *testing.T) {
	cloud := testkit.NewCloud(t)
	s := newSource(t, sourcetest.Credentials(cloud))
	serve := func(metadata string) {
		cloud.With(func(s *testkit.CloudState) { s.Metadata = metadata })
	}
	sourcetest.Gives(t, s, "heat={}")

	serve("null")
	sourcetest.Fails(t, s, problem.Malformed, "null, not a JSON object")
	sourcetest.Fails(t, s, problem.Malformed, "null, not a JSON object")

	serve("{")
	sourcetest.Fails(t, s, problem.Malformed, "the reply from Heat")

	// The envelope takes nothing from the depth that metadata may have.
	deepest := strings.Repeat(`{"a":`, jsondoc.MaxDepth) + "1" + strings.Repeat("}", jsondoc.MaxDepth)
	serve(deepest)
	sourcetest.Gives(t, s, "heat="+deepest)

	serve(`{"a":` + deepest + "}")
	sourcetest.Fails(t, s, problem.Malformed, "nested deeper")
}

func TestEveryFormOfAuthURLAndRegionThatHeatGives(t *testing.T) {
	cloud := testkit.NewCloud(t)
	for _, suffix := range []string{"/", "/v2.0", "/v2.0/", "/v3", "/v3/", "/v3/v3"} {
		credentials := sourcetest.Credentials(cloud)
		credentials.AuthURL += suffix
		sourcetest.Gives(t, newSource(t, credentials), "heat={}")
	}

	for _, region := range []string{"One", "null", "None"} {
		credentials := sourcetest.Credentials(cloud)
		credentials.Region = region
		sourcetest.Gives(t, newSource(t, credentials), "heat={}")
	}
}

func TestWrongSettingsAreExplained(t *testing.T) {
	cloud := testkit.NewCloud(t)
	portal := testkit.Serve(t, testkit.Answer(http.StatusCreated, "<html>"), nil)
	tests := []struct {
		change func(*openstack.Credentials)
		code   problem.Code
		says   []string
	}{
		{
			change: func(c *openstack.Credentials) { c.Region = "Two" },
			code:   problem.NotFound,
			says:   []string{"/two/stacks/", "stack_id"},
		},
		{
			change: func(c *openstack.Credentials) { c.Interface = "internal" },
			code:   problem.NotFound,
			says:   []string{"/internal/stacks/"},
		},
		{
			change: func(c *openstack.Credentials) { c.Region = "Three" },
			code:   problem.NoEndpoint,
			says:   []string{`"Three"`, "orchestration (public, Two)", "messaging (internal, One)"},
		},
		{
			change: func(c *openstack.Credentials) { c.Password += "!" },
			code:   problem.CredentialsRefused,
			says:   []string{"401", "wrong password ***"},
		},
		{
			change: func(c *openstack.Credentials) { c.AuthURL = portal },
			code:   problem.Malformed,
			says:   []string{"auth_url"},
		},
	}
	for _, test := range tests {
		credentials := sourcetest.Credentials(cloud)
		test.change(&credentials)
		sourcetest.Fails(t, newSource(t, credentials), test.code, test.says...)
	}
}

func TestOnlyHeatsOwnRefusalBlamesTheResource(t *testing.T) {
	fromHeat := &transport.Reply{}
	forbidden := problem.New(problem.Forbidden, "no")

	testkit.Contains(t, problem.FixOf(explain(fromHeat, forbidden)), "resource_name")
	testkit.Equal(t, "Keystone's", problem.FixOf(explain(nil, forbidden)), "")
	testkit.Equal(t, "an outage", problem.FixOf(explain(fromHeat, problem.New(problem.Unavailable, "no"))), "")
}
