// Package cfn polls Heat's CloudFormation-compatible API with signed requests.
package cfn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// Options configures the source.
type Options struct {
	// URL is the API's. If it is empty, HintFile holds the server's address.
	URL, HintFile string
	// Fallbacks are tried in order when URL does not answer.
	Fallbacks []string
	Stack     string
	// Paths are of the form Resource.Field[.key...].
	Paths                []string
	AccessKey, SecretKey string
	// SignatureVersion is "auto", "4" or "2".
	SignatureVersion string
	Client           *transport.Client
	Log              *slog.Logger
}

// A Source is the cfn collector.
type Source struct {
	opts    Options
	signers map[string]*signer
	choice  choice
	// bodies holds each resource's last reply, and result what they gave, so that an unchanged poll
	// parses nothing.
	bodies map[string][]byte
	result source.Result
}

// New returns a Source.
func New(opts Options) *Source { return &Source{opts: opts, signers: map[string]*signer{}} }

// Fetch implements source.Source.
func (s *Source) Fetch(ctx context.Context) (source.Result, error) {
	primary, err := s.primary()
	if err != nil {
		return source.Result{}, err
	}
	bodies, same := map[string][]byte{}, true
	for _, path := range s.opts.Paths {
		resource, _, _ := strings.Cut(path, ".")
		if bodies[resource] != nil {
			continue
		}
		reply, err := s.failOver(ctx, append([]string{primary}, s.opts.Fallbacks...), resource)
		if err != nil {
			return source.Result{}, err
		}
		bodies[resource], same = reply.Body, same && reply.Same
	}
	if same {
		return s.result, nil
	}
	var parts []jsondoc.Value
	for _, path := range s.opts.Paths {
		keys := strings.Split(path, ".")
		part, err := extract(bodies[keys[0]], keys[1], keys[2:])
		if err != nil {
			return source.Result{}, fmt.Errorf("%s: path %s: %w", redact.URL(s.choice.url), path, err)
		}
		parts = append(parts, part)
	}
	s.bodies, s.result = bodies, source.One("cfn", jsondoc.Merge(parts...))
	return s.result, nil
}

// primary returns the configured URL, or else the one that the hint file gives now.
func (s *Source) primary() (string, error) {
	if s.opts.URL != "" {
		return s.opts.URL, nil
	}
	data, err := textfile.Read(s.opts.HintFile, 4096)
	hint := strings.TrimRight(strings.TrimSpace(string(textfile.Decode(data))), "/")
	if err == nil {
		_, err = transport.ParseURL(hint)
	}
	if err != nil {
		return "", problem.New(problem.SettingsIncomplete, "[cfn] metadata_url is not set, and the hint file %s is of no use: %w", s.opts.HintFile, err).
			WithFix("set [cfn] metadata_url")
	}
	return strings.TrimSuffix(hint, "/v1") + "/v1/", nil
}

// SeenAs returns the host that Heat believes it was asked for, and the host that we sign. They
// differ behind a front end that rewrites Host.
func (s *Source) SeenAs(ctx context.Context) (seen, signed string, err error) {
	address, err := transport.ParseURL(s.choice.url)
	if err != nil {
		return "", "", err
	}
	// The API's root needs no signature, and lists its versions with links built from Host.
	address.Path, address.RawPath = strings.TrimSuffix(strings.TrimRight(address.Path, "/"), "/v1")+"/", ""
	reply, err := s.opts.Client.Do(ctx, transport.Request{URL: address.String()})
	if reply == nil {
		return "", "", err
	}
	versions, _ := jsondoc.Parse(reply.Body)
	for version := range versions.Get("versions").Items() {
		for link := range version.Get("links").Items() {
			if self, err := transport.ParseURL(link.Get("href").Text()); err == nil {
				return transport.HostHeader(self), transport.HostHeader(address), nil
			}
		}
	}
	return "", "", errors.New("the API's root does not list its versions")
}
