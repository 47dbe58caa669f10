package results

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A Notice is a result that another program has for a deployment.
type Notice struct {
	// Deployment and Result are JSON, and Result has been through deployment.ForHeat.
	Deployment string
	Result     string
	// RetryTime is how long a passing fault is retried.
	RetryTime time.Duration
}

// notify takes a Notice, and returns once Heat has its result or it is clear why not.
func (m *Manager) notify(ctx context.Context, notice Notice) (struct{}, error) {
	value, valueErr := jsondoc.Parse([]byte(notice.Deployment))
	result, resultErr := jsondoc.Parse([]byte(notice.Result))
	if err := errors.Join(valueErr, resultErr); err != nil {
		return struct{}{}, err
	}

	m.mu.Lock()
	defer m.mu.Unlock()

	e, err := m.findNotified(ctx, deployment.New(value))
	if err != nil {
		return struct{}{}, err
	}
	defer m.forgetNotified(e)

	if !e.hasResult() && !e.wasNotified && e.State != Signalled && !e.Settled {
		e.notified = result
		e.setVerdict(*e.d, result)
		e.attempts = attempts{readySince: time.Now()}
		_ = m.save(e, unsavedNotified|unsavedRecord)
	} else if e.Status != "" && e.hasFailed() != deployment.HasFailed(*e.d, result) {
		return struct{}{}, fmt.Errorf(
			"deployment %s already has a result, with status %s, and Heat takes only the first", e.d.Name, e.Status)
	}

	return struct{}{}, m.awaitDelivery(ctx, e, notice.RetryTime)
}

// findNotified returns the entry of d, unless Heat does not wait for it.
func (m *Manager) findNotified(ctx context.Context, d deployment.Deployment) (*entry, error) {
	// The list may well be older than d.
	if m.byID[d.ID] == nil && !m.isListed[d.ID] {
		if err := m.awaitPoll(ctx); err != nil {
			return nil, err
		}
	}

	if m.byID[d.ID] == nil && m.isListed[d.ID] {
		m.notifiedOnly = append(m.notifiedOnly, d)
		m.relistAll()
	}
	if e := m.byID[d.ID]; e != nil {
		return e, errorFor(e.standing)
	}

	standing := deployment.Rank(m.list.Deployments, m.ledger.Sightings).Standing(d)
	if standing == deployment.Replaced || m.list.FromHeat() {
		return nil, errorFor(standing)
	}

	// With no list from Heat, the caller's file is all there is to go by.
	m.notifiedOnly = append(m.notifiedOnly, d)
	m.relistAll()

	return m.byID[d.ID], nil
}

func (m *Manager) forgetNotified(e *entry) {
	m.notifiedOnly = slices.DeleteFunc(m.notifiedOnly, func(d deployment.Deployment) bool { return d.ID == e.d.ID })
}

func (m *Manager) awaitDelivery(ctx context.Context, e *entry, retryTime time.Duration) error {
	if !e.hasResult() {
		m.Log.Info("Heat already has a result for deployment " + e.d.Name + ", so nothing is sent")

		return nil
	}

	e.hurry(retryTime)
	m.update()

	var held error
	err := m.await(ctx, func() bool {
		now := m.situation(m.isAttended())
		next := now.nextSignal(e)

		// The deployment that it waits for may be one that runs only after the caller.
		waitsForRun := next.behind != nil && !next.behind.hasResult() && next.behind.QueuedFor == 0
		if waitsForRun || next.code == problem.DeploymentTied {
			held = now.explain(e, next)
		}

		return held != nil || !e.attempts.isUrgent || e.isObsolete() && !e.attempts.busy
	})

	switch {
	case !e.hasResult():
		return nil
	case held != nil:
		return held
	case e.isObsolete():
		return errorFor(e.standing)
	case errors.Is(err, errHostGone):
		return err
	}

	return cmp.Or(e.attempts.err, err)
}

// noteSignal says that a wait condition has been signalled, so that a change is likely.
func (m *Manager) noteSignal(context.Context, struct{}) (struct{}, error) {
	m.change(func() { m.hasSignalled = true })

	return struct{}{}, nil
}
