package results

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

const (
	// freshTime is how long a poll stays good enough to send by.
	freshTime = 2 * time.Second
	// longestPollWait is how long a retry waits for one of the service's own polls before it asks for one. That
	// covers the default polling interval.
	longestPollWait = 40 * time.Second
	// listTimeout bounds a request for the list to Heat's API, which a guest may have no route to. After a failure,
	// a list that lags is good enough for listPause.
	listTimeout = 20 * time.Second
	listPause   = time.Minute
)

// A Poll is one attempt to fetch the host's list.
type Poll struct {
	// Began is zero if only List is news, as when it was read from the cache.
	Began time.Time
	Err   error
	// List is nil if it is the same as before.
	List *List
}

// A fetch is when a list was asked for, and how that ended.
type fetch struct {
	began, ended time.Time
	err          error
	// askedAt is when we last wanted a new one.
	askedAt time.Time
}

func (f fetch) isUnderWay() bool { return !f.askedAt.IsZero() && f.began.Before(f.askedAt) }

// A trueList is the list that Heat's API gave, which never lags.
type trueList struct {
	fetch
	deployments []deployment.Deployment
	// project is that of the login which asked.
	project string
}

// covers reports whether the list would have e if Heat did. A login sees only the deployments of its own stack.
func (l trueList) covers(e *entry) bool {
	isOfSameStack := func(d deployment.Deployment) bool {
		return d.HeatInputs()["deploy_stack_id"] == e.target().Resource.Stack
	}
	isOfSameProject := l.project != "" && l.project == e.target().Login.ProjectID

	return l.err == nil && (isOfSameProject || slices.ContainsFunc(l.deployments, isOfSameStack))
}

// A confirmation says that a fresh list has shown a config as current. Only confirm makes one, and send needs one.
type confirmation struct{ *entry }

// Observe takes in a poll of the host's list.
func (m *Manager) Observe(poll Poll) {
	m.mu.Lock()
	defer m.mu.Unlock()

	m.observePoll(poll)

	hasChanged := m.isOpen && m.hasFolderChanged()
	if hasChanged {
		m.rescan()
	}

	// Nearly every poll finds the Manager at rest.
	if poll.List != nil || hasChanged || !m.isOpen || m.waiting.reason != "" || len(m.sessions) > 0 {
		m.update()
	}
}

func (m *Manager) observePoll(poll Poll) {
	if poll.List != nil && !poll.List.isSameAs(m.list) {
		m.list = *poll.List
		m.command.isListNew = true
		if m.isOpen {
			m.relistAll()
		}
	}
	if poll.Began.IsZero() {
		return
	}

	m.polled = fetch{began: poll.Began, ended: time.Now(), err: poll.Err, askedAt: m.polled.askedAt}
	for _, e := range m.entries {
		switch {
		case e.State != Running || poll.Err != nil:
		case e.isObsolete() && isGone(e.record, m.list):
			e.run.obsoletePolls++
		default:
			e.run.obsoletePolls = 0
			e.run.isWithdrawn = false
		}
	}
}

// requestPoll has the host poll, unless a poll that we asked for is still to come.
func (m *Manager) requestPoll() {
	if m.polled.isUnderWay() {
		return
	}
	m.polled.askedAt = time.Now()

	if m.Poll == nil {
		m.Agent.RequestPoll()

		return
	}

	poll, began := m.Poll, m.polled.askedAt
	m.inBackground(func() func() {
		list, err := poll(m.ctx)
		if err != nil {
			return func() { m.observePoll(Poll{Began: began, Err: err}) }
		}

		return func() { m.observePoll(Poll{Began: began, List: &list}) }
	})
}

// awaitPoll returns the error of a poll that begins after the call. The caller holds the mutex.
func (m *Manager) awaitPoll(ctx context.Context) error {
	since := time.Now()
	err := m.await(ctx, func() bool {
		if m.polled.began.Before(since) {
			m.requestPoll()

			return false
		}

		return true
	})
	if err != nil {
		return err
	}

	return unconfirmed(m.polled.err)
}

// requestTrueList asks Heat's API for the list, with e's login or the server's.
func (m *Manager) requestTrueList(e *entry, then func()) {
	m.isListing = true

	heat, target, began := m.Heat, *e.target(), time.Now()
	m.inBackground(func() func() {
		ctx, cancel := context.WithTimeout(m.ctx, listTimeout)
		defer cancel()

		list, err := heat.List(ctx, target)

		return func() {
			if err != nil && !errors.Is(err, signal.ErrNoLogin) {
				m.Log.Debug("Heat's API gives no list of deployments: " + err.Error())
			}

			m.trueList = trueList{deployments: list, project: target.Login.ProjectID}
			m.trueList.fetch = fetch{began: began, ended: time.Now(), err: err}
			m.isListing = false
			if !m.trueList.covers(e) {
				e.attempts.listFailedAt = time.Now()
			}
			then()
		}
	})
}

