// Package heat polls Heat's own API with a Keystone token.
package heat

import (
	"context"
	"net/url"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/keystone"
	"github.com/oscollectconfig/os-collect-config/internal/problem"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/transport"
)

// Service is Heat's type in the catalog.
const Service = "orchestration"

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

// A Source is the heat collector.
type Source struct {
	session  *keystone.Session
	resource Resource
	body     []byte
	result   source.Result
}

// New returns a Source.
func New(session *keystone.Session, resource Resource) *Source {
	return &Source{session: session, resource: resource}
}

// Fetch implements source.Source.
func (s *Source) Fetch(ctx context.Context) (source.Result, error) {
	reply, err := s.session.Do(ctx, Service, s.resource.Locate("metadata"), transport.Request{Known: s.body})
	if code := problem.CodeOf(err); reply != nil && (code == problem.NotFound || code == problem.Forbidden) {
		return source.Result{}, problem.New(code, "%w", err).WithFix("check [heat] stack_id and resource_name")
	} else if err != nil {
		return source.Result{}, err
	}
	if reply.Same {
		return s.result, nil
	}
	envelope, err := jsondoc.ParseDepth(reply.Body, jsondoc.MaxDepth+1)
	if err != nil {
		return source.Result{}, problem.New(problem.Malformed, "the reply from Heat: %w", err)
	}
	metadata := envelope.Get("metadata")
	if err := source.WantObject(`"metadata" in the reply from Heat`, metadata); err != nil {
		return source.Result{}, err
	}
	s.body, s.result = reply.Body, source.One("heat", metadata)
	return s.result, nil
}
