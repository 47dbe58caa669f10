// Package request polls one URL, usually a Swift temporary URL.
package request

import (
	"context"
	"net/http"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A Source is the request collector.
type Source struct {
	url    string
	client *transport.Client
	// Last-Modified is not used: its one-second steps can hide a change.
	etag   string
	body   []byte // kept only where there is no ETag
	result source.Result
}

// New returns a Source.
func New(url string, client *transport.Client) *Source { return &Source{url: url, client: client} }

// Fetch implements source.Source.
func (s *Source) Fetch(ctx context.Context) (source.Result, error) {
	req := transport.Request{URL: s.url, Known: s.body}
	if s.etag != "" {
		req.Header = http.Header{"If-None-Match": {s.etag}}
	}
	reply, err := s.client.Do(ctx, req)
	if code := problem.CodeOf(err); code == problem.CredentialsRefused || code == problem.NotFound {
		return source.Result{}, problem.New(code, "%w", err).
			WithFix("compare [request] metadata_url with the resource's metadata in Heat; a temporary URL stops working when it expires or its object is deleted")
	} else if err != nil {
		return source.Result{}, err
	}
	if reply.Same || reply.Status == http.StatusNotModified && s.etag != "" {
		return s.result, nil
	}
	value, err := source.ParseObject("the reply from "+redact.URL(s.url), textfile.Decode(reply.Body))
	if err != nil {
		return source.Result{}, err
	}
	if s.etag, s.body = reply.Header.Get("ETag"), nil; s.etag == "" {
		s.body = reply.Body
	}
	s.result = source.One("request", value)
	return s.result, nil
}
