// Package ec2 reads the EC2-style metadata from the config drive or the metadata service.
package ec2

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/guest/configdrive"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

const (
	// A real tree has some dozens of entries, three levels deep.
	maxEntries = 2000
	maxDepth   = 16
	// tokenPatience is short because a network that does not pass the token request drops it silently.
	tokenPatience = 2 * time.Second
)

// Options configures the source.
type Options struct {
	URL     string
	Drives  []string
	MaxSize int64
	// Cached reports whether the service's answer was already saved since the machine booted.
	Cached func() bool
	// Client must not use a proxy.
	Client *transport.Client
	Log    *slog.Logger
}

// A Source is the ec2 collector. The data does not change, so it is fetched once.
type Source struct {
	opts    Options
	result  source.Result
	skipped string // the last complaint about the config drive
}

// New returns a Source.
func New(opts Options) *Source { return &Source{opts: opts} }

// Fetch implements source.Source.
func (s *Source) Fetch(ctx context.Context) (source.Result, error) {
	if s.result.Documents != nil {
		return s.result, nil
	}
	value, driveErr := s.fromDrive()
	if driveErr == nil {
		s.result = source.One("ec2", value)
		return s.result, nil
	}
	if !textfile.IsAbsent(driveErr) && driveErr.Error() != s.skipped {
		s.skipped = driveErr.Error()
		s.opts.Log.Warn("ec2: asking the metadata service instead: " + s.skipped)
	}
	if s.opts.Cached() {
		return source.Result{NoNews: true}, nil
	}
	root := strings.TrimRight(s.opts.URL, "/") + "/"
	w := walker{client: s.opts.Client, budget: s.opts.MaxSize, limit: s.opts.MaxSize}
	w.offerToken(ctx, root)
	value, err := w.folder(ctx, root, 0)
	if err != nil {
		return source.Result{}, err
	}
	s.result = source.One("ec2", value)
	return s.result, nil
}

func (s *Source) fromDrive() (jsondoc.Value, error) {
	data, device, err := configdrive.Read(s.opts.Drives, configdrive.EC2Metadata, s.opts.MaxSize)
	if err != nil {
		return jsondoc.Value{}, err
	}
	return source.ParseObject(configdrive.EC2Metadata+" on the config drive "+device, data)
}

type walker struct {
	client        *transport.Client
	request       transport.Request
	entries       int
	budget, limit int64
}

// offerToken gets an IMDSv2 token, if the service gives them.
func (w *walker) offerToken(ctx context.Context, root string) {
	ctx, cancel := context.WithTimeout(retry.With(ctx, retry.Policy{}), tokenPatience)
	defer cancel()
	base, err := url.Parse(root)
	if err != nil {
		return
	}
	tokenURL := base.ResolveReference(&url.URL{Path: "/latest/api/token"})
	if prefix, _, ok := strings.Cut(base.Path, "/latest/"); ok {
		tokenURL.Path = prefix + tokenURL.Path
	}
	reply, err := w.client.Do(ctx, transport.Request{
		Method: http.MethodPut, URL: tokenURL.String(), Header: http.Header{"X-Aws-Ec2-Metadata-Token-Ttl-Seconds": {"300"}},
	})
	if err != nil {
		return
	}
	if token := strings.TrimSpace(string(reply.Body)); token != "" && len(token) < 4096 && redact.Printable(token) == token {
		w.request = transport.Request{Header: http.Header{"X-Aws-Ec2-Metadata-Token": {token}}, Secrets: []string{token}}
	}
}

func (w *walker) get(ctx context.Context, address string) (string, error) {
	req := w.request
	req.URL = address
	reply, err := w.client.Do(ctx, req)
	if err != nil {
		return "", err
	}
	if w.budget -= int64(len(reply.Body)); w.budget < 0 {
		return "", problem.New(problem.TooLarge, "the metadata service's tree is %w", textfile.TooLarge(w.limit))
	}
	return string(reply.Body), nil
}

// folder reads a listing, in which "name/" is a folder and "0=name" is the folder "0".
func (w *walker) folder(ctx context.Context, address string, depth int) (jsondoc.Value, error) {
	listing, err := w.get(ctx, address)
	if err != nil {
		return jsondoc.Value{}, err
	}
	if strings.HasPrefix(strings.TrimSpace(listing), "<") {
		return jsondoc.Value{}, problem.New(problem.Malformed, "%s: the reply is an HTML page, not a listing", redact.URL(address))
	}
	var members []jsondoc.Member
	for line := range strings.Lines(listing) {
		line = strings.TrimRight(line, "\r\n")
		name, _, isIndexed := strings.Cut(line, "=")
		name, isFolder := strings.CutSuffix(name, "/")
		if name == "" || name == "." || name == ".." {
			continue
		}
		if w.entries++; w.entries > maxEntries || depth > maxDepth {
			return jsondoc.Value{}, problem.New(problem.TooLarge, "the metadata service's tree passes the limit of %d entries or %d levels", maxEntries, maxDepth)
		}
		var value jsondoc.Value
		if child := address + url.PathEscape(name); isFolder || isIndexed {
			value, err = w.folder(ctx, child+"/", depth+1)
		} else {
			var text string
			text, err = w.get(ctx, child)
			value = jsondoc.NewString(text)
		}
		if err != nil {
			return value, err
		}
		members = append(members, jsondoc.Member{Key: name, Value: value})
	}
	return jsondoc.NewObject(members...), nil
}
