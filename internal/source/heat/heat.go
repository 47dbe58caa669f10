// Package heat polls Heat's own API with a Keystone token.
package heat

import (
	"context"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/openstack"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A Source is the heat collector.
type Source struct {
	session  *openstack.Session
	resource openstack.Resource
	body     []byte
	result   source.Result
}

// New returns a Source.
func New(session *openstack.Session, resource openstack.Resource) *Source {
	return &Source{session: session, resource: resource}
}

// Fetch implements source.Source.
func (s *Source) Fetch(ctx context.Context) (source.Result, error) {
	reply, err := s.session.Do(ctx, openstack.HeatService, s.resource.Locate("metadata"), transport.Request{Known: s.body})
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
