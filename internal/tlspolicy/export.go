package tlspolicy

import (
	"bytes"
	"context"
	"os"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/textfile"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// Bundle returns the system's CAs and the store's as PEM, for other programs, and whether the store
// adds any. If the store fails, its error comes with the system's alone.
func (s *Store) Bundle(ctx context.Context) (bundle []byte, adds bool, err error) {
	bundle = s.systemBundle(ctx)
	policy, err := s.Current(ctx)
	if err != nil {
		return bundle, false, err
	}
	for _, anchor := range policy.Trust.Anchors {
		if anchor.Origin.Loader == "system" {
			continue
		}
		if text := certfile.Encode(anchor.Certificate); !bytes.Contains(bundle, text) {
			bundle, adds = append(bundle, text...), true
		}
	}
	return bundle, adds, nil
}

// systemBundle copies the distribution's bundle as it is, since parsing it would be a quarter of a
// one-shot run. Any other may be in a form that OpenSSL cannot read, and is written anew.
func (s *Store) systemBundle(ctx context.Context) (bundle []byte) {
	if found, _ := certfile.SystemPaths(s.opts.Getenv); len(found) == 1 && slices.Contains(certfile.DistributionBundles(), found[0]) {
		data, err := textfile.Read(found[0], certfile.MaxSize)
		if info, statErr := os.Stat(found[0]); err == nil && statErr == nil && !textfile.WorldWritable(info) {
			return append(data, '\n')
		}
	}
	system, _ := trust.System(s.opts.Getenv).Load(ctx) // it never fails
	for _, anchor := range system.Anchors {
		bundle = append(bundle, certfile.Encode(anchor.Certificate)...)
	}
	return bundle
}
