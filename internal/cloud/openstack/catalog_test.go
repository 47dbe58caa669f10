package openstack

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func twoServices() catalog {
	return catalog{
		{Type: "volume", Endpoints: []tokens.Endpoint{
			{Interface: "public", Region: "One", URL: "volume"},
		}},
		{Type: HeatService, Endpoints: []tokens.Endpoint{
			{Interface: "internal", Region: "One", URL: "internal"},
			{Interface: "public", Region: "One", URL: "one//"},
			{Interface: "public", RegionID: "Two", URL: "two/"},
			{Interface: "admin", Region: "One", URL: "admin"},
			{Interface: "admin", Region: "None", URL: "none"},
		}},
	}
}

func TestWhichEndpointIsChosen(t *testing.T) {
	tests := []struct {
		creds Credentials
		want  string
	}{
		{creds: Credentials{Interface: "public"}, want: "one"},
		{creds: Credentials{Interface: "public", Region: "null"}, want: "one"},
		{creds: Credentials{Interface: "public", Region: "None"}, want: "one"},
		{creds: Credentials{Interface: "public", Region: "One"}, want: "one"},
		{creds: Credentials{Interface: "public", Region: "Two"}, want: "two"},
		{creds: Credentials{Interface: "internal"}, want: "internal"},
		{creds: Credentials{Interface: "admin", Region: "None"}, want: "none"},
	}
	for _, test := range tests {
		endpoint, err := twoServices().find(HeatService, test.creds)
		testkit.Check(t, err)
		testkit.Equal(t, test.creds.Interface+" in "+test.creds.Region, endpoint, test.want)
	}
}

func TestAMissingEndpointIsExplained(t *testing.T) {
	_, err := twoServices().find(HeatService, Credentials{Interface: "internal", Region: "Two"})
	testkit.Problem(t, err, problem.NoEndpoint,
		`no internal endpoint for orchestration in the region "Two"; it has: orchestration (admin, None), `,
		"orchestration (public, One), volume (public, One). Fix: set region_name")

	_, err = catalog{}.find(HeatService, Credentials{Interface: "public", Region: "null"})
	testkit.Problem(t, err, problem.NoEndpoint, "no public endpoint for orchestration; it has: nothing")

	huge := catalog{{Type: "volume", Endpoints: make([]tokens.Endpoint, 1000)}}
	_, err = huge.find(HeatService, Credentials{})
	_, listed, _ := strings.Cut(fmt.Sprint(err), "it has: ")
	testkit.Equal(t, "length of a huge list", len(listed), 2000+len("..."))
}
