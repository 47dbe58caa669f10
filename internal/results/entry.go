package results

import (
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// A kind says who gives a deployment its result.
type kind int

const (
	// hooked is run by a hook.
	hooked kind = iota
	// data is for templates and phase scripts.
	data
	// other is left to another program, or is not a deployment at all.
	other
)

// Parts of an entry that the disk lacks. They are written in this order, so that a crash never leaves a marker
// without its record.
const (
	unsavedResult = 1 << iota
	unsavedRecord
	unsavedMarker
	unsavedNotified

	unsavedAll = unsavedResult | unsavedRecord | unsavedMarker | unsavedNotified
)

// An entry is all that is known of one deployment.
type entry struct {
	record
	// d points into its list, since a long one would otherwise be in memory twice.
	d     *deployment.Deployment
	files files
	kind  kind
	// knownTarget is nil until target is first called, which for most entries of a long list is never.
	knownTarget *signal.Target

	standing deployment.Standing
	// isPolled says that it is in the list that the host polls, rather than in a file that a caller brought.
	isPolled    bool
	isInherited bool
	// successor is the listed config that has replaced this one or, for a DELETE, taken over its resource's name.
	successor *entry

	// result is that of the run, and notified is the one that notify was given. Each is kept until it is delivered.
	result   jsondoc.Value
	notified jsondoc.Value
	// wasNotified says that Heat has taken a result from notify.
	wasNotified bool
	// isCompleted says that TripleO's script has signalled it. It then has no marker.
	isCompleted bool
	// isOrphan says that the script is running, although the deploy that started it is gone.
	isOrphan bool

	unsaved int
	// unreadable says why the files are not known.
	unreadable error

	// What follows is only ever in the Manager's memory.
	attempts attempts
	run      supervision
	// offered says that the command has had its chance to start the deployment.
	offered bool
	// awaitsRerun says that its result is about to give way to a new one.
	awaitsRerun bool
	// held says why a caller was last kept from starting it, or is "".
	held string
	// lacksHook says that the command found no hook for it while cloud-init was running.
	lacksHook bool
	// named holds the codes that the log and the console last had for the run and for the signal.
	named [2]problem.Code
	// isNamedObsolete says that the log has been told that its result is not sent.
	isNamedObsolete bool
}

// attempts is how the delivery of a result stands.
type attempts struct {
	// readySince is when the result came to this Manager.
	readySince time.Time
	// isTakenOver says that it came from an earlier host, which may have been killed in the middle of sending it.
	isTakenOver bool
	count       int
	retryAt     time.Time
	// hurryUntil is how long a caller waits for the delivery. Until then, retries are quick and ask for polls.
	hurryUntil time.Time
	// listFailedAt is when Heat's API last gave its login no list that would have it.
	listFailedAt time.Time
	isUrgent     bool
	isRefused    bool
	// busy says that a request is on its way.
	busy bool
	err  error
}

// supervision is how the Manager's watch over a run stands.
type supervision struct {
	// obsoletePolls counts the polls in a row that have shown the config as replaced or withdrawn.
	obsoletePolls int
	// isWithdrawn says that Heat's API agrees, and listAskedAt is when that was last asked.
	isWithdrawn bool
	listAskedAt time.Time
	// stopReason, if not "", says why the run must end.
	stopReason string

	// firstRebootAsk and lastRebootAsk are when the machine was asked to reboot, and rebootErr is its last refusal.
	firstRebootAsk time.Time
	lastRebootAsk  time.Time
	rebootErr      error

	// busy says that the run is being ended, or the machine or Heat is being asked.
	busy bool
}

func (o Options) newEntry(d *deployment.Deployment) *entry {
	e := &entry{record: record{State: Pending}, d: d, files: o.files(d.ID), kind: hooked}

	isData := d.Group == deployment.Ungrouped || d.Group == deployment.ApplyConfig
	switch {
	case d.Value.Kind() != jsondoc.Object || slices.Contains(o.IgnoreGroups, d.Group):
		e.kind = other
	case isData:
		e.kind = data
	case o.ignores(o.Hooks.GroupOf(*d)):
		e.kind = other
	}

	return e
}

// target returns where the result goes.
func (e *entry) target() *signal.Target {
	if e.knownTarget == nil {
		e.knownTarget = new(signal.TargetOf(*e.d))
	}

	return e.knownTarget
}

// ignores reports whether no hook runs the deployments of group: they are for the phases, or another program.
func (s Settings) ignores(group string) bool {
	return group == deployment.ApplyConfig || group == deployment.Ungrouped || slices.Contains(s.IgnoreGroups, group)
}

// isAnswered reports whether Heat has taken a result, or has one from a program that keeps no record.
func (e *entry) isAnswered() bool {
	return e.State == Signalled || e.Settled || e.wasNotified || e.State == Foreign && !e.notified.IsSet()
}

// isAwaited reports whether Heat, as far as the guest can tell, waits for a result.
func (e *entry) isAwaited() bool { return e.target().Wanted() && !e.isAnswered() && !e.isObsolete() }

// isSignalIdle reports whether there is nothing to send, to take back or to say about e's result. Most of a long list
// is idle at each step.
func (e *entry) isSignalIdle() bool {
	return e.QueuedFor == 0 && !e.attempts.busy && !e.isNamedObsolete && e.named[1] == "" && !e.hasResult()
}

// isRunOver is the same for e's run.
func (e *entry) isRunOver() bool {
	return e.State == Signalled && e.named[0] == "" && e.unreadable == nil
}

func (e *entry) isObsolete() bool {
	return e.standing == deployment.Replaced || e.standing == deployment.Withdrawn
}

// hasResult reports whether a result is waiting to be delivered.
func (e *entry) hasResult() bool {
	return e.notified.IsSet() || e.result.IsSet() && (e.State == Unsent || e.State == Refused)
}

// outgoing returns the result that goes to Heat. The first wins, and notify is refused after a run has given one.
func (e *entry) outgoing() jsondoc.Value {
	if e.notified.IsSet() {
		return e.notified
	}

	return e.result
}

// isShadowed reports whether e is an old resource's DELETE whose signal Heat would give to the successor.
func (e *entry) isShadowed() bool {
	return e.d.IsDelete() && e.successor != nil && !e.target().IsStored()
}

// hasRecord reports whether the run is ours, rather than heat-agents' or yet to come.
func (e *entry) hasRecord() bool { return e.State != Pending && e.State != Foreign }

func (e *entry) option(name string) string { return e.d.Value.Get("options", name).Text() }

// lacksGroup reports whether d looks like a script whose template forgot to say so.
func lacksGroup(d deployment.Deployment) bool {
	return d.Group == deployment.Ungrouped && d.Value.Get("config").Kind() != jsondoc.Object
}
