// Package cfn polls Heat's CloudFormation-compatible API with signed requests.
package cfn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// Name is the collector's, and its document's.
const Name = "cfn"

// maxHintSize is far more than the one URL that the hint file holds.
const maxHintSize = 4096

// Options configures the source.
type Options struct {
	// URL is the API's. If it is empty, HintFile holds the server's address.
	URL      string
	HintFile string
	// Fallbacks are tried in order when URL does not answer.
	Fallbacks []string
	Stack     string
	// Paths are of the form Resource.Field[.key...].
	Paths     []string
	AccessKey string
	SecretKey string
	// SignatureVersion is "auto", "4" or "2".
	SignatureVersion string
	Client           *transport.Client
	Log              *slog.Logger
}

// A Source is the cfn collector.
type Source struct {
	opts Options
	// signers holds one for each endpoint's URL.
	signers map[string]*signer
	choice  choice
	// described holds each resource's last reply, and result what they gave, so that an unchanged poll
	// parses nothing.
	described map[string]description
	result    source.Result
}

// A description is what is kept of Heat's reply about one resource.
type description struct {
	known transport.Known
	// fields has those that the paths name.
	fields map[string]jsondoc.Value
}

// New returns a Source.
func New(opts Options) *Source {
	return &Source{opts: opts, signers: map[string]*signer{}}
}

// Fetch implements source.Source.
func (s *Source) Fetch(ctx context.Context) (source.Result, error) {
	replies, changed, err := s.describeAll(ctx)
	if err != nil {
		return source.Result{}, err
	}
	if !changed {
		return s.result, nil
	}

	described := map[string]description{}
	for resource, reply := range replies {
		described[resource] = s.described[resource]
		if !reply.Same {
			described[resource] = description{known: transport.Remember(reply.Body), fields: map[string]jsondoc.Value{}}
		}
	}

	var parts []jsondoc.Value
	for _, path := range s.opts.Paths {
		resource, _, _ := strings.Cut(path, ".")

		part, err := s.extract(path, described[resource], replies[resource].Body)
		if err != nil {
			return source.Result{}, fmt.Errorf("%s: path %s: %w", redact.URL(s.choice.url), path, err)
		}
		parts = append(parts, part)
	}

	s.described = described
	s.result = source.One(Name, jsondoc.Merge(parts...))

	return s.result, nil
}

// extract returns the object at path. If d lacks its field, that is first taken from body.
func (s *Source) extract(path string, d description, body []byte) (jsondoc.Value, error) {
	names := strings.Split(path, ".")
	resource := names[0]
	field := names[1]

	if _, taken := d.fields[field]; !taken {
		if s.namesAnotherField(resource, field) {
			body = bytes.Clone(body)
		}

		value, err := takeField(body, field)
		if err != nil {
			return value, err
		}
		d.fields[field] = value
	}

	return follow(d.fields[field], names[2:])
}

func (s *Source) namesAnotherField(resource, field string) bool {
	return slices.ContainsFunc(s.opts.Paths, func(path string) bool {
		names := strings.Split(path, ".")

		return names[0] == resource && names[1] != field
	})
}

// describeAll asks once about each resource in the paths, and returns the replies by resource.
func (s *Source) describeAll(ctx context.Context) (replies map[string]*transport.Reply, changed bool, err error) {
	primary, err := s.primaryURL()
	if err != nil {
		return nil, false, err
	}
	urls := append([]string{primary}, s.opts.Fallbacks...)

	replies = map[string]*transport.Reply{}
	for _, path := range s.opts.Paths {
		resource, _, _ := strings.Cut(path, ".")
		if replies[resource] != nil {
			continue
		}

		reply, err := s.failOver(ctx, urls, resource)
		if err != nil {
			return nil, false, err
		}

		replies[resource] = reply
		changed = changed || !reply.Same
	}

	return replies, changed, nil
}

// primaryURL returns the configured URL, or else the one that the hint file gives now.
func (s *Source) primaryURL() (string, error) {
	if s.opts.URL != "" {
		return s.opts.URL, nil
	}

	hint, err := readHint(s.opts.HintFile)
	if err != nil {
		return "", problem.New(problem.SettingsIncomplete,
			"[cfn] metadata_url is not set, and the hint file %s is of no use: %w", s.opts.HintFile, err).
			WithFix("set [cfn] metadata_url")
	}

	return hint, nil
}

// readHint returns the API's URL. The file's own may or may not end in /v1/.
func readHint(path string) (string, error) {
	data, err := textfile.Read(path, maxHintSize)
	if err != nil {
		return "", err
	}

	hint := strings.TrimSpace(string(textfile.Decode(data)))
	if _, err := transport.ParseURL(hint); err != nil {
		return "", err
	}

	return EndpointAt(hint), nil
}

// EndpointAt returns the API's URL at a server whose own may or may not end in /v1/. It leaves "" as it is.
func EndpointAt(server string) string {
	if server == "" {
		return ""
	}

	return strings.TrimSuffix(strings.TrimRight(server, "/"), "/v1") + "/v1/"
}

// SeenAs returns the host that Heat believes it was asked for, and the host that we sign. They
// differ behind a front end that rewrites Host.
func (s *Source) SeenAs(ctx context.Context) (seen, signed string, err error) {
	root, err := transport.ParseURL(s.choice.url)
	if err != nil {
		return "", "", err
	}

	// The API's root needs no signature, and lists its versions with links built from Host.
	root.Path = strings.TrimSuffix(strings.TrimRight(root.Path, "/"), "/v1") + "/"
	root.RawPath = ""
	reply, err := s.opts.Client.Do(ctx, transport.Request{URL: root.String()})
	if reply == nil { // err alone says little: the list comes with the status 300
		return "", "", err
	}

	versions, _ := jsondoc.Parse(reply.Body)
	for version := range versions.Get("versions").Items() {
		for link := range version.Get("links").Items() {
			if self, err := transport.ParseURL(link.Get("href").Text()); err == nil {
				return transport.HostHeader(self), transport.HostHeader(root), nil
			}
		}
	}

	return "", "", errors.New("the API's root does not list its versions")
}
