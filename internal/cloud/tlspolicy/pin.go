package tlspolicy

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// A Pin is a CA that is fetched from a URL and known by its fingerprint.
type Pin struct {
	URL string
	// SHA256 is in lower-case hexadecimal.
	SHA256 string
	// Fetch need not verify the server: the fingerprint authenticates what it returns.
	Fetch Fetcher
	// Dir keeps the certificate, so that the CA's host may be down later.
	Dir      string
	ReadOnly bool
}

func (s *Store) loadPinned(ctx context.Context) (trust.Result, error) {
	pin := s.opts.Pin
	origin := trust.Origin{Loader: "pinned", Path: redact.URL(pin.URL)}
	matching := func(data []byte) []trust.Anchor {
		return slices.DeleteFunc(trust.Parse(origin, data).Anchors, func(a trust.Anchor) bool { return a.SHA256() != pin.SHA256 })
	}
	path := filepath.Join(pin.Dir, "pinned-"+pin.SHA256+".pem")
	r := trust.Result{Searched: []trust.Origin{origin}, Inputs: []string{path}}
	kept, _ := textfile.Read(path, certfile.MaxSize) // an unreadable copy is fetched again
	if r.Anchors = matching(kept); len(r.Anchors) > 0 {
		return r, nil
	}
	if len(s.pinned) == 0 {
		data, err := pin.Fetch(ctx, pin.URL)
		if err != nil {
			return r, problem.New(problem.PinFailed, "cannot fetch the CA from [tls] ca_url: %w", err)
		}
		if s.pinned = matching(data); len(s.pinned) == 0 {
			var offered []string
			for _, anchor := range trust.Parse(origin, data).Anchors {
				offered = append(offered, anchor.SHA256())
			}
			return r, problem.New(problem.PinFailed, "no certificate at %s matches [tls] ca_fingerprint %s; it offers %v",
				origin.Path, pin.SHA256, offered[:min(len(offered), 5)]).
				WithFix("ask the cloud's operator for the output of `openssl x509 -noout -fingerprint -sha256 -in CA.pem`")
		}
	}
	if r.Anchors = s.pinned; !pin.ReadOnly {
		err := os.MkdirAll(pin.Dir, 0o777)
		if err == nil {
			err = durable.Write(path, certfile.Encode(s.pinned[0].Certificate), 0o644)
		}
		if err != nil {
			r.Warnings = append(r.Warnings, problem.New(problem.CacheUnusable, "cannot keep the pinned CA: %w", err))
		}
	}
	return r, nil
}
