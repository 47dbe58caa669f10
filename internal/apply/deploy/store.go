package deploy

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"sync"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A store is the folder of markers. It remembers what it has read and written there, so that it can
// put that back if a script deletes the folder. It is safe for concurrent use.
type store struct {
	dir string
	// olderDir is where older versions of heat-agents keep their markers.
	olderDir string

	mu     sync.Mutex
	ledger ledger
	known  map[string]entry
	unlock func()
}

// An entry is what a store remembers of one deployment.
type entry struct {
	deployment deployment.Deployment
	record     record
	// result is kept until it is delivered.
	result jsondoc.Value
}

func newStore(settings Settings) *store {
	return &store{
		dir:      settings.Dir,
		olderDir: filepath.Join(settings.RunDir, "deployed"),
		known:    map[string]entry{},
	}
}

func (s *store) files(id string) files { return files{dir: s.dir, id: id} }
func (s *store) lockPath() string      { return filepath.Join(stateDir(s.dir), "lock") }

// lock waits until no other deploy uses the folder.
func (s *store) lock(ctx context.Context, waiting func()) error {
	if err := os.MkdirAll(stateDir(s.dir), dirMode); err != nil {
		return unusable(s.dir, err)
	}

	unlock, err := durable.Lock(ctx, s.lockPath(), waiting)
	if err != nil && ctx.Err() == nil {
		return unusable(s.dir, err)
	}
	if err != nil {
		return err
	}

	s.release()
	s.unlock = unlock

	return nil
}

func (s *store) release() {
	if s.unlock != nil {
		s.unlock()
		s.unlock = nil
	}
}

// load reads the ledger. It comes before any other reading.
func (s *store) load() error {
	l, err := readLedger(s.dir)
	s.ledger = l

	return unusable(s.dir, err)
}

