package tlspolicy

import (
	"context"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/certfile"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// Bundle returns the system's CAs and the store's as PEM, for other programs, and whether the store
// adds any. If the store fails, its error comes with the system's alone.
func (s *Store) Bundle(ctx context.Context) (bundle []byte, adds bool, err error) {
	var ours trust.Result
	policy, err := s.Current(ctx)
	if err == nil {
		ours = policy.Trust
	}
	all := ours
	if !slices.ContainsFunc(ours.Searched, func(o trust.Origin) bool { return o.Loader == "system" }) {
		// Neither of these loaders can fail.
		all, _ = trust.Union(trust.System(s.opts.Getenv), trust.LoaderFunc(func(context.Context) (trust.Result, error) { return ours, nil })).Load(ctx)
	}
	for _, anchor := range all.Anchors {
		bundle = append(bundle, certfile.Encode(anchor.Certificate)...)
		adds = adds || anchor.Origin.Loader != "system"
	}
	return bundle, adds, err
}
