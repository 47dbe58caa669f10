package deploy

import (
	"context"
	"os"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// Notify delivers a result that another program has for d, by the same rules as our own, and records
// that d is answered. It takes no lock, since its caller may be a script that deploy is waiting for.
func (r *Runner) Notify(ctx context.Context, d deployment.Deployment, result jsondoc.Value) error {
	s := newStore(r.Settings)
	_ = s.load() // without the ledger, a tie is only left open

	check := func(polled bool) error {
		newest, _ := r.Metadata.Newest()
		ranking, _ := s.rank(newest.Deployments)
		standing := ranking.Standing(d)

		// A list that nobody has just fetched may be older than d.
		if standing == deployment.Withdrawn && (!polled || !newest.FromHeat()) {
			return nil
		}

		return errorFor(standing)
	}
	confirm := func(ctx context.Context) error {
		if err := r.Metadata.Confirm(ctx); err != nil {
			return err
		}

		return check(true)
	}

	err := check(false)
	if err == nil && s.wasOutdated(d) {
		err = confirm(ctx)
	}
	if err != nil {
		return err
	}

	signal := signal.Signal{Target: signal.TargetOf(d), Result: result, BeforeRenewal: confirm}
	if err := r.Send(ctx, signal); err != nil {
		return err
	}

	err = os.MkdirAll(stateDir(r.Dir), dirMode)
	if err == nil {
		err = durable.Write(s.files(d.ID).notified(), nil, fileMode)
	}
	if err != nil {
		r.Log.Warn("the signal was delivered, but doctor and status will not know that: " + err.Error())
	}

	return nil
}
