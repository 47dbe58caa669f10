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

// Name is the collector's, and its document's.
const Name = "heat"

// A Source is the heat collector.
type Source struct {
	session  *openstack.Session
	resource openstack.Resource
	// known is the last good reply, and result what it gave, so that an unchanged poll parses nothing.
	known  transport.Known
	result source.Result
}

// New returns a Source.
func New(session *openstack.Session, resource openstack.Resource) *Source {
	return &Source{session: session, resource: resource}
}

// Fetch implements source.Source.
func (s *Source) Fetch(ctx context.Context) (source.Result, error) {
	request := transport.Request{Known: s.known}
	reply, err := s.session.Do(ctx, openstack.HeatService, s.resource.Locate("metadata"), request)
	if err != nil {
		return source.Result{}, explain(reply, err)
	}
	if reply.Same {
		return s.result, nil
	}

	known := transport.Remember(reply.Body)
	envelope, err := jsondoc.TakeEnvelope(reply.Body, 1)
	if err != nil {
		return source.Result{}, problem.New(problem.Malformed, "the reply from Heat: %w", err)
	}

	metadata := envelope.Get("metadata")
	if err := source.WantObject(`"metadata" in the reply from Heat`, metadata); err != nil {
		return source.Result{}, err
	}

	s.known = known
	s.result = source.One(Name, metadata)

	return s.result, nil
}

// explain adds the fix for a refusal by Heat. reply is nil if it was Keystone that refused.
func explain(reply *transport.Reply, err error) error {
	code := problem.CodeOf(err)
	if reply != nil && (code == problem.NotFound || code == problem.Forbidden) {
		return problem.New(code, "%w", err).WithFix("check [heat] stack_id and resource_name")
	}

	return err
}
