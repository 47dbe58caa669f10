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

// Name is the collector's, and its document's.
const Name = "request"

// A Source is the request collector.
type Source struct {
	url    string
	client *transport.Client

	// etag identifies the last good reply, or else known does. Last-Modified is no condition: its
	// one-second steps can hide a change.
	etag   string
	known  transport.Known
	result source.Result
	dates  dates
}

// New returns a Source.
func New(url string, client *transport.Client) *Source {
	return &Source{url: url, client: client}
}

// Fetch implements source.Source.
func (s *Source) Fetch(ctx context.Context) (source.Result, error) {
	request := transport.Request{URL: s.url, Known: s.known}
	if s.etag != "" {
		request.Header = http.Header{"If-None-Match": {s.etag}}
	}

	reply, err := s.client.Do(ctx, request)
	if err != nil {
		return source.Result{}, explain(err)
	}

	notModified := reply.Status == http.StatusNotModified && s.etag != ""
	if notModified || reply.Same {
		s.dates.update(reply.Header)

		return s.result, nil
	}

	etag := reply.Header.Get("ETag")
	var known transport.Known
	if etag == "" {
		known = transport.Remember(reply.Body)
	}

	metadata, err := source.TakeObject("the reply from "+redact.URL(s.url), textfile.Decode(reply.Body))
	if err != nil {
		return source.Result{}, err
	}

	s.dates = dates{}
	s.dates.update(reply.Header)

	s.result = source.One(Name, metadata)
	s.result.Dated = s
	s.etag = etag
	s.known = known

	return s.result, nil
}

// explain adds the fix for the refusals that Swift gives a temporary URL.
func explain(err error) error {
	code := problem.CodeOf(err)
	if code != problem.CredentialsRefused && code != problem.NotFound {
		return err
	}

	return problem.New(code, "%w", err).
		WithFix("compare [request] metadata_url with the resource's metadata in Heat; " +
			"a temporary URL stops working when it expires or its object is deleted")
}
