package diagnose

import (
	"context"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
)

// A TrustedCA is one that the agent trusts. Its JSON is an item of `trust list --json`.
type TrustedCA struct {
	Subject  string    `json:"subject"`
	NotAfter time.Time `json:"not_after"`
	SHA256   string    `json:"sha256"`
	Origin   string    `json:"origin"`

	loader string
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

	return casInUse(ctx, planner.Wiring())
}

func casInUse(ctx context.Context, wiring *plan.Wiring) ([]TrustedCA, error) {
	all := []TrustedCA{}
	seen := map[TrustedCA]bool{}
	for _, store := range wiring.TrustInUse() {
		store.IncludeSystem()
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
				loader:   anchor.Origin.Loader,
			}
			if !seen[found] {
				seen[found] = true
				all = append(all, found)
			}
		}
	}

	return all, nil
}