// read returns d's record. It writes nothing.
func (s *store) read(d deployment.Deployment) (record, error) {
	r, err := s.files(d.ID).readState()
	if err != nil || r.State != Pending {
		return r, unusable(s.dir, err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()

	if remembered, ok := s.ledger.recall(d.ID); ok {
		return remembered, nil
	}
	if marked, _ := durable.Exists(filepath.Join(s.olderDir, d.ID+".json")); marked {
		return record{State: Foreign}, nil
	}

	return r, nil
}

// open is read for a deploy that holds the lock. It makes sure that a deployment which has run has a
// marker: it may have come back to the list, or have one only in the older folder, which a reboot empties.
func (s *store) open(d deployment.Deployment) (record, error) {
	r, err := s.read(d)
	if err != nil || r.State == Pending {
		return r, err
	}

	revived := r.Retired
	r.Retired = false

	s.mu.Lock()
	defer s.mu.Unlock()

	e := entry{deployment: d, record: r}
	s.known[d.ID] = e
	if marked, _ := durable.Exists(s.files(d.ID).marker()); marked && !revived {
		return r, nil
	}

	// Until the record says otherwise, it is the ledger or the record that prevents a rerun.
	if err := s.putBack(e); err != nil {
		return r, unusable(s.dir, err)
	}
	s.ledger.forget(d.ID)

	return r, unusable(s.dir, s.ledger.write(s.dir))
}

// lastRecord returns the record that is on disk for id. Most often there is none, and it is zero.
func (s *store) lastRecord(id string) record {
	r, _, _ := s.files(id).readRecord()

	return r
}

// begin records that d is about to run.
func (s *store) begin(d deployment.Deployment, r record) error {
	f := s.files(d.ID)

	// An earlier run's result must not pass for this one's.
	if err := errors.Join(durable.Remove(f.result()), durable.Remove(f.notified())); err != nil {
		return unusable(s.dir, err)
	}
	if err := f.writeRecord(r); err != nil {
		return unusable(s.dir, err)
	}
	if err := writeMarker(f, d); err != nil {
		return unusable(s.dir, err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.known[d.ID] = entry{deployment: d, record: r}

	return nil
}

// conclude records a result that needed no run. The marker comes last, so a crash leaves d either
// pending or with its result, and never cut short.
func (s *store) conclude(d deployment.Deployment, r record, result jsondoc.Value) error {
	f := s.files(d.ID)

	if err := durable.Remove(f.notified()); err != nil {
		return unusable(s.dir, err)
	}
	if err := f.writeRecord(r); err != nil {
		return unusable(s.dir, err)
	}
	if err := durable.Write(f.result(), result.Indented(), fileMode); err != nil {
		return unusable(s.dir, err)
	}
	if err := writeMarker(f, d); err != nil {
		return unusable(s.dir, err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.known[d.ID] = entry{deployment: d, record: r, result: result}

	return nil
}

func writeMarker(f files, d deployment.Deployment) error {
	marker := durable.Contents(deployment.WithStringInputs(d.Value).WriteIndented)

	return marker.Write(f.marker(), fileMode)
}

// update changes the record of a deployment that open or begin has been given.
func (s *store) update(id string, change func(*record)) error {
	s.mu.Lock()
	defer s.mu.Unlock()

	e := s.known[id]
	change(&e.record)
	if e.record.State == Signalled {
		e.result = jsondoc.Value{}
	}
	s.known[id] = e

	return unusable(s.dir, s.files(id).writeRecord(onDisk(e.record)))
}

// onDisk returns r as it is recorded. That a run was cut short is worked out afresh at each reading.
func onDisk(r record) record {
	if r.State == Interrupted {
		r.State = Running
	}

	return r
}

// keepResult writes a result, so that it can be sent again without running anything.
func (s *store) keepResult(id string, result jsondoc.Value) error {
	s.rememberResult(id, result)

	return durable.Write(s.files(id).result(), result.Indented(), fileMode)
}

func (s *store) rememberResult(id string, result jsondoc.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()

	e := s.known[id]
	e.result = result
	s.known[id] = e
}

// rememberEnd notes when a run ended. That is not worth a write of its own, and goes out with the next.
func (s *store) rememberEnd(id string, ended process.Moment) {
	s.mu.Lock()
	defer s.mu.Unlock()

	e := s.known[id]
	e.record.Ended = ended
	s.known[id] = e
}

// isSettled reports whether Heat took the result of an earlier run of id.
func (s *store) isSettled(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()

	return s.known[id].record.Settled
}

// changeLedger changes the ledger, and writes it if that made a difference.
func (s *store) changeLedger(change func(*ledger)) error {
	s.mu.Lock()
	defer s.mu.Unlock()

	change(&s.ledger)

	return unusable(s.dir, s.ledger.write(s.dir))
}

// rank judges list, and reports whether that changed the ledger. It writes nothing.
func (s *store) rank(list []deployment.Deployment) (ranking deployment.Ranking, changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()

	// One that has a marker was seen before now, if only by heat-agents or the first release.
	before := s.ledger.Sightings
	var seen []deployment.Deployment
	for _, d := range list {
		if before[d.ID] != 0 || s.isMarked(d.ID) {
			seen = append(seen, d)
		}
	}
	s.ledger.Sightings = before.Observe(seen).Observe(list)

	if s.ledger.Leaders == nil {
		s.ledger.Leaders = deployment.Leaders{}
	}
	changed = s.ledger.Leaders.Observe(list) || !maps.Equal(before, s.ledger.Sightings)

	return deployment.Rank(list, s.ledger.Sightings), changed
}

// wasOutdated reports whether a config that may be newer than d has ever been seen for its resource.
func (s *store) wasOutdated(d deployment.Deployment) bool {
	s.mu.Lock()
	defer s.mu.Unlock()

	return s.ledger.Leaders.Outdate(d)
}

func (s *store) isMarked(id string) bool {
	marked, _ := durable.Exists(s.files(id).marker())

	return marked
}

// unusable explains a failure to read or write in dir. It returns nil for nil.
func unusable(dir string, err error) error {
	if err == nil {
		return nil
	}

	return problem.New(problem.MarkersUnusable, "the markers of deployments cannot be kept: %w", err).
		WithFix("make sure that %s is writable and its disk is not full, or set [deploy] deployed_dir", dir)
}

// forget drops what is remembered of a deployment that is to run again.
func (s *store) forget(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()

	delete(s.known, id)
}
