package results

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A store is the folder of markers as it was read, and the standing of each deployment in it. It writes nothing.
type store struct {
	Options
	ledger ledger
	// isUsed says that our deploy or refresh has worked in this folder. Until then it is heat-agents' alone.
	isUsed bool
	// phases are the ledger's, or else those that refresh would have.
	phases Phases

	// entries are the listed deployments in their order, and then the others that need looking after.
	entries []*entry
	byID    map[string]*entry
	// isListed has the ids in the lists, even of those deployments that need no entry.
	isListed map[string]bool
	// isReplay says that Heat is updating a stack whose older configs this disk has inherited.
	isReplay bool
	// unlisted dates the signals of the entries that have been dropped. Heat may still be acting on those.
	unlisted signalTimes
	// wasLost says that the ledger is the backup's, and the folder has yet to be put back.
	wasLost bool
}

// open reads what is known of the deployments as a whole, and of the runs that are still going.
func (s *store) open() error {
	s.entries = nil
	s.byID = map[string]*entry{}

	l, found, err := readLedger(ledgerPath(s.Dir))
	_, listErr := idsIn(s.Dir, markerSuffix)

	// The ledger is put back last, so without it the folder has been lost, even if some of its files are there.
	if !found {
		if backup, _, _ := readLedger(s.Backup); backup.BackupOf == s.Dir {
			l, found = backup, true
			l.BackupOf = ""
			s.wasLost = true
		}
	}

	records, _ := idsIn(s.StateDir(), recordSuffix) // reading the ledger has failed too
	s.ledger = l
	s.isUsed = found || len(records) > 0
	s.adoptPhases()

	return s.unusable(cmp.Or(err, listErr))
}

func (s *store) adoptPhases() {
	if s.ledger.Phases != nil {
		s.phases = *s.ledger.Phases
	} else {
		s.phases = s.Hooks.Phases()
	}
}

// findRuns adds the runs that are still going although no list has them, since deployments never overlap.
func (s *store) findRuns() {
	records, _ := idsIn(s.StateDir(), recordSuffix)
	for _, id := range slices.Sorted(maps.Keys(records)) {
		if s.byID[id] != nil {
			continue
		}

		if r, _, _ := s.files(id).readRecord(); r.State == Running && s.isAlive(r) {
			s.add(new(s.files(id).readMarker()), true)
		}
	}
}

func (s *store) isAlive(r record) bool {
	return s.Machine.Alive(r.Deploy) || s.Machine.Alive(r.Process)
}

// add returns the entry of d. It reads a new one that may have a trace on disk.
func (s *store) add(d *deployment.Deployment, hasTrace bool) *entry {
	e := s.byID[d.ID]
	if e == nil {
		e = s.newEntry(d)
		s.byID[d.ID] = e
		s.entries = append(s.entries, e)

		if hasTrace {
			s.read(e)
		}
	}

	// The config itself never changes, but an entry must not keep an old list in memory.
	e.d = d

	return e
}

// relist ranks the polled list and the others together, and drops the entries that are over. It reports whether
// the ledger has changed.
func (s *store) relist(polled []deployment.Deployment, others ...deployment.Deployment) (changed bool) {
	list := append(slices.Clip(polled), others...)
	before := s.entries
	hasTrace := s.findTraces()

	isBrought := map[string]bool{}
	for _, d := range others {
		isBrought[d.ID] = true
	}

	// One that another program applies costs no memory until it has a file here, or a caller has brought it.
	needsEntry := func(d deployment.Deployment) bool {
		return !slices.Contains(s.IgnoreGroups, d.Group) || s.byID[d.ID] != nil || isBrought[d.ID] || hasTrace(d.ID)
	}

	var listed []*entry
	s.isListed = make(map[string]bool, len(list))
	for i, d := range list {
		if !s.isListed[d.ID] && needsEntry(d) {
			listed = append(listed, s.add(&list[i], hasTrace(d.ID)))
			s.byID[d.ID].isPolled = i < len(polled)
		}
		s.isListed[d.ID] = true
	}

	s.entries = listed
	for _, e := range before {
		isOver := e.State != Running && !e.attempts.busy && !e.attempts.isUrgent && e.unsaved == 0
		switch {
		case s.isListed[e.d.ID]:
		case isOver:
			s.unlisted.note(e)
			delete(s.byID, e.d.ID)
		default:
			e.d = new(e.d.Clone())
			s.entries = append(s.entries, e)
		}
	}

	changed = s.observe(list)
	s.rank(list)

	return changed
}

// findTraces returns whether read may find anything of a deployment. Listing the folders costs far less than looking
// for each file of a long list.
func (s *store) findTraces() (hasTrace func(id string) bool) {
	ids := map[string]bool{}
	for _, id := range s.ledger.Ran {
		ids[id] = true
	}

	for _, dir := range []string{s.Dir, s.StateDir(), s.olderMarkersDir(), s.CompletedDir} {
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return func(string) bool { return true } // read says what is wrong
		}

		for _, entry := range entries {
			ids[entry.Name()] = true
			ids[strings.TrimSuffix(entry.Name(), filepath.Ext(entry.Name()))] = true
		}
	}

	return func(id string) bool { return ids[id] }
}

