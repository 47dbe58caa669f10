package apply

import (
	"context"

	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
)

// checkInstance returns an error if this guest is a snapshot, and has nothing of its own to run or to
// answer, or given is its original's list. Results are sent only for what is listed, so that stops
// the unsent ones too.
func (a *Applier) checkInstance(ctx context.Context, given listing.Listing) error {
	if !a.MayBeCopy(a.cfg) {
		return nil
	}

	a.planSources(ctx)
	if err := a.planner.Vouch(a.sources, given.Document, a.handover != nil); err != nil {
		return err
	}

	return a.planner.Refusal()
}

// CheckBoot returns an error if this guest is a snapshot, and its boot metadata is its original's.
func (a *Applier) CheckBoot(ctx context.Context) error {
	if !a.MayBeCopy(a.cfg) {
		return nil
	}

	a.planSources(ctx)

	return a.planner.VouchForBoot()
}
