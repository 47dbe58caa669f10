package deploy

import (
	"context"
	"errors"
	"fmt"

	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// A delivery is one result on its way.
type delivery struct {
	*session
	deployment deployment.Deployment
	result     jsondoc.Value
	slots      chan struct{}
	// confirmed says that a poll has shown the deployment as current during this attempt.
	confirmed bool
}

// attempt sends the result if Heat is waiting for it, and records how that went. An error means that
// it is still to be sent.
func (j *delivery) attempt(ctx context.Context, when timing) error {
	j.confirmed = false

	d := j.deployment
	status := deployment.StatusOf(j.result)
	target := signal.TargetOf(d)

	switch {
	case !target.Wanted():
		j.Log.Info("finished deployment "+d.Name+", which wants no signal", "status", status)

	case when == delayed && j.store.files(d.ID).wasNotified():
		j.Log.Info("deployment "+d.Name+" has been signalled through notify", "status", status)

	case j.store.isSettled(d.ID):
		j.repeat(ctx, target, status)

	default:
		if err := j.send(ctx, target, when); err != nil {
			return j.recordFailure(ctx, err)
		}
		j.Log.Info("signalled deployment "+d.Name, "status", status)
		j.tellOfDelivery(d, nil)
	}

	return j.store.update(d.ID, func(r *record) {
		*r = r.withState(Signalled)
		r.Status = status
	})
}

// repeat offers Heat another result for a config that it has one for. That helps only if Heat lost the first,
// so one attempt is enough.
func (j *delivery) repeat(ctx context.Context, target signal.Target, status string) {
	message := "deployment " + j.deployment.Name + " has run again, and Heat already has its earlier result"
	if target.IsStored() {
		j.Log.Info(message+"; this one is not sent, since it would settle the next update", "status", status)

		return
	}

	if err := j.send(ctx, target, delayed); err != nil {
		j.Log.Warn(message+"; this one is not delivered: "+problem.Describe(err), "status", status)

		return
	}

	j.Log.Info(message+"; this one is sent too", "status", status)
}

func (j *delivery) send(ctx context.Context, target signal.Target, when timing) error {
	// No poll is spent on what is known to be obsolete.
	if err := j.judge.check(j.deployment); err != nil {
		return err
	}
	if when == delayed || j.store.wasOutdated(j.deployment) {
		if err := j.confirm(ctx); err != nil {
			return err
		}
	}

	select {
	case j.slots <- struct{}{}:
		defer func() { <-j.slots }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}

	// A script may have run for an hour while nobody polled, or while every poll failed.
	ranking, stale := j.judge.look()
	err := errorFor(ranking.Standing(j.deployment))
	if err == nil && stale {
		j.confirmed = false
		err = j.confirm(ctx)
	}
	if err != nil {
		return err
	}

	// The last attempt may have been an earlier deploy's, so the client knows nothing of it.
	if when == delayed && j.hasTimedOut() {
		ctx = retry.With(ctx, retry.Policy{Slow: true})
	}

	return j.Send(ctx, signal.Signal{Target: target, Result: j.result, BeforeRenewal: j.confirm})
}

// hasTimedOut reports whether the last attempt got no answer in time.
func (j *delivery) hasTimedOut() bool {
	r, _ := j.store.read(j.deployment) // without a record, nothing is known of it

	return r.ErrorCode == string(problem.ConnectionTimeout)
}

// confirm returns nil if a new poll shows the deployment as current.
func (j *delivery) confirm(ctx context.Context) error {
	if !j.confirmed {
		if err := j.Metadata.Confirm(ctx); err != nil {
			return err
		}
		j.confirmed = true
	}

	return j.judge.check(j.deployment)
}

// recordFailure notes why the result is undelivered, and returns that unless Heat does not want it.
func (j *delivery) recordFailure(ctx context.Context, failure error) error {
	if ctx.Err() != nil {
		failure = context.Cause(ctx)
	}

	var kept record
	err := j.store.update(j.deployment.ID, func(r *record) {
		r.Status = deployment.StatusOf(j.result)

		// An attempt that was not made, or not finished, says less than the one before it.
		if r.Error != "" && (ctx.Err() != nil || errors.Is(failure, errObsolete)) {
			return
		}

		*r = r.withState(Unsent)
		if signal.IsRefusal(failure) && !errors.Is(failure, listing.ErrUnconfirmed) {
			r.State = Refused
		}
		if !errors.Is(failure, errObsolete) {
			r.Error = failure.Error()
			r.ErrorCode = string(problem.CodeOf(failure))
			r.Fix = problem.FixOf(failure)
		}
		kept = *r
	})

	if j.unlessObsolete(j.deployment, "is not signalled", failure) == nil {
		return err
	}
	if ctx.Err() == nil {
		j.tellOfDelivery(j.deployment, undeliveredProblem(kept, failure))
	}

	return errors.Join(fmt.Errorf("its result could not be sent: %w", failure), err)
}
