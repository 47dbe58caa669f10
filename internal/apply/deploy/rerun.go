package deploy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// rerunPatience is how long Rerun waits for Heat before it goes by the list that it has.
const rerunPatience = 30 * time.Second

// CheckRerun returns why run cannot be run again, or nil.
func (r *Runner) CheckRerun(run Run) error {
	refuse := func(why, fix string) error {
		return &problem.Error{Err: fmt.Errorf("deployment %s is not run again: %s", run.Name, why), Fix: fix}
	}

	switch {
	case run.State == Replaced:
		return refuse("a newer config has replaced it", "name the resource, "+run.Resource+", to run its current one")
	case !run.Current:
		return refuse("Heat no longer lists it", "put it back with a stack update")
	case run.State == Tied:
		return tieProblem()
	case run.State == Running || run.State == Rebooting:
		return refuse("it is still "+run.State, "watch it with `os-collect-config deployments show --follow`")
	case run.Group == deployment.ApplyConfig || run.Group == deployment.Ungrouped:
		return refuse("it is data for the phases", "run them with `os-collect-config collect --once --force`")
	case run.State == Ignored || r.ignores(run.Group):
		return refuse("its group is left to another program", "take it out of [deploy] ignore_groups")
	}

	return nil
}

// Rerun runs one of the given deployments now, and no other. CheckRerun must have passed it.
func (r *Runner) Rerun(ctx context.Context, given listing.Listing, id string) (Outcome, error) {
	s := newSession(r, given)
	if s.IsNested(given) {
		return Outcome{}, errors.New("a deployment cannot have another run again, since deployments never overlap")
	}

	if err := s.store.lock(ctx, func() { s.Log.Info("waiting for another deploy") }); err != nil {
		return Outcome{}, err
	}
	defer s.store.release()

	if err := s.store.load(); err != nil {
		return Outcome{}, err
	}
	s.judge.observe(given)

	at := slices.IndexFunc(given.Deployments, func(d deployment.Deployment) bool { return d.ID == id })
	if at < 0 {
		return Outcome{}, fmt.Errorf("the deployment is not run again: %w", errorFor(deployment.Withdrawn))
	}

	d := given.Deployments[at]
	if err := s.clearForRerun(ctx, d); err != nil {
		return Outcome{}, fmt.Errorf("deployment %s is not run again: %w", d.Name, err)
	}

	s.openRunDir()
	s.courier = newCourier(ctx, s)
	s.notePending(d, s.start(ctx, d))
	s.courier.finish()

	return s.outcome, context.Cause(ctx)
}

// clearForRerun removes d's marker, if nothing stands in the way of a run.
func (s *session) clearForRerun(ctx context.Context, d deployment.Deployment) error {
	for _, other := range s.Statuses(s.given.Deployments) {
		if other.State == Running || other.State == Rebooting {
			return fmt.Errorf("deployment %s is still %s", other.Name, other.State)
		}
	}

	if s.given.FromHeat() {
		limited, cancel := context.WithTimeout(ctx, rerunPatience)
		defer cancel()

		if err := s.Metadata.Confirm(limited); err != nil && ctx.Err() == nil {
			s.Log.Warn("going by the last list that the agent saw, since " + problem.Describe(err))
		}
	}

	if err := errors.Join(context.Cause(ctx), s.judge.check(d), s.holdForStop(ctx)); err != nil {
		return err
	}

	// The store can put back only what it has seen, if the script deletes the folder.
	for _, other := range s.given.Deployments {
		if _, err := s.store.open(other); err != nil {
			return err
		}
	}

	// From here on a crash leaves it pending, so the agent runs it.
	return unusable(s.Dir, durable.Remove(s.store.files(d.ID).marker()))
}