// observe enters list in the ledger, and reports whether that changed anything.
func (s *store) observe(list []deployment.Deployment) (changed bool) {
	// One that has been started was seen before now, if only by heat-agents or the first release.
	before := s.ledger.Sightings
	isSeen := func(d deployment.Deployment) bool {
		return before[d.ID] != 0 || s.byID[d.ID] != nil && s.byID[d.ID].State != Pending
	}
	s.ledger.Sightings = before.Observe(list, isSeen)

	if !slices.ContainsFunc(list, isSeen) && len(s.ledger.Leaders) == 0 {
		s.ledger.Inherited = slices.Sorted(maps.Keys(s.ledger.Sightings))
	}
	s.ledger.Inherited = slices.DeleteFunc(s.ledger.Inherited, func(id string) bool { return !s.isListed[id] })

	if s.ledger.Leaders == nil {
		s.ledger.Leaders = deployment.Leaders{}
	}

	return s.ledger.Leaders.Observe(list) || !maps.Equal(before, s.ledger.Sightings)
}

func (s *store) rank(list []deployment.Deployment) {
	ranking := deployment.Rank(list, s.ledger.Sightings)

	// An update changes a resource in place, or makes a new one beside it.
	s.isReplay = slices.ContainsFunc(list, func(d deployment.Deployment) bool {
		return d.Action == "UPDATE" || ranking.Standing(d) == deployment.Replaced
	})

	// A successor may add to the entries.
	for i := 0; i < len(s.entries); i++ {
		e := s.entries[i]
		successor, found := ranking.Successor(*e.d)
		if found && s.byID[successor.ID] == nil {
			s.add(new(successor), true)
		}

		e.successor = s.byID[successor.ID]
		e.standing = ranking.Standing(*e.d)
		_, e.isInherited = slices.BinarySearch(s.ledger.Inherited, e.d.ID)
	}
}

// read works out e's state from its files. The marker decides whether the deployment has been started, so
// removing it runs the deployment again, as with heat-agents.
func (s *store) read(e *entry) {
	isMarked, markerErr := durable.Exists(e.files.marker())
	r, hasRecord, recordErr := e.files.readRecord()

	e.record = record{State: Pending}
	e.unreadable = s.unusable(cmp.Or(markerErr, recordErr))
	if e.unreadable != nil {
		return
	}

	// A run that has outlived the folder and its host will still give a result.
	remembered, isRemembered := s.ledger.recordOf(e.d.ID)
	if run, found := s.ledger.Running[e.d.ID]; found && s.isAlive(run) {
		remembered = run
	}

	switch {
	case isMarked && !hasRecord:
		e.State = Foreign
	case isMarked || r.Retired || hasRecord && s.wasLost:
		e.record = r
	case hasRecord && r.State != Running && r.State != Foreign && !s.isRerunRequest(e):
		e.record = r
	case hasRecord:
		e.record = r.forRerun()
	case isRemembered:
		e.record = remembered
	case exists(filepath.Join(s.olderMarkersDir(), e.d.ID+markerSuffix)):
		e.State = Foreign
	}

	// It is back in the list, or its marker was lost, or is in a folder that a reboot empties.
	if e.State != Pending && (!isMarked || e.Retired) {
		e.unsaved = unsavedRecord | unsavedMarker
		e.Retired = false
	}

	s.readNotified(e)
	s.readResult(e)
	s.checkProcesses(e)
	s.checkCompleted(e)
}

// isRerunRequest reports whether someone has removed e's marker on purpose. If its result, its log and every other
// marker are gone too, the folder has been emptied, which asks for nothing.
func (s *store) isRerunRequest(e *entry) bool {
	if exists(e.files.result()) || exists(e.files.log("stdout")) {
		return true
	}

	markers, _ := idsIn(s.Dir, markerSuffix)

	return len(markers) > 0
}

func (s *store) readNotified(e *entry) {
	data, err := textfile.Read(e.files.notified(), maxState)
	if err != nil {
		return
	}

	// Overwrite leaves spaces in the file of a result that has been delivered.
	e.notified, _ = jsondoc.TakeStored(data)
	e.wasNotified = !e.notified.IsSet()
	e.attempts.readySince = time.Now()
	e.attempts.isTakenOver = true
}

// readResult reads the result of a run that has given one. A run's result is written before its record.
func (s *store) readResult(e *entry) {
	isUndelivered := e.State == Unsent || e.State == Refused && e.target().Wanted()
	if !isUndelivered && e.State != Running && e.State != Rebooting {
		return
	}

	result, err := readDocument(e.files.result())
	if textfile.IsAbsent(err) && e.Result != "" {
		result, err = jsondoc.Parse([]byte(e.Result))
		e.unsaved |= unsavedResult | unsavedRecord
	}
	e.Result = ""

	_, isUnreadable := errors.AsType[*os.PathError](err)
	switch {
	case textfile.IsAbsent(err) && !isUndelivered:
		return

	case isUnreadable && !textfile.IsAbsent(err):
		e.unreadable = s.unusable(err)

		return

	case err != nil:
		result = deployment.Fail(deployment.StatusFailed, "it ran, but its result was lost: %v", err).Result()
	}

	if !isUndelivered {
		e.State = Unsent
	}
	e.result = result
	e.attempts = attempts{readySince: time.Now(), isTakenOver: true, isRefused: e.State == Refused}
	if !e.notified.IsSet() && !e.wasNotified {
		e.setVerdict(*e.d, result)
	}
}

// checkProcesses notes whether a run has lost its deploy, or its script as well.
func (s *store) checkProcesses(e *entry) {
	if e.State != Running || s.Machine.Alive(e.Deploy) {
		return
	}

	e.isOrphan = s.Machine.Alive(e.Process)
	if !e.isOrphan && !e.run.busy {
		e.State = Interrupted
	}
}

// checkCompleted notes whether TripleO's script has signalled e.
func (s *store) checkCompleted(e *entry) {
	if e.kind == data && e.State == Pending && s.CompletedDir != "" && exists(filepath.Join(s.CompletedDir, e.d.ID)) {
		e.State = Foreign
		e.isCompleted = true
	}
}
