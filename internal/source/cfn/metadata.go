package cfn

import (
	"context"
	"fmt"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// Metadata returns one resource's. It is for a Source that is not polled, and whose Paths play no part.
func (s *Source) Metadata(ctx context.Context, resource string) (jsondoc.Value, error) {
	primary, err := s.primaryURL()
	if err != nil {
		return jsondoc.Value{}, err
	}

	reply, err := s.failOver(ctx, append([]string{primary}, s.opts.Fallbacks...), resource)
	if err != nil {
		return jsondoc.Value{}, err
	}

	metadata, err := takeField(reply.Body, "Metadata")
	if err == nil {
		metadata, err = follow(metadata, nil)
	}
	if err != nil {
		return jsondoc.Value{}, fmt.Errorf("%s: %w", redact.URL(s.choice.url), err)
	}

	return metadata, nil
}
