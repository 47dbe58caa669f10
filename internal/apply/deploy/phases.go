package deploy

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// Phases says what refresh does in this image.
type Phases struct {
	// Deploys and Reports say that those built-in steps are in their places.
	Deploys bool
	Reports bool
	// ReportScript is the installed script that takes the place of the report, or "".
	ReportScript string
	// HasScripts says that the image has phase scripts of its own, which may apply anything.
	HasScripts bool
	// IsPython says that the Python program runs the phases. It has no built-in steps.
	IsPython bool
}

// isForPhases reports whether d's config is data for templates and phase scripts.
func (s Settings) isForPhases(d deployment.Deployment) bool {
	isData := d.Group == deployment.Ungrouped || d.Group == deployment.ApplyConfig

	return isData && d.Value.Kind() == jsondoc.Object && !slices.Contains(s.IgnoreGroups, d.Group)
}

// followsPhases reports whether we signal d although no hook runs it.
func (r *Runner) followsPhases(d deployment.Deployment) bool {
	mayBeTheirs := lacksGroup(d) && r.Phases.HasScripts

	return r.Phases.Reports && r.isForPhases(d) && !mayBeTheirs
}

// isCompleted reports whether TripleO's script has signalled d.
func (s Settings) isCompleted(d deployment.Deployment) bool {
	marked, _ := durable.Exists(filepath.Join(s.CompletedDir, d.ID))

	return marked && s.CompletedDir != ""
}

// read returns d's record in s, and counts what the image's own scripts have signalled.
func (r *Runner) read(s *store, d deployment.Deployment) (record, error) {
	kept, err := s.read(d)

	switch {
	case err != nil || kept.State != Pending || !r.followsPhases(d):
	case r.isCompleted(d):
		kept.State = Foreign
	case s.files(d.ID).wasNotified():
		kept.State = Signalled
	}

	return kept, err
}

// reviews reports whether the session is to look at what has become of d.
func (s *session) reviews(d deployment.Deployment) bool {
	// The result of the phases is delivered whatever the command has become since.
	if s.isForPhases(d) {
		kept, _ := s.store.read(d) // answerForPhases reports a failure

		return kept.isUndelivered()
	}

	return !s.ignores(d.Group) && (s.report == nil || s.Phases.Deploys)
}

// HasWork reports whether a refresh would start or answer a deployment in list. It changes nothing.
func (r *Runner) HasWork(list []deployment.Deployment) bool {
	statuses := r.Statuses(list)
	isBlocked := slices.ContainsFunc(statuses, func(s Status) bool { return s.State == Running })

	for i, d := range list {
		switch statuses[i].State {
		case Rebooting:
			return true
		case Pending:
			if r.followsPhases(d) || r.Phases.Deploys && !isBlocked {
				return true
			}
		case Interrupted:
			if choice, _ := r.onInterrupt(d, record{}); choice == runAgain && !isBlocked {
				return true
			}
		}
	}

	return false
}

// HasUnreported reports whether Heat waits for the phases to be reported, as it may when the command
// has just become refresh.
func (r *Runner) HasUnreported(list []deployment.Deployment) bool {
	if !slices.ContainsFunc(list, r.followsPhases) {
		return false
	}

	unreported := false
	for i, status := range r.Statuses(list) {
		switch {
		case status.State != Pending:
		case r.followsPhases(list[i]):
			unreported = unreported || signal.TargetOf(list[i]).Wanted()
		default:
			return false // the markers may have been lost, and the command would run this one again
		}
	}

	return unreported
}

// Observe records that given has been seen, before phases that may never get as far as Run. A stale list
// can then not bring back what given has replaced. Run reports whatever keeps it from doing so.
func (r *Runner) Observe(ctx context.Context, given listing.Listing) {
	isOurs := func(d deployment.Deployment) bool {
		return r.followsPhases(d) || r.Phases.Deploys && !r.ignores(d.Group)
	}
	if !slices.ContainsFunc(given.Deployments, isOurs) {
		return
	}

	s := newSession(r, given)
	if s.store.lock(ctx, func() { s.Log.Info("waiting for another deploy") }) != nil {
		return
	}
	defer s.store.release()

	if s.store.load() == nil {
		s.judge.observe(given)
	}
}

// Hold says why the phases must not start yet, if that is so. They are held with the deployments, since
// they may need what cloud-init installs, and a step that fails for want of it would fail the stack.
func (r *Runner) Hold(ctx context.Context, given listing.Listing) (Outcome, error) {
	s := newSession(r, given)

	if err := s.holdForStop(ctx); err != nil {
		s.noteHeld(err)

		return s.outcome, nil
	}
	if d, found := s.rebootingOne(); found {
		s.notePending(d, errRebooting)

		return s.outcome, nil
	}
	if !r.Service || !r.CloudInit.Running() {
		return Outcome{}, nil
	}

	// One that a reboot has cut short may be about to run again.
	mayStart := func(s Status) bool { return s.State == Pending || s.State == Interrupted || s.State == Rebooting }
	first := slices.IndexFunc(r.Statuses(given.Deployments), mayStart)
	if first < 0 {
		return Outcome{}, nil
	}

	if err := s.store.lock(ctx, func() { s.Log.Info("waiting for another deploy") }); err != nil {
		return Outcome{}, err
	}
	defer s.store.release()

	if err := s.store.load(); err != nil {
		return Outcome{}, err
	}

	// No hook is waited for here, so any will do.
	d := given.Deployments[first]
	s.notePending(d, s.holdForCloudInit(d, s.missingHook(d)))

	return s.outcome, nil
}

// rebootingOne returns the deployment for which the machine is about to go down, if there is one.
func (s *session) rebootingOne() (d deployment.Deployment, found bool) {
	for _, d := range s.given.Deployments {
		// Most configs have no such option, and their files need not be read.
		if !d.Value.Get("options", "reboot_code").IsSet() {
			continue
		}

		kept, _ := s.store.files(d.ID).readState() // Run reports a failure
		if s.isAwaitingReboot(kept) {
			return d, true
		}
	}

	return deployment.Deployment{}, false
}

func (s *session) noteHeld(err error) {
	reason := "the phases are held, since " + problem.Describe(err)
	s.Log.Info(reason)

	s.outcome = Outcome{Pending: 1, Recall: cache.Recall{Reason: reason, Within: s.Interval}}
}
