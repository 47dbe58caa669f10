package tlspolicy

import (
	"context"
	"crypto/x509"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// maxFingerprintsShown keeps a whole bundle at the URL from filling the log.
const maxFingerprintsShown = 5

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

// loadPinned returns the pinned CA from its copy on disk, from memory, or failing both from its URL.
func (s *Store) loadPinned(ctx context.Context) (trust.Result, error) {
	pin := s.opts.Pin
	result := trust.Result{Searched: []trust.Origin{pin.origin()}, Inputs: []string{pin.path()}}

	kept, _ := textfile.Read(pin.path(), certfile.MaxSize) // an unreadable copy is fetched again
	result.Anchors, _ = pin.match(kept)
	if len(result.Anchors) > 0 {
		return result, nil
	}

	if len(s.pinned) == 0 {
		fetched, err := pin.fetch(ctx)
		if err != nil {
			return result, err
		}
		s.pinned = fetched
	}
	result.Anchors = s.pinned

	if err := pin.keep(s.pinned[0].Certificate); err != nil {
		warning := problem.New(problem.CacheUnusable, "cannot keep the pinned CA: %w", err)
		result.Warnings = append(result.Warnings, warning)
	}
	return result, nil
}

func (pin Pin) origin() trust.Origin {
	return trust.Origin{Loader: "pinned", Path: redact.URL(pin.URL)}
}

func (pin Pin) path() string {
	return filepath.Join(pin.Dir, "pinned-"+pin.SHA256+".pem")
}

// match returns the certificates in data that have the fingerprint, and the fingerprints of the rest.
func (pin Pin) match(data []byte) (matching []trust.Anchor, others []string) {
	for _, anchor := range trust.Parse(pin.origin(), data).Anchors {
		if fingerprint := anchor.SHA256(); fingerprint == pin.SHA256 {
			matching = append(matching, anchor)
		} else {
			others = append(others, fingerprint)
		}
	}
	return matching, others
}

func (pin Pin) fetch(ctx context.Context) ([]trust.Anchor, error) {
	data, err := pin.Fetch(ctx, pin.URL)
	if err != nil {
		return nil, problem.New(problem.PinFailed, "cannot fetch the CA from [tls] ca_url: %w", err)
	}

	matching, others := pin.match(data)
	if len(matching) == 0 {
		others = others[:min(len(others), maxFingerprintsShown)]
		return nil, problem.New(problem.PinFailed, "no certificate at %s matches [tls] ca_fingerprint %s; it offers %v",
			pin.origin().Path, pin.SHA256, others).
			WithFix("ask the cloud's operator for the output of `openssl x509 -noout -fingerprint -sha256 -in CA.pem`")
	}
	return matching, nil
}

func (pin Pin) keep(ca *x509.Certificate) error {
	if pin.ReadOnly {
		return nil
	}

	if err := os.MkdirAll(pin.Dir, 0o755); err != nil {
		return err
	}
	return durable.Write(pin.path(), certfile.Encode(ca), 0o644)
}
