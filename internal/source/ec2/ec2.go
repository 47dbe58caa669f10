// Package ec2 reads the EC2-style metadata from the config drive or the metadata service.
package ec2

import (
	"context"
	"log/slog"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/guest/configdrive"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// Name is the collector's, and its document's.
const Name = "ec2"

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
	opts   Options
	result source.Result
}

// New returns a Source.
func New(opts Options) *Source { return &Source{opts: opts} }

// Fetch implements source.Source.
func (s *Source) Fetch(ctx context.Context) (source.Result, error) {
	if s.result.Documents != nil {
		return s.result, nil
	}

	metadata, err := s.readDrive()
	if err != nil {
		if !textfile.IsAbsent(err) {
			logging.WarnOnce(s.opts.Log, "ec2: asking the metadata service instead: "+err.Error())
		}
		if s.opts.Cached() {
			return source.Result{NoNews: true}, nil
		}

		metadata, err = s.readService(ctx)
	}
	if err != nil {
		return source.Result{}, err
	}

	s.result = source.One(Name, metadata)

	return s.result, nil
}

func (s *Source) readDrive() (jsondoc.Value, error) {
	data, device, err := configdrive.Read(s.opts.Drives, configdrive.EC2Metadata, s.opts.MaxSize)
	if err != nil {
		return jsondoc.Value{}, err
	}

	return source.ParseObject(configdrive.EC2Metadata+" on the config drive "+device, data)
}

func (s *Source) readService(ctx context.Context) (jsondoc.Value, error) {
	root := strings.TrimRight(s.opts.URL, "/") + "/"
	w := walker{client: s.opts.Client, maxSize: s.opts.MaxSize}
	w.token = w.askForToken(ctx, root)

	return w.readFolder(ctx, root, 0)
}
