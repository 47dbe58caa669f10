package openstack

import (
	"net/url"
	"strings"
)

// HeatService is Heat's type in the catalog.
const HeatService = "orchestration"

// A Resource is one resource of a stack.
type Resource struct {
	// Stack is "name/uuid", or either alone.
	Stack string
	Name  string
}

// Locate returns a function that gives the URL of the resource's action at an endpoint.
func (r Resource) Locate(action string) func(endpoint string) string {
	parts := strings.SplitN(r.Stack, "/", 2)
	parts = append(parts, "resources", r.Name, action)

	path := "/stacks"
	for _, part := range parts {
		path += "/" + url.PathEscape(part)
	}

	return func(endpoint string) string { return endpoint + path }
}

// LocateDeployments returns a function that gives the URL of a server's list of deployments at an endpoint.
func LocateDeployments(serverID string) func(endpoint string) string {
	return func(endpoint string) string {
		return endpoint + "/software_deployments/metadata/" + url.PathEscape(serverID)
	}
}
