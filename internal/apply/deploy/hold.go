package deploy

import (
	"context"
	"fmt"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// hold returns why d must not start yet, or nil. found is its hook, or nil if it has none.
func (s *session) hold(ctx context.Context, d deployment.Deployment, found hook.Hook) error {
	if err := s.holdForCloudInit(d, found); err != nil {
		return err
	}

	return s.holdForStop(ctx)
}

func (s *session) holdForStop(ctx context.Context) error {
	// What starts now would be cut short. The agent is asked last, since it is the quicker to answer.
	if reason := s.SystemStopping(ctx); reason != "" {
		return &wait{reason: reason, within: s.Interval}
	}
	if s.AgentStopping() {
		return &wait{reason: "the agent has been told to stop", within: s.Interval}
	}

	return nil
}

// holdForCloudInit lets cloud-init install packages, hooks and users before a deployment needs them.
func (s *session) holdForCloudInit(d deployment.Deployment, found hook.Hook) error {
	holdsAll := s.Service && !s.CloudInit.Waiting()
	if !s.CloudInit.Running() || !holdsAll && !hook.IsMissing(found, s.Env) {
		return nil
	}

	now := s.Now()
	var left time.Duration
	err := s.store.changeLedger(func(l *ledger) {
		if !isSameBoot(l.HeldSince, now) {
			l.HeldSince = now
		}
		left = s.CloudInitWait - now.Sub(l.HeldSince)
	})

	switch {
	case err != nil:
		return err

	case left <= 0:
		if s.CloudInitWait > 0 {
			s.Log.Warn(fmt.Sprintf("cloud-init is still running after %s, so deployment %s waits no longer",
				s.CloudInitWait, d.Name))
		}

		return nil

	case holdsAll:
		return &wait{
			reason: reasonCloudInit,
			within: left,
			until:  []string{s.CloudInit.ResultFile(), s.CloudInit.WaitingFile()},
		}
	}

	return &wait{
		reason: fmt.Sprintf("there is no hook for the group %.100q yet, and cloud-init may still install one", d.Group),
		within: min(left, s.Interval),
		until:  []string{s.CloudInit.ResultFile()},
		retry:  true,
	}
}

const reasonCloudInit = "it is held until cloud-init has finished"

func isSameBoot(then, now process.Moment) bool { return !then.IsZero() && then.Boot == now.Boot }