// isFresh reports whether f may confirm e's result. It must have begun after the last batch was sent, since Heat
// acts on our signals, and either just now or after the result existed.
func (m *Manager) isFresh(now *situation, f fetch, e *entry) bool {
	reacted := now.clock.Add(now.reactionLeft(e))
	if f.began.Before(m.lastBatch) || f.began.Before(reacted) || f.began.IsZero() {
		return false
	}

	isForResult := !f.began.Before(e.attempts.readySince) && now.clock.Sub(f.ended) <= freshTime

	return isForResult || now.clock.Sub(f.began) <= freshTime
}

// confirm returns a confirmation if a fresh list shows e as current, and an error if no list can. With neither, it
// has asked for a list, or waits for the service's next poll.
func (m *Manager) confirm(now *situation, e *entry) (*confirmation, error) {
	if !e.isPolled {
		return &confirmation{entry: e}, nil // the caller's own file is all there is to go by
	}

	if m.isFresh(now, m.trueList.fetch, e) && m.trueList.covers(e) {
		return m.confirmByTrueList(e)
	}

	due := e.attempts.dueAt()
	pollsFail := m.polled.err != nil && (m.Poll == nil && !e.attempts.isUrgent || !m.polled.began.Before(due))
	if now.listIsHeats && (pollsFail || now.listLags) && m.mayAskTrueList(now, e) {
		if !m.isListing && m.isTimeToAsk(now, e) {
			m.requestTrueList(e, func() {})
		}

		return nil, nil
	}

	switch {
	case pollsFail:
		return nil, unconfirmed(m.polled.err)

	case m.polled.err == nil && m.isFresh(now, m.polled, e):
		return &confirmation{entry: e}, nil

	// Errors never make polling faster, so a retry goes with the service's next poll.
	case e.attempts.count > 0 && !e.attempts.isUrgent && m.Poll == nil && now.clock.Sub(due) < longestPollWait:
		m.wakeAt(due.Add(longestPollWait))

	case m.isTimeToAsk(now, e):
		m.requestPoll()
	}

	return nil, nil
}

// mayAskTrueList reports whether Heat's API has not just failed to give a list that covers e.
func (m *Manager) mayAskTrueList(now *situation, e *entry) bool {
	last := m.trueList
	isSameLogin := last.project == e.target().Login.ProjectID
	hasFailed := !last.ended.IsZero() && isSameLogin && !last.covers(e) && now.clock.Sub(last.ended) < listPause

	// Another login may have asked since.
	hasFailed = hasFailed || now.clock.Sub(e.attempts.listFailedAt) < listPause

	// With no login of its own, a deployment would have a Keystone that is failing asked for the server's.
	hasLogin := e.target().Login.AuthURL != "" || now.listLags

	return hasLogin && !hasFailed
}

// isTimeToAsk spaces the lists that a burst of results asks for. The last result of a burst does not wait, unless a
// signal is on its way, whose answer would outdate the list.
func (m *Manager) isTimeToAsk(now *situation, e *entry) bool {
	// A long list takes time to fetch and to rank.
	const pollsShare = 50
	spacing := max(m.MinPause, pollsShare*m.polled.ended.Sub(m.polled.began))

	at := m.lastBatch.Add(min(spacing, freshTime))
	if e.notified.IsSet() || !m.isInBurst(now) && m.sending == 0 || !now.clock.Before(at) {
		return true
	}

	m.wakeAt(at)
	m.isSpacing = true

	return false
}

func (m *Manager) confirmByTrueList(e *entry) (*confirmation, error) {
	ranking := deployment.Rank(m.trueList.deployments, m.ledger.Sightings)
	standing := ranking.Standing(*e.d)

	// The signal of a DELETE would go to whichever config has the resource's name by now.
	if successor, found := ranking.Successor(*e.d); found && e.d.IsDelete() && !e.target().IsStored() {
		if known := m.byID[successor.ID]; known == nil || known.isAwaited() {
			standing = deployment.Replaced
		}
	}

	if standing == deployment.Current {
		return &confirmation{entry: e}, nil
	}

	return nil, problem.New(problem.SignalUnconfirmed, "the polled list has it, but Heat's own shows that %w",
		errorFor(standing)).WithFix("wait for the metadata to catch up")
}

// unconfirmed explains a result that is held because a poll has failed. It returns nil for nil.
func unconfirmed(pollErr error) error {
	if pollErr == nil {
		return nil
	}

	return problem.New(problem.SignalUnconfirmed,
		"it is held only because polls fail, and no poll has shown that Heat still waits for it: %w", pollErr)
}
