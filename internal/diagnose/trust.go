package diagnose

import (
	"context"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
)

// A TrustedCA is one that the agent trusts. Its JSON is an item of `trust list --json`.
type TrustedCA struct {
	Subject  string    `json:"subject"`
	NotAfter time.Time `json:"not_after"`
	SHA256   string    `json:"sha256"`
	Origin   string    `json:"origin"`
}

// Inspect works out the settings that the agent would have, and logs the warnings about them.
func Inspect(ctx context.Context, program plan.Program) (*plan.Planner, error) {
	planner := plan.New(program, plan.Inspect)
	if _, err := planner.Reload(ctx); err != nil {
		return nil, err
	}
	program.WarnAbout(planner.Config())

	return planner, nil
}

// TrustedCAs returns every CA that some source would trust.
func TrustedCAs(ctx context.Context, program plan.Program) ([]TrustedCA, error) {
	planner, err := Inspect(ctx, program)
	if err != nil {
		return nil, err
	}

	all := []TrustedCA{}
	for _, store := range planner.Wiring().TrustInUse() {
		policy, err := store.Current(ctx)
		if err != nil {
			return nil, err
		}

		for _, anchor := range policy.Trust.Anchors {
			found := TrustedCA{
				Subject:  anchor.Certificate.Subject.String(),
				NotAfter: anchor.Certificate.NotAfter.UTC(),
				SHA256:   anchor.SHA256(),
				Origin:   anchor.Origin.String(),
			}
			if !slices.Contains(all, found) {
				all = append(all, found)
			}
		}
	}

	return all, nil
}
