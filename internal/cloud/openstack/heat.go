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
	Stack, Name string
}

// Locate returns a function that gives the URL of the resource's action at an endpoint.
func (r Resource) Locate(action string) func(endpoint string) string {
	path := "/stacks"
	for _, part := range append(strings.SplitN(r.Stack, "/", 2), "resources", r.Name, action) {
		path += "/" + url.PathEscape(part)
	}
	return func(endpoint string) string { return endpoint + path }
}
