package openstack

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// maxCatalogShown is how much of the list of endpoints is repeated in an error.
const maxCatalogShown = 2000

// A catalog is Keystone's list of services.
type catalog []tokens.CatalogEntry

// find returns the URL, without a final slash, of service on the interface and in the region of creds.
func (c catalog) find(service string, creds Credentials) (string, error) {
	endpoints := c.endpoints(service, creds.Interface)

	// This comes first, since a region may really be called "None".
	for _, endpoint := range endpoints {
		if creds.Region != "" && (endpoint.Region == creds.Region || endpoint.RegionID == creds.Region) {
			return strings.TrimRight(endpoint.URL, "/"), nil
		}
	}
	if isUnset(creds.Region) && len(endpoints) > 0 {
		return strings.TrimRight(endpoints[0].URL, "/"), nil
	}

	where := ""
	if !isUnset(creds.Region) {
		where = fmt.Sprintf(" in the region %q", creds.Region)
	}
	return "", problem.New(problem.NoEndpoint,
		"Keystone's catalog has no %s endpoint for %s%s; it has: %s", creds.Interface, service, where, c.describe()).
		WithFix("set region_name and interface to one of these")
}

// isUnset knows the words as which templates render an unset region.
func isUnset(region string) bool {
	return region == "" || region == "null" || region == "None"
}

// endpoints returns those of one service on one interface.
func (c catalog) endpoints(service, iface string) []tokens.Endpoint {
	var found []tokens.Endpoint
	for _, entry := range c {
		for _, endpoint := range entry.Endpoints {
			if entry.Type == service && endpoint.Interface == iface {
				found = append(found, endpoint)
			}
		}
	}
	return found
}

func (c catalog) describe() string {
	var offered []string
	for _, entry := range c {
		for _, endpoint := range entry.Endpoints {
			offered = append(offered, fmt.Sprintf("%s (%s, %s)", entry.Type, endpoint.Interface, endpoint.Region))
		}
	}
	slices.Sort(offered)

	text := cmp.Or(strings.Join(offered, ", "), "nothing")
	return redact.Shorten(text, maxCatalogShown)
}
